// Package placement maps placement groups to OSDs. It is made of pure
// functions of a topology and a rule, in integer arithmetic, so every client
// and daemon computes the same answer without asking anyone.
package placement

import (
	"cmp"
	"fmt"
	"slices"
)

// The names in the topology that Default returns.
const (
	DefaultRoot = "default"
	DefaultRule = "replicated_rule" // One copy per host under DefaultRoot.
)

const (
	typeOSD  = "osd"
	typeHost = "host"
	typeRoot = "root"
)

// Topology is the hierarchy of OSDs and the rules that choose among them. It is
// always valid, never changes, and is safe for concurrent use. To edit one,
// change its Spec and call New. The zero Topology has no OSDs and no rules.
type Topology struct {
	spec Spec // In canonical order.

	// By index in spec.Buckets.
	children [][]int // Indexes in spec.Buckets.
	devices  [][]int // Indexes in spec.Devices.
}

// New checks spec and returns its topology. It keeps no reference to spec.
func New(spec Spec) (*Topology, error) {
	t := &Topology{spec: spec.clone()}
	t.spec.sort()
	for _, step := range []func() error{t.checkDevices, t.linkBuckets, t.checkHierarchy, t.checkRules} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Default returns the topology of a new cluster: an empty DefaultRoot, and
// DefaultRule.
func Default() *Topology {
	t, err := New(Spec{
		Buckets: []Bucket{{Name: DefaultRoot, Type: typeRoot}},
		Rules: []Rule{{
			Name:  DefaultRule,
			Takes: []Take{{Root: DefaultRoot, Steps: []Step{{Type: typeHost}}}},
		}},
	})
	if err != nil {
		panic(err)
	}
	return t
}

// Spec returns a copy of what t was made from, with devices sorted by id, and
// buckets and rules by name.
func (t *Topology) Spec() Spec { return t.spec.clone() }

// Device returns the entry of an OSD, if it has one.
func (t *Topology) Device(id OSD) (Device, bool) {
	i, ok := t.findDevice(id)
	if !ok {
		return Device{}, false
	}
	return t.spec.Devices[i], true
}

// HasRule reports whether t has a rule of that name.
func (t *Topology) HasRule(name string) bool {
	_, ok := t.findRule(name)
	return ok
}

// MainRoot names the bucket under which new hosts go. That is DefaultRoot, unless
// there is none and exactly one other root, as after renaming it.
func (t *Topology) MainRoot() string {
	if _, ok := t.findBucket(DefaultRoot); ok {
		return DefaultRoot
	}
	var roots []string
	for _, b := range t.spec.Buckets {
		if b.Type == typeRoot {
			roots = append(roots, b.Name)
		}
	}
	if len(roots) != 1 {
		return DefaultRoot
	}
	return roots[0]
}

// WithOSD returns a topology that also has a new OSD under host, with its id
// as its key. A host that is new is put under MainRoot.
func (t *Topology) WithOSD(id OSD, host, class string, weight Weight) (*Topology, error) {
	if _, ok := t.findDevice(id); ok {
		return nil, fmt.Errorf("osd.%d is already in the topology", id)
	}
	if err := checkName("host", host); err != nil {
		return nil, err
	}
	spec := t.Spec()
	spec.Devices = append(spec.Devices, Device{ID: id, Class: class, Weight: weight, Key: uint32(id)})

	if i, ok := t.findBucket(host); ok {
		b := &spec.Buckets[i]
		if b.Type != typeHost {
			return nil, fmt.Errorf("%q is a %s, not a host: give the host another name", host, b.Type)
		}
		b.OSDs = append(b.OSDs, id)
		return New(spec)
	}

	root, ok := t.findBucket(t.MainRoot())
	if !ok {
		root = len(spec.Buckets)
		spec.Buckets = append(spec.Buckets, Bucket{Name: DefaultRoot, Type: typeRoot})
	}
	spec.Buckets[root].Buckets = append(spec.Buckets[root].Buckets, host)
	spec.Buckets = append(spec.Buckets, Bucket{Name: host, Type: typeHost, OSDs: []OSD{id}})
	return New(spec)
}

func (t *Topology) findDevice(id OSD) (int, bool) {
	return slices.BinarySearchFunc(t.spec.Devices, id, func(d Device, id OSD) int { return cmp.Compare(d.ID, id) })
}

func (t *Topology) findBucket(name string) (int, bool) {
	return slices.BinarySearchFunc(t.spec.Buckets, name, func(b Bucket, name string) int { return cmp.Compare(b.Name, name) })
}

func (t *Topology) findRule(name string) (int, bool) {
	return slices.BinarySearchFunc(t.spec.Rules, name, func(r Rule, name string) int { return cmp.Compare(r.Name, name) })
}

// eachDevice calls f with the index of every device under a bucket.
func (t *Topology) eachDevice(bucket int, f func(device int)) {
	for _, d := range t.devices[bucket] {
		f(d)
	}
	for _, child := range t.children[bucket] {
		t.eachDevice(child, f)
	}
}

// eachOfType calls f with the outermost buckets of a type at or under a bucket.
func (t *Topology) eachOfType(bucket int, typ string, f func(bucket int)) {
	if t.spec.Buckets[bucket].Type == typ {
		f(bucket)
		return
	}
	for _, child := range t.children[bucket] {
		t.eachOfType(child, typ, f)
	}
}
