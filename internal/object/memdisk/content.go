package memdisk

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// body is one version of an object. It never changes, so versions can be shared.
type body struct {
	info  object.Info
	data  []byte
	bad   []byte // As long as data. Not zero where that is damaged.
	attrs [2]map[string]string
	pin   rados.SnapID // Of a clone.
}

// after returns what effects make of b. It leaves info to the caller.
func (b body) after(effects []object.Effect, data []byte) body {
	b.data, b.bad = slices.Clone(b.data), slices.Clone(b.bad)
	for s := range b.attrs {
		b.attrs[s] = maps.Clone(b.attrs[s])
	}
	for _, e := range effects {
		size := int64(len(b.data))
		switch e.Kind {
		case object.Write:
			if e.Len > 0 {
				b.data = resize(b.data, max(size, e.Off+e.Len))
				data = data[copy(b.data[e.Off:], data[:e.Len]):]
				clear(b.bad[min(e.Off, size):min(e.Off+e.Len, size)])
			}
		case object.Zero:
			clear(b.data[min(e.Off, size):min(e.Off+e.Len, size)])
			clear(b.bad[min(e.Off, size):min(e.Off+e.Len, size)])
		case object.Lost:
			require(e.Off+e.Len <= size, "lost bytes must lie within their object")
			for i := range e.Len {
				b.bad[e.Off+i], b.data[e.Off+i] = 1, '?'
			}
		case object.Truncate:
			b.data = resize(b.data, e.Off)
		case object.Remove:
			b = body{}
		case object.SetAttr:
			if b.attrs[e.Space] == nil {
				b.attrs[e.Space] = map[string]string{}
			}
			b.attrs[e.Space][e.Key] = e.Value
		case object.DeleteAttr:
			delete(b.attrs[e.Space], e.Key)
		case object.DeleteAttrs:
			maps.DeleteFunc(b.attrs[e.Space], func(k, _ string) bool { return object.InRange(k, e.Key, e.Value) })
		}
		b.bad = resize(b.bad, int64(len(b.data)))
	}
	return b
}

func resize(data []byte, size int64) []byte {
	if grow := size - int64(len(data)); grow > 0 {
		return append(data, make([]byte, grow)...)
	}
	return data[:size]
}

// content is all that a PG holds at one moment.
type content struct {
	state   object.State
	history []object.Change
	pending []*object.Entry
	results object.Results
	objects map[object.Key]body
	staged  map[object.Key]body
}

func newContent() *content {
	return &content{results: object.Results{}, objects: map[object.Key]body{}, staged: map[object.Key]body{}}
}

func (c *content) clone() *content {
	return &content{
		state: c.state, history: slices.Clone(c.history), pending: slices.Clone(c.pending),
		results: c.results.Clone(), objects: maps.Clone(c.objects), staged: maps.Clone(c.staged),
	}
}

func (c *content) append(e *object.Entry) {
	require(e.Seq == c.state.Last.Seq+1, "an entry must follow the last")
	c.pending = append(c.pending, e)
	c.state.Last = e.Pos
}

func (c *content) apply(through object.Seq) {
	for c.state.Applied.Seq < through {
		e := c.pending[0]
		c.pending, c.history = c.pending[1:], append(c.history, e.Change())
		c.state.Applied = e.Pos
		c.results.Apply(e)
		if len(e.Effects) == 0 {
			continue
		}
		old := c.objects[e.Key]
		newest := func() object.Seq { return c.objects[c.lastClone(e.Key)].info.Made }
		if runs, keep := e.Plan(old.info, c.state.Complete, newest); runs {
			c.keep(e.Key, keep)
			c.set(e.Key, old.after(e.Effects, e.Data.B), e.After(old.info))
		}
	}
}

// lastClone returns the head's key if the family has no clone.
func (c *content) lastClone(k object.Key) object.Key {
	last := k.Head()
	for other := range c.objects {
		if other.Snap > last.Snap && other.Head() == last.Head() {
			last = other
		}
	}
	return last
}

func (c *content) keep(head object.Key, k object.Keep) {
	if k.Pin == 0 {
		return
	}
	b, last := c.objects[head], c.lastClone(head)
	require(b.info.Exists(), "only a head that exists can be kept")
	require(last.Snap <= k.Snap && c.objects[last].info.Made < k.Made, "a new clone must be the newest")
	b.info, b.pin = k.Info(b.info), k.Pin
	c.objects[head.At(k.Snap)] = b
}

func (c *content) repin(k object.Key, pin rados.SnapID) {
	b := c.objects[k]
	require(k.Snap != 0 && b.info.Exists(), "a pin needs its clone")
	b.pin = pin
	if c.objects[k] = b; pin == 0 {
		delete(c.objects, k)
	}
}

func (c *content) set(k object.Key, b body, info object.Info) {
	if !info.Exists() {
		delete(c.objects, k)
		return
	}
	b.info, b.data, b.bad = info, resize(b.data, info.Size), resize(b.bad, info.Size)
	c.objects[k] = b
}

func (c *content) trim(through object.Seq) {
	for c.state.Tail.Seq < through {
		c.state.Tail, c.history = c.history[0].Pos, c.history[1:]
	}
}

func (c *content) rewrite(w *object.Rewrite) {
	s := &c.state
	require(s.Applied.Seq <= w.Keep && w.Keep <= s.Last.Seq, "Keep must lie between Applied and Last")
	c.pending = slices.Clone(c.pending[:w.Keep-s.Applied.Seq])
	require(len(c.pending) == 0 || w.Restart == nil && len(w.History) == 0, "pending entries cannot be kept")
	if w.Restart != nil {
		c.history, s.Tail, s.Applied = nil, *w.Restart, *w.Restart
	}
	for _, change := range w.History {
		require(change.Seq == s.Applied.Seq+1, "history must follow the applied point")
		c.history, s.Applied = append(c.history, change), change.Pos
	}
	if s.Last = s.Applied; len(c.pending) > 0 {
		s.Last = c.pending[len(c.pending)-1].Pos
	}
	if w.Results != nil {
		c.results = w.Results.Clone()
	}
	for _, e := range w.Pending {
		c.append(e)
	}
	s.Standing = w.Standing
	clear(c.staged)
}

func (c *content) copy(cp *object.Copy) {
	base, staged := c.staged[cp.Key]
	delete(c.staged, cp.Key)
	switch cp.Mode {
	case object.CopyAbsent:
		delete(c.objects, cp.Key)
		return
	case object.CopyDelta:
		base = c.objects[cp.Key]
		require(base.info.Exists(), "a delta needs its object")
	case object.CopyDerived:
		last := c.lastClone(cp.Key)
		require(cp.Key.Snap == 0 && last.Snap != 0, "only a head with a clone can be derived")
		base = c.objects[last]
		base.pin = 0
	case object.CopyWhole, object.CopyFirst:
		base = body{}
	case object.CopyNext, object.CopyLast:
		require(staged, "a page needs the ones before it")
	}
	base = base.after(cp.Effects, cp.Data.B)
	if cp.Mode == object.CopyFirst || cp.Mode == object.CopyNext {
		c.staged[cp.Key] = base
		return
	}
	if cp.Key.Snap != 0 && cp.Mode != object.CopyDelta {
		require(cp.Keep.Pin != 0, "a clone needs a pin")
		base.pin = cp.Keep.Pin
	}
	if c.set(cp.Key, base, cp.Info); cp.Key.Snap == 0 {
		c.keep(cp.Key, cp.Keep)
	}
}

func require(ok bool, precondition string) {
	if !ok {
		panic("memdisk: " + precondition)
	}
}
