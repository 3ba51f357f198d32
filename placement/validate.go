package placement

import (
	"fmt"
	"slices"
)

// MaxCopies is the most copies or shards that a PG can have.
const MaxCopies = 32

const (
	maxOSDs    = 100_000
	maxBuckets = 200_000
	maxLevels  = 16 // Buckets on a path from a root to an OSD.
	maxRules   = 1024
	maxName    = 255

	// maxReach bounds the buckets and OSDs under all roots together. Roots share
	// subtrees, so the other limits alone would allow quadratic work.
	maxReach = 2_000_000
)

func checkName(kind, name string) error {
	if name == "" {
		return fmt.Errorf("a %s name is empty", kind)
	}
	if len(name) > maxName {
		return fmt.Errorf("%s name %.20q... has %d bytes; the limit is %d", kind, name, len(name), maxName)
	}
	for _, r := range name {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '-', r == '_', r == '.':
		default:
			return fmt.Errorf("%s name %q contains %q: use ASCII letters, digits, '-', '_' and '.'", kind, name, r)
		}
	}
	return nil
}

func checkClass(class string) error {
	if class == "" {
		return nil
	}
	return checkName("class", class)
}

func (t *Topology) checkDevices() error {
	devices := t.spec.Devices
	if len(devices) > maxOSDs {
		return fmt.Errorf("the topology has %d OSDs; the limit is %d", len(devices), maxOSDs)
	}
	keys := make(map[uint32]OSD, len(devices))
	for i, d := range devices {
		if d.ID < 0 {
			return fmt.Errorf("OSD id %d is negative", d.ID)
		}
		if i > 0 && devices[i-1].ID == d.ID {
			return fmt.Errorf("osd.%d is defined twice", d.ID)
		}
		if err := checkClass(d.Class); err != nil {
			return fmt.Errorf("osd.%d: %w", d.ID, err)
		}
		if other, taken := keys[d.Key]; taken {
			return fmt.Errorf("osd.%d and osd.%d both have placement key %d", other, d.ID, d.Key)
		}
		keys[d.Key] = d.ID
	}
	return nil
}

// linkBuckets resolves the items of every bucket to indexes.
func (t *Topology) linkBuckets() error {
	buckets := t.spec.Buckets
	if len(buckets) > maxBuckets {
		return fmt.Errorf("the topology has %d buckets; the limit is %d", len(buckets), maxBuckets)
	}
	t.children = make([][]int, len(buckets))
	t.devices = make([][]int, len(buckets))
	for i, b := range buckets {
		if err := checkName("bucket", b.Name); err != nil {
			return err
		}
		if i > 0 && buckets[i-1].Name == b.Name {
			return fmt.Errorf("bucket %q is defined twice", b.Name)
		}
		if err := checkName("type", b.Type); err != nil {
			return fmt.Errorf("bucket %q: %w", b.Name, err)
		}
		if b.Type == typeOSD {
			return fmt.Errorf("bucket %q has type %q, which is kept for OSDs", b.Name, typeOSD)
		}
		for _, name := range b.Buckets {
			child, ok := t.findBucket(name)
			if !ok {
				return fmt.Errorf("bucket %q holds %.255q, which is not defined", b.Name, name)
			}
			t.children[i] = append(t.children[i], child)
		}
		for _, id := range b.OSDs {
			d, ok := t.findDevice(id)
			if !ok {
				return fmt.Errorf("bucket %q holds osd.%d, which is not defined", b.Name, id)
			}
			t.devices[i] = append(t.devices[i], d)
		}
	}
	return nil
}

