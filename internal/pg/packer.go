package pg

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// itemCost is charged for each effect beside its bytes. It keeps the effects of
// a page of 4 MiB well within rados.MaxSteps.
const itemCost = 128

// packer fills one Pulled.
type packer struct {
	*PG
	from  reader
	scout *scout // The same, in an erasure-coded PG.
	limit int64
	parts Parts
	size  int64
}

func (k *packer) full() bool { return k.size >= k.limit }

func (k *packer) entry(seq object.Seq) *object.Entry {
	e := k.disk.Pending(seq)
	if k.scout != nil {
		e = k.rebuiltEntry(e)
	} else if n := object.DataLen(e.Effects); n > 0 {
		k.parts = append(k.parts, Part{k.disk.PendingData(seq), n})
	}
	k.size += itemCost + cost(e.Effects)
	return e
}

// pieces answers as many wants as the page has room for.
func (k *packer) pieces(m *Pull) (pieces []Piece) {
	for _, w := range m.Wants {
		if k.full() {
			break
		}
		parts := len(k.parts)
		if m.Mend {
			pieces = append(pieces, k.versionPiece(w))
		} else {
			pieces = append(pieces, k.familyPiece(w))
		}
		// A scout has one round of guesses. The page then ends before the next guess.
		if c := k.scout; c != nil && len(c.open) > 0 && c.known != nil {
			if len(pieces) > 1 {
				c.open, c.reads, k.parts, pieces = nil, c.reads[:parts], k.parts[:parts], pieces[:len(pieces)-1]
			}
			break
		}
	}
	return pieces
}

func cost(effects []object.Effect) int64 {
	n := object.DataLen(effects)
	for i := range effects {
		n += int64(itemCost + len(effects[i].Key) + len(effects[i].Value))
	}
	return n
}

// piece brings the asker to version v. One too large for a page is read at several
// versions, so its last piece carries all that changed since its first.
func (k *packer) piece(w Want, v object.Clone) Piece {
	k.size += itemCost + int64(len(w.Key.Name))
	c := object.Copy{Key: v.Key, Info: v.Info}
	var ok bool
	switch paging := w.Page.Base != 0; {
	case !c.Info.Exists():
		return Piece{Copy: c}
	case len(w.Ranges) > 0:
		c.Mode, ok = object.CopyDelta, true
		for _, r := range object.Merge(w.Ranges, c.Info.Size) {
			c.Effects = append(c.Effects, object.Effect{Kind: object.Write, Off: r.Off, Len: r.Len})
		}
	case !paging && w.Have == c.Info.Version && v.Key == w.Key:
		return Piece{Same: true}
	case !paging:
		c.Mode = object.CopyDelta
		if t, known := k.since(c, w.Have); known {
			c.Effects, ok = k.delta(c, t, k.cfg.DeltaBytes)
		}
		if ok || !k.hasClone(w.Key, w.Newest) {
			break
		}
		if t, known := k.difference(c.Key, w.Key.At(w.Newest.Snap)); known {
			c.Mode = object.CopyDerived
			c.Effects, ok = k.delta(c, t, rados.MaxObject)
		}
	case w.Page.Stage == atEnd:
		c.Mode = object.CopyLast
		if t, known := k.since(c, w.Page.Base); known {
			c.Effects, ok = k.delta(c, t, rados.MaxObject)
		}
	default:
		return k.page(c, w.Page, object.CopyNext, object.CopyLast)
	}
	if !ok {
		return k.page(c, Page{Base: c.Info.Version}, object.CopyFirst, object.CopyWhole)
	}
	k.size += cost(c.Effects)
	k.hold(c)
	return Piece{Copy: c, from: c.Key}
}

// hold pins the data that c's effects write.
func (k *packer) hold(c object.Copy) {
	for _, e := range c.Effects {
		if e.Kind == object.Write {
			k.parts = append(k.parts, Part{k.from.Read(c.Key, object.Range{Off: e.Off, Len: e.Len}), e.Len})
		}
	}
}

