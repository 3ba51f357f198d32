package pg

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

// view is an object as its pending entries will leave it.
type view struct {
	disk    object.Disk
	key     object.Key
	info    object.Info
	pending *slot // The last, or nil.
	applied object.Seq
	spaces  *[2]overlay // Made on first use.
}

// overlay is what pending entries do to one space of attrs.
type overlay struct {
	set     map[string]*string // Nil for a deleted key.
	cleared []keyRange         // Hide what is on the disk, but not what is in set.
}

type keyRange struct{ lo, hi string }

// check returns the index of the first guard that does not hold.
func (v *view) check(guards []osdproto.Guard) (int, bool) {
	for i := range guards {
		if !v.holds(&guards[i]) {
			return i, false
		}
	}
	return 0, true
}

func (v *view) holds(g *osdproto.Guard) bool {
	switch g.Kind {
	case osdproto.Exists:
		return v.info.Exists()
	case osdproto.Absent:
		return !v.info.Exists()
	case osdproto.VersionIs:
		return v.info.Version == g.Version
	case osdproto.LayoutIs:
		return v.info.Layout == g.Value
	case osdproto.AttrIs:
		value, ok := v.attr(g.Space, g.Key)
		return ok && value == g.Value
	case osdproto.AttrAbsent:
		_, ok := v.attr(g.Space, g.Key)
		return !ok
	case osdproto.AttrsEmpty:
		return v.empty(g.Space, g.Key, g.Value)
	}
	return false
}

func (v *view) overlay(space object.Space) *overlay {
	if v.spaces == nil {
		v.spaces = &[2]overlay{}
		var entries []*object.Entry
		for sl := v.pending; sl != nil && sl.entry.Seq > v.applied; sl = sl.earlier {
			entries = append(entries, &sl.entry)
		}
		for _, e := range slices.Backward(entries) {
			for i := range e.Effects {
				v.add(&e.Effects[i])
			}
		}
	}
	return &v.spaces[space]
}

func (v *view) add(e *object.Effect) {
	switch o := &v.spaces[e.Space]; e.Kind {
	case object.Remove:
		for i := range v.spaces {
			v.spaces[i] = overlay{cleared: []keyRange{{}}}
		}
	case object.SetAttr:
		o.put(e.Key, &e.Value)
	case object.DeleteAttr:
		o.put(e.Key, nil)
	case object.DeleteAttrs:
		maps.DeleteFunc(o.set, func(key string, _ *string) bool { return object.InRange(key, e.Key, e.Value) })
		o.cleared = append(o.cleared, keyRange{e.Key, e.Value})
	}
}

func (o *overlay) put(key string, value *string) {
	if o.set == nil {
		o.set = map[string]*string{}
	}
	o.set[key] = value
}

func (o *overlay) clearing(key string) (keyRange, bool) {
	for _, r := range o.cleared {
		if object.InRange(key, r.lo, r.hi) {
			return r, true
		}
	}
	return keyRange{}, false
}

func (v *view) attr(space object.Space, key string) (string, bool) {
	o := v.overlay(space)
	if value, ok := o.set[key]; ok && value != nil {
		return *value, true
	} else if _, cleared := o.clearing(key); ok || cleared {
		return "", false
	}
	if !v.info.Exists() { // In a snapshot, though the head may be there.
		return "", false
	}
	return v.disk.Attr(v.key, space, key)
}

func (v *view) empty(space object.Space, lo, hi string) bool {
	o := v.overlay(space)
	for key, value := range o.set {
		if value != nil && object.InRange(key, lo, hi) {
			return false
		}
	}
	if !v.info.Exists() {
		return true
	}
	// A cleared range is stepped over, not walked: it may hide millions of keys.
	empty := true
	for again := true; again && empty; {
		again = false
		v.disk.Attrs(v.key, space, lo, hi, func(a object.Attr) bool {
			if r, cleared := o.clearing(a.Key); cleared {
				lo, again = r.hi, r.hi != "" && (hi == "" || r.hi < hi)
				return false
			}
			_, empty = o.set[a.Key]
			return empty
		})
	}
	return empty
}
