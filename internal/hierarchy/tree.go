// Package hierarchy looks things up in a topology, and edits it as an admin asks.
// It refuses a name that it does not know with the nearest one, and never makes
// it. Its errors match rados.Invalid, rados.Exists or rados.Guard.
package hierarchy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// The types that have a meaning of their own.
const (
	TypeOSD  = "osd"
	TypeHost = "host"
	TypeRoot = "root"
)

// usualTypes are known before any bucket has them. They run from inner to outer.
var usualTypes = []string{TypeHost, "chassis", "rack", "row", "pdu", "pod", "room", "datacenter", "zone", "region", TypeRoot}

var usualClasses = []string{"hdd", "ssd", "nvme"}

// Tree is a copy of a topology. It takes any number of look-ups, then at most
// one edit, whose outcome Topology gives.
type Tree struct {
	spec    placement.Spec
	buckets map[string]*placement.Bucket
	parents map[string][]string // Of buckets.

	osdParents map[placement.OSD][]string // Apart, since a bucket may be named like an OSD.

	mainRoot string
}

// Of returns the tree of t.
func Of(t *placement.Topology) *Tree {
	tree := &Tree{
		spec: t.Spec(), buckets: map[string]*placement.Bucket{}, mainRoot: t.MainRoot(),
		parents: map[string][]string{}, osdParents: map[placement.OSD][]string{},
	}
	for i := range tree.spec.Buckets {
		b := &tree.spec.Buckets[i]
		tree.buckets[b.Name] = b
		for _, child := range b.Buckets {
			tree.parents[child] = append(tree.parents[child], b.Name)
		}
		for _, id := range b.OSDs {
			tree.osdParents[id] = append(tree.osdParents[id], b.Name)
		}
	}
	return tree
}

// Topology returns what the edit has made.
func (t *Tree) Topology() (*placement.Topology, error) {
	topology, err := placement.New(t.spec)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return topology, nil
}

func invalid(format string, args ...any) error { return rados.Errorf(rados.Invalid, format, args...) }

func osdName(id placement.OSD) string { return fmt.Sprintf("osd.%d", id) }

// ParseOSD reads "osd.1" or "1".
func ParseOSD(name string) (placement.OSD, bool) {
	id, err := strconv.ParseUint(strings.TrimPrefix(name, "osd."), 10, 31)
	return placement.OSD(id), err == nil
}

// unknown refuses a name with the nearest that is known, or else with the next step.
func unknown(kind, name string, known []string, next string) error {
	return invalid("there is no %s %.255q%s", kind, name, cmp.Or(suggest.Hint(name, known), "; "+next))
}

// Names lists the buckets of a type, or all of them if that is empty.
func (t *Tree) Names(typ string) (names []string) {
	for _, b := range t.spec.Buckets {
		if typ == "" || b.Type == typ {
			names = append(names, b.Name)
		}
	}
	return names
}

// Bucket finds a bucket.
func (t *Tree) Bucket(name string) (*placement.Bucket, error) {
	if b := t.buckets[name]; b != nil {
		return b, nil
	}
	return nil, unknown("bucket", name, t.Names(""), "`shoal osd tree` lists the buckets, and `shoal bucket add` makes one")
}

// Roots lists the buckets that no other holds.
func (t *Tree) Roots() []string {
	return slices.DeleteFunc(t.Names(""), func(name string) bool { return len(t.parents[name]) > 0 })
}

// Parents lists the buckets that hold an OSD.
func (t *Tree) Parents(id placement.OSD) []string { return t.osdParents[id] }

// Host names the first host that holds an OSD, if any does.
func (t *Tree) Host(id placement.OSD) string {
	for _, name := range t.Parents(id) {
		if t.buckets[name].Type == TypeHost {
			return name
		}
	}
	return ""
}

// Domain names the first bucket of a type that is above an OSD, if any is.
func (t *Tree) Domain(id placement.OSD, typ string) string { return t.above(t.Parents(id), typ) }

func (t *Tree) above(parents []string, typ string) string {
	for _, name := range parents {
		if t.buckets[name].Type == typ {
			return name
		}
		if found := t.above(t.parents[name], typ); found != "" {
			return found
		}
	}
	return ""
}

// walk visits a bucket and all that are under it.
func (t *Tree) walk(b *placement.Bucket, visit func(*placement.Bucket)) {
	visit(b)
	for _, child := range b.Buckets {
		t.walk(t.buckets[child], visit)
	}
}

// OSDs lists, in order and once each, the OSDs that some items are or hold.
func (t *Tree) OSDs(items ...string) (ids []placement.OSD, _ error) {
	for _, item := range items {
		if id, ok := ParseOSD(item); ok && t.buckets[item] == nil {
			ids = append(ids, id)
			continue
		}
		b, err := t.Bucket(item)
		if err != nil {
			return nil, err
		}
		before := len(ids)
		if t.walk(b, func(b *placement.Bucket) { ids = append(ids, b.OSDs...) }); len(ids) == before {
			return nil, invalid("%s %q has no OSDs", b.Type, b.Name)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// HostOSDs lists the OSDs of a host.
func (t *Tree) HostOSDs(name string) ([]placement.OSD, error) {
	switch b := t.buckets[name]; {
	case b == nil:
		return nil, unknown(TypeHost, name, t.Names(TypeHost), "`shoal osd tree` lists the hosts")
	case b.Type != TypeHost:
		return nil, invalid("%q is a %s, not a host; `shoal osd tree` lists the hosts", name, b.Type)
	}
	return t.OSDs(name)
}

func (t *Tree) device(id placement.OSD) (*placement.Device, error) {
	i, ok := slices.BinarySearchFunc(t.spec.Devices, id, func(d placement.Device, id placement.OSD) int { return cmp.Compare(d.ID, id) })
	if !ok {
		return nil, invalid("there is no osd.%d; `shoal osd tree` lists the OSDs", id)
	}
	return &t.spec.Devices[i], nil
}

// Rule finds a rule.
func (t *Tree) Rule(name string) (placement.Rule, error) {
	var names []string
	for _, r := range t.spec.Rules {
		if r.Name == name {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return placement.Rule{}, unknown("rule", name, names, "`shoal rule ls` lists the rules")
}

// distinct sorts names, and drops repeats and the empty one.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
