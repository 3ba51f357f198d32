package hierarchy

import (
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// AddBucket makes an empty bucket. It is no error if that very one exists.
func (t *Tree) AddBucket(req monproto.AddBucket) error {
	if req.Parent == "" && req.Type != TypeRoot {
		req.Parent = t.mainRoot
	}
	if b := t.buckets[req.Name]; b != nil && b.Type == req.Type && (req.Parent == "" || slices.Contains(t.parents[b.Name], req.Parent)) {
		return nil
	}
	if err := t.checkFree(req.Name); err != nil {
		return err
	}
	if req.Type == TypeOSD {
		return invalid("an OSD is no bucket; it is added by starting it")
	}
	types := slices.Clone(usualTypes)
	for _, b := range t.spec.Buckets {
		types = append(types, b.Type)
	}
	if types = distinct(types); !req.NewType && !slices.Contains(types, req.Type) {
		return unknown("bucket type", req.Type, types, "use one of "+strings.Join(usualTypes, ", ")+", or add --new")
	}
	b := placement.Bucket{Name: req.Name, Type: req.Type}
	if req.Parent != "" {
		parent, err := t.Bucket(req.Parent)
		if err != nil {
			return err
		}
		if err := (item{name: b.Name, typ: b.Type}).enter(parent); err != nil {
			return err
		}
	}
	t.spec.Buckets = append(t.spec.Buckets, b)
	return nil
}

func (t *Tree) checkFree(name string) error {
	if b := t.buckets[name]; b != nil {
		return rados.Errorf(rados.Exists, "there is a %s %q already; choose another name, or move that one with `shoal bucket move`", b.Type, name)
	}
	if _, ok := ParseOSD(name); ok {
		return invalid("%q would be taken for an OSD; choose another name", name)
	}
	return nil
}

// item is a bucket or an OSD, as its parents see it.
type item struct {
	name, typ string
	osd       placement.OSD // If typ is TypeOSD.
}

func (t *Tree) parentsOf(it item) []string {
	if it.typ == TypeOSD {
		return t.osdParents[it.osd]
	}
	return t.parents[it.name]
}

func (t *Tree) resolve(req monproto.Link) (it item, parent *placement.Bucket, err error) {
	if id, ok := ParseOSD(req.Item); ok && t.buckets[req.Item] == nil {
		it = item{osdName(id), TypeOSD, id}
		_, err = t.device(id)
	} else if parent, err = t.Bucket(req.Item); err == nil {
		it = item{name: parent.Name, typ: parent.Type}
	}
	if err == nil {
		parent, err = t.Bucket(req.Parent)
	}
	return it, parent, err
}

// enter catches swapped arguments, which would otherwise move much data.
func (it item) enter(parent *placement.Bucket) error {
	inner, outer := slices.Index(usualTypes, it.typ), slices.Index(usualTypes, parent.Type)
	switch {
	case it.typ == TypeOSD && parent.Type != TypeHost:
		return invalid("%s belongs in a host, and %q is a %s", it.name, parent.Name, parent.Type)
	case it.typ == TypeOSD:
		parent.OSDs = append(parent.OSDs, it.osd)
	case outer >= 0 && inner >= outer:
		return invalid("%s %q cannot go into %s %q; name the inner bucket first", it.typ, it.name, parent.Type, parent.Name)
	default:
		parent.Buckets = append(parent.Buckets, it.name)
	}
	return nil
}

func (it item) leave(parent *placement.Bucket) {
	if it.typ == TypeOSD {
		parent.OSDs = slices.DeleteFunc(parent.OSDs, func(id placement.OSD) bool { return id == it.osd })
	} else {
		parent.Buckets = slices.DeleteFunc(parent.Buckets, func(name string) bool { return name == it.name })
	}
}

// rootsOver lists the roots that reach a bucket.
func (t *Tree) rootsOver(name string) (roots []string) {
	for _, parent := range t.parents[name] {
		roots = append(roots, t.rootsOver(parent)...)
	}
	if roots == nil {
		return []string{name}
	}
	return roots
}

// Move puts an item into a bucket. Of several parents, it leaves those that
// share a root with that bucket.
func (t *Tree) Move(req monproto.Link) error {
	it, to, err := t.resolve(req)
	from := t.parentsOf(it)
	if err != nil || slices.Contains(from, to.Name) {
		return err
	}
	if len(from) > 1 {
		roots := t.rootsOver(to.Name)
		from = slices.DeleteFunc(slices.Clone(from), func(parent string) bool {
			return !slices.ContainsFunc(t.rootsOver(parent), func(root string) bool { return slices.Contains(roots, root) })
		})
		if len(from) == 0 {
			return invalid("%q is in %s, and it is unclear which to leave; use `shoal bucket link` and `shoal bucket unlink`",
				it.name, strings.Join(t.parentsOf(it), " and "))
		}
	}
	for _, parent := range from {
		it.leave(t.buckets[parent])
	}
	return it.enter(to)
}

// Link puts an item into one more bucket.
func (t *Tree) Link(req monproto.Link) error {
	it, to, err := t.resolve(req)
	if err != nil || slices.Contains(t.parentsOf(it), to.Name) {
		return err
	}
	return it.enter(to)
}

// Unlink takes an item out of a bucket, unless that is its only one.
func (t *Tree) Unlink(req monproto.Link) error {
	it, from, err := t.resolve(req)
	switch parents := t.parentsOf(it); {
	case err != nil:
		return err
	case !slices.Contains(parents, from.Name):
		return invalid("%q is not in %q; `shoal osd tree` shows where it is", it.name, from.Name)
	case len(parents) == 1:
		return invalid("%q is only in %q; use `shoal bucket move` to put it elsewhere", it.name, from.Name)
	}
	it.leave(from)
	return nil
}

// RenameBucket renames a bucket wherever it is named.
func (t *Tree) RenameBucket(req monproto.RenameBucket) error {
	b, err := t.Bucket(req.From)
	if err != nil || req.From == req.To {
		return err
	}
	if err := t.checkFree(req.To); err != nil {
		return err
	}
	b.Name = req.To
	for _, parent := range t.parents[req.From] {
		children := t.buckets[parent].Buckets
		children[slices.Index(children, req.From)] = req.To
	}
	for _, r := range t.spec.Rules {
		for i := range r.Takes {
			if r.Takes[i].Root == req.From {
				r.Takes[i].Root = req.To
			}
		}
	}
	return nil
}

// RemoveBucket removes a bucket that is empty, and that no rule takes.
func (t *Tree) RemoveBucket(name string) error {
	b, err := t.Bucket(name)
	switch {
	case err != nil:
		return err
	case len(b.Buckets) > 0:
		return rados.Errorf(rados.Guard, "%s %q still holds %q; move or remove what is in it first", b.Type, name, b.Buckets[0])
	case len(b.OSDs) > 0:
		return rados.Errorf(rados.Guard, "%s %q still holds osd.%d; move or remove what is in it first", b.Type, name, b.OSDs[0])
	}
	for _, r := range t.spec.Rules {
		if slices.ContainsFunc(r.Takes, func(take placement.Take) bool { return take.Root == name }) {
			return rados.Errorf(rados.Guard, "rule %q starts at %q; remove that rule first", r.Name, name)
		}
	}
	for _, parent := range t.parents[name] {
		item{name: name}.leave(t.buckets[parent])
	}
	t.spec.Buckets = slices.DeleteFunc(t.spec.Buckets, func(b placement.Bucket) bool { return b.Name == name })
	return nil
}
