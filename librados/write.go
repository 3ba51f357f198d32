package librados

import (
	"context"
	"slices"
	"sync"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Put replaces an object's data, or creates the object. Its xattrs and omap stay.
// For more than 128 MiB, use PutFrom.
func (p *Pool) Put(ctx context.Context, name string, data []byte, opts ...WriteOption) error {
	return p.change(ctx, "put", name, Replace(data), opts)
}

// WriteAt puts data at an offset, and creates an absent object. A gap before the
// data reads as zeros.
func (p *Pool) WriteAt(ctx context.Context, name string, data []byte, off int64, opts ...WriteOption) error {
	return p.change(ctx, "write", name, WriteAt(data, off), opts)
}

// Append adds data at an object's end, and creates an absent object.
func (p *Pool) Append(ctx context.Context, name string, data []byte, opts ...WriteOption) error {
	return p.change(ctx, "append", name, Append(data), opts)
}

// Remove drops an object with its xattrs and omap. It works on a full cluster.
// An absent object gives fs.ErrNotExist.
func (p *Pool) Remove(ctx context.Context, name string, opts ...WriteOption) error {
	return p.change(ctx, "remove", name, Remove(), opts)
}

// Do checks guards and runs effects on one object, atomically. It returns the
// object's version afterwards, which is zero if the object is then absent.
func (p *Pool) Do(ctx context.Context, name string, steps ...WriteOption) (version uint64, err error) {
	w := newWrite()
	defer w.recycle()
	w.add(steps)
	version, err = p.write(ctx, name, w)
	return version, p.fail("change", name, err)
}

func (p *Pool) change(ctx context.Context, op, name string, first Effect, opts []WriteOption) error {
	w := newWrite()
	defer w.recycle()
	first.addToWrite(w)
	w.add(opts)
	_, err := p.write(ctx, name, w)
	return p.fail(op, name, err)
}

// reach is how a write bears on the data that the object had.
type reach uint8

const (
	reachNone  reach = iota // Only attrs change, so the layout does not matter.
	reachPart               // The object has to be plain.
	reachWhole              // Any parts become garbage.
)

// write is the steps of one call.
type write struct {
	guards    []osdproto.Guard // The caller's.
	effects   []object.Effect
	data      [][]byte
	reach     reach
	backdate  bool
	reserve   bool
	onCopied  onCopied
	versionTo *uint64
}

var writes = sync.Pool{New: func() any { return new(write) }}

func newWrite() *write { return writes.Get().(*write) }

// maxRecycled is the most steps that a pooled record keeps room for.
const maxRecycled = 64

func (w *write) recycle() {
	if cap(w.guards)+cap(w.effects) > maxRecycled {
		return
	}
	clear(w.guards)
	clear(w.effects)
	clear(w.data)
	*w = write{guards: w.guards[:0], effects: w.effects[:0], data: w.data[:0]}
	writes.Put(w)
}

func (w *write) add(opts []WriteOption) {
	for _, opt := range opts {
		opt.addToWrite(w)
	}
}

func (e Effect) addToWrite(w *write) {
	if w.reach == reachNone {
		w.reach = e.reach()
	}
	if e.replace {
		w.effects = append(w.effects, object.Effect{Kind: object.Truncate})
	}
	w.effects = append(w.effects, e.effect)
	if len(e.data) > 0 {
		w.data = append(w.data, e.data)
	}
}

func (e Effect) reach() reach {
	switch kind := e.effect.Kind; {
	case e.replace || kind == object.Remove:
		return reachWhole
	case kind == object.Write || kind == object.AppendData || kind == object.Zero || kind == object.Truncate:
		return reachPart
	}
	return reachNone
}

// write runs w. It takes one round trip unless the object is striped.
func (p *Pool) write(ctx context.Context, name string, w *write) (version uint64, err error) {
	if err := w.checkEffects(); err != nil {
		return 0, err
	}
	reply, err := p.writeHead(ctx, name, w, "", "")
	switch {
	case err != nil:
	case !w.metOtherLayout(reply):
		err = replyError(reply, w.guards)
	case w.reach == reachPart:
		err = ErrStriped
	default:
		reply, err = p.displace(ctx, name, w)
	}
	if err != nil {
		return 0, err
	}
	return w.succeeded(reply), nil
}

// checkEffects catches what an OSD would take for a malformed frame.
func (w *write) checkEffects() error {
	if slices.ContainsFunc(w.effects, func(e object.Effect) bool { return e.Kind == 0 }) {
		return invalid("an Effect is the zero value; make it with a function such as WriteAt")
	}
	return nil
}

func (w *write) succeeded(reply *osdproto.Reply) (version uint64) {
	if w.versionTo != nil {
		*w.versionTo = uint64(reply.Info.Version)
	}
	return uint64(reply.Info.Version)
}

// writeHead sends w, on condition that the object's layout is from, and changes
// the layout to to.
func (p *Pool) writeHead(ctx context.Context, name string, w *write, from, to string) (*osdproto.Reply, error) {
	req := p.request(osdproto.Write, name)
	req.Guards, req.Effects, req.Borrowed = w.guards, w.effects, w.data
	req.Backdate, req.Reserve = w.backdate, w.reserve
	if w.reach != reachNone {
		// Last, so that the caller's guards keep their indexes and fail first.
		req.Guards = append(w.guards, osdproto.Guard{Kind: osdproto.LayoutIs, Value: from})
		w.guards = req.Guards[:len(w.guards)]
	}
	if from != to {
		// First, so that it cannot bring back an object that w removes.
		req.Effects = append([]object.Effect{{Kind: object.SetLayout, Value: to}}, w.effects...)
	}
	return p.sendMakingRoom(ctx, &req)
}

// metOtherLayout reports whether writeHead's own guard is the one that failed.
func (w *write) metOtherLayout(reply *osdproto.Reply) bool {
	return reply.Code == rados.Guard && reply.Guard == len(w.guards)
}
