package store

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// workload draws changes that favour the store's boundaries: blocks, shards,
// tiny objects, long runs of attrs, and records too large for the ring.
type workload struct {
	rng     *rand.Rand
	ballot  rados.Ballot
	request uint64
	snap    rados.SnapID // The latest snapshot.
	cloning bool         // It keeps to few names, and mostly to their clones.
}

var (
	workloadPGs = []rados.PGID{rados.PGAt(1, 1, 0), rados.PGAt(1, 1, 1), rados.PGAt(2, 0, 0)}
	boundaries  = []int64{0, 0, 0, blockSize, 3 * blockSize, maxInline, extmap.Size, 2 * extmap.Size}
)

func keysOf(id rados.PGID) []object.Key {
	return []object.Key{
		{Hash: id.Start, Name: "a"}, {Hash: id.Start, Name: "a\x00"}, {Hash: id.Start, Namespace: "a", Name: "\x01"},
		{Hash: id.Start + 5, Name: "b"}, {Hash: id.End(), Namespace: "\xff\xff", Name: "\xff"},
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (w *workload) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *workload) offset() int64 {
	off := pick(w.rng, boundaries)
	switch w.rng.IntN(4) {
	case 0:
		off += w.rng.Int64N(2*blockSize) - blockSize
	case 1:
		off += 512 * (w.rng.Int64N(9) - 4)
	}
	return max(off, 0)
}

func (w *workload) length() int64 {
	switch w.rng.IntN(12) {
	case 0:
		return w.rng.Int64N(2)
	case 1, 2:
		return w.rng.Int64N(100)
	case 3:
		return 512
	case 4, 5, 6:
		return blockSize * (1 + w.rng.Int64N(4))
	case 7:
		return w.rng.Int64N(100 << 10)
	}
	return w.rng.Int64N(3 * blockSize)
}

func (w *workload) attrName() string {
	if w.oneIn(10) {
		return ""
	}
	return fmt.Sprintf("k%03d", w.rng.IntN(30)*w.rng.IntN(12))
}

func (w *workload) effects(mayRemove bool) (effects []object.Effect, data buf.Buf) {
	for range 1 + w.rng.IntN(3) {
		e := object.Effect{Kind: object.Write, Off: w.offset(), Len: w.length()}
		space := object.Space(w.rng.IntN(2))
		switch w.rng.IntN(20) {
		case 0, 1:
			e.Kind, e.Len = object.Zero, e.Len*pick(w.rng, []int64{1, 1, 50})
		case 2, 3:
			e.Kind, e.Len = object.Truncate, 0
		case 4:
			if e = (object.Effect{Kind: object.Create}); mayRemove {
				e.Kind = object.Remove
			}
		case 5, 6:
			value := string(noise(w.rng.Uint64(), pick(w.rng, []int{0, 5, 5, 300, 40_000})))
			e = object.Effect{Kind: object.SetAttr, Space: space, Key: w.attrName(), Value: value}
		case 7:
			e = object.Effect{Kind: object.DeleteAttr, Space: space, Key: w.attrName()}
		case 8:
			e = object.Effect{Kind: object.DeleteAttrs, Space: space, Key: w.attrName(), Value: w.attrName()}
		case 9:
			e = object.Effect{Kind: object.SetLayout, Value: w.attrName()}
		case 10:
			for i := range 300 * w.rng.IntN(2) {
				effects = append(effects, object.Effect{Kind: object.SetAttr, Space: space, Key: fmt.Sprintf("k%03d", i), Value: fmt.Sprint(e.Len)})
			}
		case 11:
			effects = append(effects, e)
			e = object.Effect{Kind: object.Truncate, Off: e.Off + e.Len}
		}
		effects = append(effects, e)
	}
	return effects, buf.Copy(noise(w.rng.Uint64(), int(object.DataLen(effects))))
}

// entry follows last. versions has what each object will be at that point, and is updated.
func (w *workload) entry(id rados.PGID, last object.Seq, versions map[object.Key]object.Seq) *object.Entry {
	if w.oneIn(15) {
		w.ballot++
	}
	e := &object.Entry{Pos: object.Pos{Ballot: w.ballot, Seq: last + 1}}
	if !w.oneIn(5) {
		w.request++
		e.Request = object.Request{Client: object.ClientID(1 + w.rng.IntN(4)), ID: w.request, Lowest: w.request - min(w.request, w.rng.Uint64N(20))}
		e.Result = object.Result{Version: e.Seq, Size: w.length()}
	}
	if w.oneIn(20) {
		e.Forget = last - min(last, 2)
	}
	if w.oneIn(15) {
		return e
	}
	e.Key, e.Mtime = w.head(id), w.rng.Int64()
	e.Effects, e.Data = w.effects(true)
	if e.Prev = versions[e.Key]; w.oneIn(15) {
		e.Prev = object.Seq(w.rng.IntN(2)) // Most likely to be skipped.
	}
	if e.Lineage = w.lineage(e); e.Prev == versions[e.Key] {
		versions[e.Key] = object.Info{}.After(e.Effects, e.Seq, 0).Version
	}
	return e
}

// versionsAt returns the objects' versions once d has applied its entries up to through.
func versionsAt(d object.Disk, through object.Seq) map[object.Key]object.Seq {
	versions := map[object.Key]object.Seq{}
	for _, o := range d.List(object.Key{}, math.MaxInt) {
		versions[o.Key] = o.Version
	}
	for seq := d.State().Applied.Seq + 1; seq <= through; seq++ {
		if e := d.Pending(seq); len(e.Effects) > 0 && versions[e.Key] == e.Prev {
			versions[e.Key] = object.Info{}.After(e.Effects, seq, 0).Version
		}
	}
	return versions
}

func (w *workload) between(lo, hi object.Seq) object.Seq {
	return lo + object.Seq(w.rng.Uint64N(uint64(hi-lo)+1))
}

func (w *workload) standing() (s object.Standing) {
	if !w.oneIn(3) {
		s = object.Standing{Promised: w.ballot + 1, Joined: w.ballot, Complete: w.oneIn(2), Cursor: key(w.attrName())}
	}
	return s
}

func (w *workload) rewrite(id rados.PGID, d object.Disk) *object.Rewrite {
	s := d.State()
	r := &object.Rewrite{Keep: w.between(s.Applied.Seq, s.Last.Seq), Standing: w.standing()}
	last, versions := r.Keep, versionsAt(d, r.Keep)
	if w.oneIn(2) {
		r.Keep, last = s.Applied.Seq, s.Applied.Seq
		if w.oneIn(2) {
			last = w.between(0, last+50)
			r.Restart = &object.Pos{Ballot: w.ballot, Seq: last}
		}
		for range pick(w.rng, []int{0, 3, 80, 1500}) {
			if last++; w.oneIn(40) {
				w.ballot++
			}
			r.History = append(r.History, object.Change{Pos: object.Pos{Ballot: w.ballot, Seq: last}, Key: key(fmt.Sprint("history", last)), Whole: true})
		}
	}
	if w.oneIn(2) {
		r.Results = object.Results{}
		for range w.rng.IntN(3) {
			r.Results[object.ClientID(1+w.rng.IntN(6))] = &object.ClientResults{LastSeq: last, Answers: []object.Answer{{ID: 1}}}
		}
	}
	for range w.rng.IntN(4) {
		r.Pending = append(r.Pending, w.entry(id, last, versions))
		last++
	}
	return r
}

// copy continues or disturbs the paged copies in staged.
func (w *workload) copy(id rados.PGID, d object.Disk, staged map[object.Key]bool) *object.Copy {
	c := &object.Copy{Key: w.version(id, d), Mode: pick(w.rng, []object.CopyMode{object.CopyAbsent, object.CopyWhole, object.CopyFirst})}
	if len(staged) > 0 && !w.oneIn(4) {
		c.Key = pick(w.rng, slices.SortedFunc(maps.Keys(staged), object.Key.Compare))
		c.Mode = pick(w.rng, []object.CopyMode{object.CopyNext, object.CopyLast})
	} else if d.Stat(c.Key).Exists() && w.oneIn(3) {
		c.Mode = object.CopyDelta
	}
	if c.Mode != object.CopyAbsent {
		c.Effects, c.Data = w.effects(false)
		c.Info = object.Info{Version: w.between(1, 1000), Size: w.offset() + w.length(), Mtime: w.rng.Int64(), Layout: w.attrName()}
		w.addClones(c, d)
	}
	return c
}
