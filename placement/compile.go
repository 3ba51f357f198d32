package placement

import (
	"cmp"
	"slices"
)

// A take is a Take reduced to the OSDs that it may choose.
type take struct {
	Take
	limits []int // By step: the most domains that it chooses.
	root   node
	want   int // Copies that it is to give.
}

// A node is where a step chooses: the take's bucket, or a domain of the step
// before. It has children unless that step is the last.
type node struct {
	bucket   domain
	children []node
	groups   []group // All that are under it. Those of one failure domain are adjacent.
	room     int     // The most copies that it can give.
}

// A group is the OSDs of one failure domain that differ only in their keys.
// Their lowest hash wins, so they cost one logarithm at most.
type group struct {
	site
	reciprocal uint64
	keys       []uint64 // Mixed.
	osds       []OSD
}

// A site is a position among the failure domains of a rule.
type site struct {
	domain domain   // The failure domain in its own take.
	within []domain // The failure domains of all takes that hold it, if the rule has several.
}

// A domain is the index of a bucket, or the complement of a device's.
type domain int32

// clashes reports whether either site lies in the other's failure domain.
func (s *site) clashes(other *site) bool {
	return s.domain == other.domain || slices.Contains(s.within, other.domain) || slices.Contains(other.within, s.domain)
}

func (s *site) equal(other *site) bool {
	return s.domain == other.domain && slices.Equal(s.within, other.within)
}

type compiler struct {
	t      *Topology
	copies int
	in     func(OSD) bool
	within [][]domain // By device.
	groups []group    // Of all nodes so far. A node has a range of them.
}

func (t *Topology) compile(rule Rule, copies int, in func(OSD) bool) []take {
	c := compiler{t: t, copies: copies, in: in, within: make([][]domain, len(t.spec.Devices))}
	takes := make([]take, len(rule.Takes))
	for i, spec := range rule.Takes {
		// Every failure domain gives one OSD anyway. Without this, spelling that
		// out would make the OSD the failure domain that other takes avoid.
		if n := len(spec.Steps); n > 1 && spec.Steps[n-1] == (Step{Count: 1, Type: typeOSD}) {
			spec.Steps = spec.Steps[:n-1]
		}
		takes[i].Take = spec
		for _, s := range spec.Steps {
			takes[i].limits = append(takes[i].limits, s.limit(copies))
		}
	}
	if len(takes) > 1 {
		c.findWithin(takes)
	}
	for i := range takes {
		tk := &takes[i]
		root, _ := t.findBucket(tk.Root)
		tk.root = c.node(tk, root, 0)
	}
	return takes
}

// findWithin notes, for every device, the buckets above it that are a failure
// domain of one of the takes.
func (c *compiler) findWithin(takes []take) {
	seen := make([]bool, len(c.t.spec.Buckets))
	for i := range takes {
		root, _ := c.t.findBucket(takes[i].Root)
		for _, bucket := range c.t.domains(root, takes[i].Steps) {
			if !seen[bucket] {
				seen[bucket] = true
				c.t.eachDevice(bucket, func(d int) { c.within[d] = append(c.within[d], domain(bucket)) })
			}
		}
	}
}

// domains returns the buckets that steps can end in.
func (t *Topology) domains(root int, steps []Step) []int {
	buckets := []int{root}
	for _, s := range steps {
		var next []int
		for _, b := range buckets {
			t.eachOfType(b, s.Type, func(b int) { next = append(next, b) })
		}
		buckets = next
	}
	return buckets
}

func (c *compiler) node(tk *take, bucket, step int) (n node) {
	typ, first := tk.Steps[step].Type, len(c.groups)
	switch {
	case step < len(tk.Steps)-1:
		c.t.eachOfType(bucket, typ, func(b int) {
			if child := c.node(tk, b, step+1); child.room > 0 {
				n.children = append(n.children, child)
			}
		})
	case typ == typeOSD:
		for _, d := range c.usable(bucket, tk.Class) {
			c.addGroups(^domain(d), []int{d})
		}
	default:
		c.t.eachOfType(bucket, typ, func(b int) {
			c.addGroups(domain(b), c.usable(b, tk.Class))
		})
	}
	n.bucket, n.groups = domain(bucket), c.groups[first:]
	n.room = n.countRoom(tk.limits[step:], &barred{})
	return n
}

// usable returns the devices under a bucket that a take of class may choose.
func (c *compiler) usable(bucket int, class string) (devices []int) {
	c.t.eachDevice(bucket, func(i int) {
		d := &c.t.spec.Devices[i]
		if d.Weight > 0 && (class == "" || class == d.Class) && (c.in == nil || c.in(d.ID)) {
			devices = append(devices, i)
		}
	})
	return devices
}

// addGroups adds the devices of one failure domain.
func (c *compiler) addGroups(dom domain, devices []int) {
	all := c.t.spec.Devices
	// Heavy groups come first: they win most often, and so tighten the bound.
	compare := func(a, b int) int {
		return cmp.Or(cmp.Compare(all[b].Weight, all[a].Weight), slices.Compare(c.within[a], c.within[b]))
	}
	slices.SortFunc(devices, compare)
	for i, d := range devices {
		if i == 0 || compare(devices[i-1], d) != 0 {
			c.groups = append(c.groups, group{site: site{dom, c.within[d]}, reciprocal: reciprocal(all[d].Weight)})
		}
		g := &c.groups[len(c.groups)-1]
		g.keys = append(g.keys, mixKey(all[d].Key))
		g.osds = append(g.osds, all[d].ID)
	}
}
