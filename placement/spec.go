package placement

import (
	"cmp"
	"math"
	"slices"
)

// OSD is the number of a storage daemon. Numbers are never reused.
type OSD int32

// Weight is an OSD's share of the data, by convention its size in MiB. Only
// ratios matter. An OSD of weight zero is never chosen.
type Weight uint32

// WeightOf returns the weight of a disk of size bytes. It is never zero.
func WeightOf(size int64) Weight { return Weight(min(max(size>>20, 1), math.MaxUint32)) }

// Spec is a topology as plain data. Only the order of takes and of steps has a
// meaning.
type Spec struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	Devices []Device // Up to 100,000, with every OSD that a bucket names.
	Buckets []Bucket // Up to 200,000, nested up to 16 deep.
	Rules   []Rule   // Up to 1,024.
}

// Device is an OSD as placement sees it.
type Device struct {
	_ struct{}

	ID     OSD    // Unique, and not negative.
	Class  string // Such as "ssd". It may be empty.
	Weight Weight // With zero it is never chosen.

	// Key stands for the OSD in the draw, and is unique. It starts as the id. A
	// disk that takes over another's key, weight and place gets exactly its PGs.
	Key uint32
}

// Bucket is a host, a rack, a root or any other group of OSDs. A bucket or an
// OSD may be in several buckets, as long as no bucket reaches it by two paths.
type Bucket struct {
	_ struct{}

	Name    string   // Unique among buckets: 1 to 255 ASCII letters, digits, '-', '_' and '.'.
	Type    string   // Any name but "osd".
	Buckets []string // The names of those directly under it.
	OSDs    []OSD    // Those directly under it.
}

// Rule says where the copies of a PG go. Its takes add up, in order, until
// there are enough. Copies of different takes share no OSD and no failure domain.
type Rule struct {
	_ struct{}

	Name  string // Unique among rules, and formed like a bucket's.
	Takes []Take // From 1 to MaxCopies.
}

// Take chooses OSDs under one bucket. Each step chooses within every domain
// that the step before it chose. The domains of the last step are the take's
// failure domains, and each gives one OSD.
type Take struct {
	_ struct{}

	Root  string // The name of any bucket, even one that is under another.
	Class string // Empty for OSDs of any class.
	Steps []Step // From 1 to 16. Only the last may choose the type "osd".
}

// Step chooses distinct domains of one type.
type Step struct {
	_ struct{}

	Count int    // At most so many. Zero or less is added to the number of copies.
	Type  string // A bucket type, or "osd" in the last step.
}

// limit is the most domains that s chooses for a PG of so many copies.
func (s Step) limit(copies int) int {
	if s.Count > 0 {
		return s.Count
	}
	return max(copies+s.Count, 0)
}

func (s Spec) clone() Spec {
	c := Spec{Devices: cloneList(s.Devices), Buckets: cloneList(s.Buckets), Rules: cloneList(s.Rules)}
	for i := range c.Buckets {
		b := &c.Buckets[i]
		b.Buckets, b.OSDs = cloneList(b.Buckets), cloneList(b.OSDs)
	}
	for i := range c.Rules {
		takes := cloneList(c.Rules[i].Takes)
		for j := range takes {
			takes[j].Steps = cloneList(takes[j].Steps)
		}
		c.Rules[i].Takes = takes
	}
	return c
}

// cloneList makes every empty list nil, so that equal specs are deeply equal.
func cloneList[T any](list []T) []T { return append([]T(nil), list...) }

func (s Spec) sort() {
	slices.SortFunc(s.Devices, func(a, b Device) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(s.Buckets, func(a, b Bucket) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Rules, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
	for _, b := range s.Buckets {
		slices.Sort(b.Buckets)
		slices.Sort(b.OSDs)
	}
}
