package osdproto

import (
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// MaxHead bounds the encoding of an op that passes Check: its effects, its
// guards and its queries each hold at most rados.MaxAttrChange bytes of text.
const MaxHead = 3*rados.MaxAttrChange + 48*rados.MaxSteps + 8<<10

// Check reports the first stated limit that o breaks, as a *rados.Error. An op
// that passes is encoded and decoded without loss. Request is not checked,
// since a client assigns it later.
func (o *Op) Check() error {
	switch {
	case o.Kind < Write || o.Kind > Respond:
		return rados.Errorf(rados.Unsupported, "op kind %d is unknown", o.Kind)
	case len(o.Key.Name) > rados.MaxName:
		return tooLarge("the object name has", len(o.Key.Name), "2,048 bytes")
	case !namespaces.Fits(o.Key.Namespace):
		return tooLarge("the namespace has", len(o.Key.Namespace), "255 bytes")
	case len(o.Prefix) > rados.MaxName:
		return tooLarge("the prefix has", len(o.Prefix), "2,048 bytes")
	case o.Key.Snap != 0 || o.Snap != 0 && o.Kind != Read && o.Kind != List:
		return rados.Errorf(rados.Invalid, "a snapshot can only be read")
	case o.Kind == List:
		return nil
	case o.Key.Name == "":
		return rados.Errorf(rados.Invalid, "the object name is empty; it needs 1 to 2,048 bytes")
	case o.Key.Hash != rados.HashName(o.Key.Namespace, o.Key.Name):
		return rados.Errorf(rados.Invalid, "the hash is not that of the object's name")
	case o.Kind.Talks():
		return o.Talk.check(o.Kind)
	}
	if n := len(o.Guards) + len(o.Effects) + len(o.Queries); n > rados.MaxSteps {
		return rados.Errorf(rados.TooLarge, "the op has %d steps; the limit is 65,536, and each key counts as one", n)
	}
	if err := checkGuards(o.Guards); err != nil {
		return err
	}
	if err := checkQueries(o.Queries); err != nil {
		return err
	}
	return checkEffects(o.Effects)
}

func tooLarge[T int | int64](what string, n T, limit string) error {
	return rados.Errorf(rados.TooLarge, "%s %d bytes; the limit is %s", what, n, limit)
}

func checkAttr(space object.Space, key, value string) error {
	switch {
	case space > object.Omap:
		return rados.Errorf(rados.Invalid, "attr space %d is unknown", space)
	case space == object.Xattrs && key == "":
		return rados.Errorf(rados.Invalid, "the xattr name is empty")
	case space == object.Xattrs && len(key) > rados.MaxXattrName:
		return tooLarge("the xattr name has", len(key), "255 bytes")
	case space == object.Xattrs && len(value) > rados.MaxXattrValue:
		return tooLarge("the xattr value has", len(value), "64 KiB")
	case len(key) > rados.MaxOmapKey:
		return tooLarge("the omap key has", len(key), "4 KiB")
	case len(value) > rados.MaxOmapValue:
		return tooLarge("the omap value has", len(value), "1 MiB")
	}
	return nil
}

func checkBounds(lo, hi string) error {
	if n := max(len(lo), len(hi)); n > object.MaxBound {
		return tooLarge("an end of the key range has", n, "4 KiB")
	}
	return nil
}

func checkLayout(layout string) error {
	if len(layout) > object.MaxLayout {
		return tooLarge("the layout has", len(layout), "256 bytes")
	}
	return nil
}

func checkGuards(guards []Guard) (err error) {
	text := 0
	for i := 0; i < len(guards) && err == nil; i++ {
		g := &guards[i]
		text += len(g.Key) + len(g.Value)
		switch g.Kind {
		case Exists, Absent, VersionIs:
		case AttrIs, AttrAbsent:
			err = checkAttr(g.Space, g.Key, g.Value)
		case AttrsEmpty:
			err = checkBounds(g.Key, g.Value)
		case LayoutIs:
			err = checkLayout(g.Value)
		default:
			err = rados.Errorf(rados.Unsupported, "guard kind %d is unknown", g.Kind)
		}
	}
	if err == nil && text > rados.MaxAttrChange {
		return tooLarge("the guards of one op have", text, "4 MiB")
	}
	return err
}

func checkQueries(queries []Query) (err error) {
	text := 0
	for i := 0; i < len(queries) && err == nil; i++ {
		q := &queries[i]
		text += len(q.Key) + len(q.End)
		const maxOffset = 1<<62 - 1 // What codec.Reader.Int takes.
		if min(q.Range.Off, q.Range.Len, int64(q.Limit)) < 0 || max(q.Range.Off, q.Range.Len, int64(q.Limit)) > maxOffset {
			return rados.Errorf(rados.Invalid, "an offset, length or count is negative or out of range")
		}
		switch q.Kind {
		case GetData, GetExtents, GetSparse, GetChanges:
		case GetAttr:
			err = checkAttr(q.Space, q.Key, "")
		case GetAttrs:
			err = checkBounds(q.Key, q.End)
		default:
			err = rados.Errorf(rados.Unsupported, "query kind %d is unknown", q.Kind)
		}
	}
	if err == nil && text > rados.MaxAttrChange {
		return tooLarge("the keys read by one op have", text, "4 MiB")
	}
	return err
}

func checkEffects(effects []object.Effect) (err error) {
	text := 0
	for i := 0; i < len(effects) && err == nil; i++ {
		e := &effects[i]
		text += len(e.Key) + len(e.Value)
		switch e.Kind {
		case object.Write, object.Zero, object.Truncate, object.AppendData:
			err = CheckRange(e.Off, e.Len)
		case object.SetAttr, object.DeleteAttr:
			err = checkAttr(e.Space, e.Key, e.Value)
		case object.DeleteAttrs:
			err = checkBounds(e.Key, e.Value)
		case object.SetLayout:
			err = checkLayout(e.Value)
		case object.Create, object.Remove:
		default:
			err = rados.Errorf(rados.Unsupported, "effect kind %d is unknown", e.Kind)
		}
	}
	switch data := object.DataLen(effects); {
	case err != nil:
		return err
	case text > rados.MaxAttrChange:
		return tooLarge("the xattr and omap changes of one op have", text, "4 MiB")
	case data > rados.MaxObject:
		return tooLarge("the data of one op has", data, "128 MiB")
	}
	return nil
}

// CheckRange reports whether a change of n bytes at off fits a plain object.
func CheckRange(off, n int64) error {
	switch {
	case off < 0 || n < 0:
		return rados.Errorf(rados.Invalid, "the offset or length is negative")
	case off > rados.MaxObject-n:
		return rados.Errorf(rados.TooLarge, "the change ends at byte %d; the limit for a plain object is 128 MiB", uint64(off)+uint64(n))
	}
	return nil
}
