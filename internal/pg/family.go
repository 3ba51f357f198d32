package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// A family is copied by living its history again: the target's head is brought to
// each clone's version in turn and kept, and last to the head's own. So versions
// share there what they share at the source, the head is always one committed
// version, and whoever has a head has all the clones before it that are not dead.

// CloneID names a clone in a family. A dead one may have the same Snap as a later one.
type CloneID struct {
	Snap rados.SnapID
	Made object.Seq
}

func idOf(c object.Clone) CloneID { return CloneID{c.Key.Snap, c.Info.Made} }

// describe fills in what this copy has of the family that w names.
func (p *PG) describe(w *Want) {
	w.Have, w.Newest = p.disk.Stat(w.Key).Version, idOf(p.newestClone(w.Key))
	if w.Since = max(w.Since, w.Have, w.Newest.Made); p.catch.offer != nil {
		// A member's head must not fall behind its log, even for a clone that it has dropped.
		w.Since = max(w.Since, p.applied)
	}
}

// follows reports whether the family is still one that piece can go on from.
// The trimmer may have been at it since the pull.
func (p *PG) follows(w Want, piece *Piece) bool {
	c := &piece.Copy
	if c.Mode != object.CopyDerived && c.Keep.Pin == 0 {
		return true
	}
	last, ok := p.disk.LastClone(w.Key)
	if c.Mode == object.CopyDerived && (!ok || idOf(last) != w.Newest) {
		return false
	}
	return c.Keep.Pin == 0 || c.Info.Exists() && c.Keep.Made > last.Info.Made && c.Keep.Snap >= last.Key.Snap
}

// wantFamily adds k's family to what is missing, once.
func (c *catchUp) wantFamily(k object.Key) {
	if head := k.Head(); !slices.ContainsFunc(c.missing, func(w Want) bool { return w.Key == head }) {
		c.missing = append(c.missing, Want{Key: head})
	}
}

// wantSkipped applies a learner's log as far as the last entry that creates a head
// over clones. Where the learner lacks those, the disk skips the entry, and the
// family may be one that nothing else would make it ask for.
func (p *PG) wantSkipped(through object.Seq) {
	for seq := p.applied + 1; seq <= min(through, p.lastLineage); seq++ {
		if e := p.disk.Pending(seq); e.Follows != 0 {
			key, follows := e.Key, e.Follows
			p.apply(seq - 1)
			if last, _ := p.disk.LastClone(key); last.Info.Made < follows {
				p.catch.wantFamily(key)
			}
		}
	}
}

// hasClone reports whether this copy has the clone that an asker named.
func (k *packer) hasClone(head object.Key, id CloneID) bool {
	return id.Snap != 0 && k.disk.Stat(head.At(id.Snap)).Made == id.Made
}

// nextVersion returns the oldest clone that the asker lacks, or else the head.
func (k *packer) nextVersion(w Want) object.Clone {
	at := w.Key
	if k.hasClone(w.Key, w.Newest) {
		at = at.At(w.Newest.Snap)
	}
	for {
		c, ok := k.disk.NextClone(at)
		if !ok {
			return object.Clone{Key: w.Key, Info: k.disk.Stat(w.Key)}
		}
		if c.Info.Made > w.Since && !k.dead(c.Key, c.Info) {
			return c
		}
		at = c.Key
	}
}

// familyPiece answers a catch-up's want with the family's next step.
func (k *packer) familyPiece(w Want) Piece {
	v := k.nextVersion(w)
	piece := k.piece(w, v)
	if c := &piece.Copy; v.Key.Snap != 0 {
		c.Key, c.Info.Made = w.Key, 0
		if !piece.goesOn() {
			c.Keep = object.Keep{Snap: v.Key.Snap, Pin: v.Pin, Made: v.Info.Made, Set: v.Info.Set}
		}
	}
	return piece
}

// versionPiece answers a repair's want, which names one version.
func (k *packer) versionPiece(w Want) Piece {
	v := object.Clone{Key: w.Key, Info: k.disk.Stat(w.Key)}
	if w.Key.Snap == 0 || !v.Info.Exists() {
		return k.piece(w, v)
	}
	v, _ = k.disk.NextClone(w.Key.At(w.Key.Snap - 1))
	piece := k.piece(w, v)
	piece.Copy.Keep = object.Keep{Snap: v.Key.Snap, Pin: v.Pin, Made: v.Info.Made, Set: v.Info.Set}
	return piece
}

// maxCompared bounds the attrs of a version that are compared with another's. One
// that has more is sent whole, and shares nothing at its target.
const maxCompared = rados.MaxSteps / 8

// difference returns what sets version a apart from version b.
func (k *packer) difference(a, b object.Key) (*touched, bool) {
	t := &touched{cut: rados.MaxObject, attrs: map[attrName]bool{}}
	ours, ok := k.allAttrs(a)
	if !ok {
		return nil, false
	}
	theirs, ok := k.allAttrs(b)
	if !ok {
		return nil, false
	}
	for name, value := range ours {
		if other, both := theirs[name]; !both || other != value {
			t.attrs[name] = true
		}
		delete(theirs, name)
	}
	for name := range theirs {
		t.attrs[name] = true
	}
	t.ranges = k.from.Changes(a, b, object.Range{Len: rados.MaxObject})
	return t, true
}

func (k *packer) allAttrs(key object.Key) (map[attrName]string, bool) {
	attrs, text := map[attrName]string{}, 0
	return attrs, walkAttrs(k.disk, key, &Page{Stage: inXattrs}, func(space object.Space, a object.Attr) bool {
		attrs[attrName{space, a.Key}], text = a.Value, text+len(a.Key)+len(a.Value)
		return len(attrs) <= maxCompared && text <= maxDeltaText/4
	})
}