// page sends on from at, with mode last if that finishes the object. It always
// makes progress.
func (k *packer) page(c object.Copy, at Page, mode, last object.CopyMode) Piece {
	c.Effects = nil
	add := func(e object.Effect) {
		c.Effects = append(c.Effects, e)
		k.size += cost(c.Effects[len(c.Effects)-1:])
	}
	room := func() bool { return len(c.Effects) == 0 || !k.full() }
	if at.Stage == inData {
		at.Stage = inXattrs
		for _, r := range k.from.Extents(c.Key, object.Range{Off: at.Off, Len: max(0, c.Info.Size-at.Off)}) {
			if !room() {
				at.Stage, at.Off = inData, r.Off
				break
			}
			n := min(r.Len, max(k.limit-k.size, k.limit/4, 1))
			if n < r.Len && n > object.BlockSize {
				n = alignDown(r.Off+n) - r.Off // Whole blocks are stored as they come.
			}
			add(object.Effect{Kind: object.Write, Off: r.Off, Len: n})
			if n < r.Len {
				at.Stage, at.Off = inData, r.Off+n
				break
			}
		}
	}
	walkAttrs(k.disk, c.Key, &at, func(space object.Space, a object.Attr) bool {
		fits := room()
		if fits {
			add(object.Effect{Kind: object.SetAttr, Space: space, Key: a.Key, Value: a.Value})
		}
		return fits
	})
	if c.Mode = mode; at.Stage == atEnd && at.Base == c.Info.Version {
		c.Mode, at = last, Page{}
	}
	k.hold(c)
	return Piece{Copy: c, Next: at, from: c.Key}
}

// walkAttrs moves at over the attrs that take accepts, and reports whether that
// was all of them.
func walkAttrs(disk object.Disk, key object.Key, at *Page, take func(object.Space, object.Attr) bool) bool {
	for stopped := false; !stopped && (at.Stage == inXattrs || at.Stage == inOmap); {
		space := object.Xattrs
		if at.Stage == inOmap {
			space = object.Omap
		}
		disk.Attrs(key, space, at.Attr, "", func(a object.Attr) bool {
			if stopped = !take(space, a); stopped {
				at.Attr = a.Key
			}
			return !stopped
		})
		if !stopped {
			at.Stage, at.Attr = at.Stage+1, ""
		}
	}
	return at.Stage == atEnd
}

// touched gathers what changed in an object over several versions.
type touched struct {
	cut     int64 // The least size that it was truncated to.
	ranges  []object.Range
	cleared []object.Effect
	attrs   map[attrName]bool
}

type attrName struct {
	space object.Space
	key   string
}

// since follows an object's versions back to from. It fails if the log does not
// have them all: they may be trimmed, or lie beyond the applied point, where a
// join that died has left the object.
func (k *packer) since(c object.Copy, from object.Seq) (*touched, bool) {
	t := &touched{cut: rados.MaxObject, attrs: map[attrName]bool{}}
	for v := c.Info.Version; v != from; {
		if v < from || v <= k.tail || v > k.applied {
			return nil, false
		}
		change := k.disk.History(v-1, v)[0]
		if change.Whole || change.Key != c.Key.Head() || change.Prev >= v {
			return nil, false
		}
		for _, e := range change.Touched {
			switch e.Kind {
			case object.Write, object.Zero, object.Touch:
				t.ranges = append(t.ranges, object.Range{Off: e.Off, Len: e.Len})
			case object.Truncate:
				t.cut = min(t.cut, e.Off)
			case object.SetAttr, object.DeleteAttr:
				t.attrs[attrName{e.Space, e.Key}] = true
			case object.DeleteAttrs:
				t.cleared = append(t.cleared, e)
			}
		}
		v = change.Prev
	}
	return t, true
}

// maxDeltaText bounds the keys and values of a delta, which travel in a frame's head.
const maxDeltaText = 16 << 20

// delta returns the effects that bring all that t names to c's version, from any
// mix of the versions on the way, unless they hold more than limit bytes of data.
func (k *packer) delta(c object.Copy, t *touched, limit int64) ([]object.Effect, bool) {
	effects := t.cleared
	if t.cut < rados.MaxObject {
		effects = append(effects, object.Effect{Kind: object.Truncate, Off: t.cut})
	}
	for _, r := range object.Merge(t.ranges, c.Info.Size) {
		extents := k.from.Extents(c.Key, r)
		if len(extents) != 1 || extents[0] != r {
			effects = append(effects, object.Effect{Kind: object.Zero, Off: r.Off, Len: r.Len})
		}
		for _, x := range extents {
			effects = append(effects, object.Effect{Kind: object.Write, Off: x.Off, Len: x.Len})
		}
	}
	text := 0
	for _, name := range slices.SortedFunc(maps.Keys(t.attrs), func(a, b attrName) int {
		return cmp.Or(cmp.Compare(a.space, b.space), cmp.Compare(a.key, b.key))
	}) {
		e := object.Effect{Kind: object.DeleteAttr, Space: name.space, Key: name.key}
		if value, ok := k.disk.Attr(c.Key, name.space, name.key); ok {
			e.Kind, e.Value = object.SetAttr, value
		}
		if text += len(e.Key) + len(e.Value); text > maxDeltaText {
			return nil, false
		}
		effects = append(effects, e)
	}
	data := object.DataLen(effects)
	return effects, len(effects) <= rados.MaxSteps/2 && data <= limit && cost(effects)-data <= maxDeltaText
}