// checkHierarchy makes sure that what is under any one bucket is a tree.
func (t *Topology) checkHierarchy() error {
	held := make([]bool, len(t.spec.Buckets))
	for _, children := range t.children {
		for _, child := range children {
			held[child] = true
		}
	}
	w := treeWalk{t: t, bucketSeen: make([]int, len(held)), deviceSeen: make([]int, len(t.spec.Devices))}
	for i := range held {
		if !held[i] {
			if err := w.from(i); err != nil {
				return err
			}
		}
	}
	// What no root reaches is in or under a cycle, which a walk from it names.
	for i := range held {
		if w.bucketSeen[i] == 0 {
			if err := w.from(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// ItemError is how New refuses a hierarchy on account of one item of a bucket:
// it closes a cycle, is reached twice, or is past a limit.
type ItemError struct {
	Parent string // The bucket that holds the item, or the item itself if that is a root.
	Bucket string // The item, unless it is an OSD.
	OSD    OSD    // The item, or -1 if it is a bucket.
	reason string
}

// Error says what is wrong with the item.
func (e *ItemError) Error() string { return e.reason }

type treeWalk struct {
	t                      *Topology
	walk                   int   // Numbers the walks, from 1.
	bucketSeen, deviceSeen []int // The last walk that came by.
	path                   []int
	reach                  int
}

func (w *treeWalk) from(root int) error {
	w.walk++
	return w.visit(root)
}

func (w *treeWalk) visit(bucket int) error {
	name := func(bucket int) string { return w.t.spec.Buckets[bucket].Name }
	refuse := func(format string, args ...any) error {
		parent := bucket // A root stands for itself.
		if n := len(w.path); n > 0 {
			parent = w.path[n-1]
		}
		return &ItemError{Parent: name(parent), Bucket: name(bucket), OSD: -1, reason: fmt.Sprintf(format, args...)}
	}
	switch {
	case slices.Contains(w.path, bucket):
		return refuse("bucket %q contains itself, through %q", name(bucket), name(w.path[len(w.path)-1]))
	case w.bucketSeen[bucket] == w.walk:
		return refuse("bucket %q is under %q twice", name(bucket), name(w.path[0]))
	case len(w.path) == maxLevels:
		return refuse("bucket %q is %d levels deep under %q; the limit is %d", name(bucket), maxLevels+1, name(w.path[0]), maxLevels)
	}
	if w.reach += 1 + len(w.t.devices[bucket]); w.reach > maxReach {
		return refuse("the roots together hold more than %d buckets and OSDs: use fewer roots", maxReach)
	}
	w.bucketSeen[bucket] = w.walk
	w.path = append(w.path, bucket)
	for _, d := range w.t.devices[bucket] {
		if w.deviceSeen[d] == w.walk {
			id := w.t.spec.Devices[d].ID
			return &ItemError{Parent: name(bucket), OSD: id, reason: fmt.Sprintf("osd.%d is under %q twice", id, name(w.path[0]))}
		}
		w.deviceSeen[d] = w.walk
	}
	for _, child := range w.t.children[bucket] {
		if err := w.visit(child); err != nil {
			return err
		}
	}
	w.path = w.path[:len(w.path)-1]
	return nil
}

func (t *Topology) checkRules() error {
	rules := t.spec.Rules
	if len(rules) > maxRules {
		return fmt.Errorf("the topology has %d rules; the limit is %d", len(rules), maxRules)
	}
	for i, r := range rules {
		if err := checkName("rule", r.Name); err != nil {
			return err
		}
		if i > 0 && rules[i-1].Name == r.Name {
			return fmt.Errorf("rule %q is defined twice", r.Name)
		}
		if len(r.Takes) == 0 || len(r.Takes) > MaxCopies {
			return fmt.Errorf("rule %q has %d takes; it needs 1 to %d", r.Name, len(r.Takes), MaxCopies)
		}
		for _, take := range r.Takes {
			if err := t.checkTake(take); err != nil {
				return fmt.Errorf("rule %q: %w", r.Name, err)
			}
		}
	}
	return nil
}

func (t *Topology) checkTake(take Take) error {
	if _, ok := t.findBucket(take.Root); !ok {
		return fmt.Errorf("it takes bucket %.255q, which is not defined", take.Root)
	}
	if err := checkClass(take.Class); err != nil {
		return err
	}
	if len(take.Steps) == 0 || len(take.Steps) > maxLevels {
		return fmt.Errorf("a take has %d steps; it needs 1 to %d", len(take.Steps), maxLevels)
	}
	for i, s := range take.Steps {
		if err := checkName("type", s.Type); err != nil {
			return err
		}
		if s.Type == typeOSD && i < len(take.Steps)-1 {
			return fmt.Errorf("a step follows one that chooses type %q, and an OSD has no parts", typeOSD)
		}
		if s.Count < -MaxCopies || s.Count > MaxCopies {
			return fmt.Errorf("a step has count %d; the range is %d to %d", s.Count, -MaxCopies, MaxCopies)
		}
	}
	return nil
}
