package librados

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Get returns an object's data. For more than 128 MiB, use Open.
func (p *Pool) Get(ctx context.Context, name string, opts ...ReadOption) (data []byte, err error) {
	r := newRead(opts)
	defer r.recycle()
	r.queries = append(r.queries, dataQuery(0, rados.MaxObject))
	_, err = p.read(ctx, name, r, func(h head, plain []byte) (err error) {
		switch {
		case !h.Striped:
			data = append([]byte{}, plain...)
		case h.Size > rados.MaxObject:
			err = rados.Errorf(rados.TooLarge, "the object has %d bytes; the limit for one Get is 128 MiB, so stream it with Open", h.Size)
		default:
			data = make([]byte, h.Size)
			err = p.readParts(ctx, h.layout, data, 0)
		}
		return err
	})
	if err != nil {
		return nil, p.fail("get", name, err)
	}
	return data, nil
}

// ReadAt fills b from an offset, as io.ReaderAt does: it returns io.EOF, unwrapped,
// if the object ends before b is full. The bytes are all of one version. Past the
// n that it returns, b may have been used as scratch space.
func (p *Pool) ReadAt(ctx context.Context, name string, b []byte, off int64, opts ...ReadOption) (n int, err error) {
	r := newRead(opts)
	defer r.recycle()
	r.queries = append(r.queries, dataQuery(off, min(int64(len(b)), rados.MaxObject)))
	if len(r.asked) == 0 {
		r.into = b
	}
	_, err = p.read(ctx, name, r, func(h head, plain []byte) error {
		if !h.Striped {
			n = copy(b, plain) // At no cost, if it is there already.
			return nil
		}
		n = int(h.within(off, int64(len(b))))
		return p.readParts(ctx, h.layout, b[:n], off)
	})
	switch {
	case err != nil:
		return 0, p.fail("read", name, err)
	case n < len(b):
		return n, io.EOF
	}
	return n, nil
}

// Stat describes an object.
func (p *Pool) Stat(ctx context.Context, name string, opts ...ReadOption) (Info, error) {
	return p.query(ctx, "stat", name, opts...)
}

// Read checks guards, answers queries and describes the object, all from one
// moment. An absent object gives fs.ErrNotExist, if no guard fails.
func (p *Pool) Read(ctx context.Context, name string, steps ...ReadOption) (Info, error) {
	return p.query(ctx, "read", name, steps...)
}

func (p *Pool) query(ctx context.Context, op, name string, steps ...ReadOption) (Info, error) {
	r := newRead(steps)
	defer r.recycle()
	info, err := p.read(ctx, name, r, nil)
	return info, p.fail(op, name, err)
}

// read is the steps of one call.
type read struct {
	guards    []osdproto.Guard
	asked     []Query
	queries   []osdproto.Query // Those of asked, in order, and then the call's own GetData, if any.
	into      []byte
	versionTo *uint64
	stream    context.Context
}

var reads = sync.Pool{New: func() any { return new(read) }}

func newRead(opts []ReadOption) *read {
	r := reads.Get().(*read)
	for _, opt := range opts {
		opt.addToRead(r)
	}
	return r
}

func (r *read) recycle() {
	if cap(r.guards)+cap(r.queries) > maxRecycled {
		return
	}
	clear(r.guards)
	clear(r.queries)
	*r = read{guards: r.guards[:0], queries: r.queries[:0]}
	reads.Put(r)
}

// head is an object as one read found it.
type head struct {
	Info
	layout layout // If Striped.
}

func headOf(info object.Info) (h head, err error) {
	h.Info = Info{Size: info.Size, Version: uint64(info.Version), ModTime: time.Unix(0, info.Mtime), Striped: info.Layout != ""}
	if h.Striped {
		h.layout, err = parseLayout(info.Layout)
		h.Size = h.layout.size
	}
	return h, err
}

// within is how many of n bytes at off the object has.
func (h head) within(off, n int64) int64 { return max(0, min(n, h.Size-off)) }

// solid is the part of r that a striped object, which has no holes, covers.
func (h head) solid(r object.Range) []object.Range {
	if r.Len = h.within(r.Off, r.Len); r.Len > 0 {
		return []object.Range{r}
	}
	return nil
}

// stripedChanges corrects an answer about two versions of which one or both are
// striped. Parts never change, so either nothing differs or everything may.
func (h head) stripedChanges(r object.Range, a *osdproto.Answer) error {
	was, err := headOf(a.Was)
	a.Was.Size, a.Extents = was.Size, nil
	if h.Size = max(h.Size, was.Size); was.layout != h.layout {
		a.Extents = h.solid(r)
	}
	return err
}

// read runs r. If the call has a query of its own, use gets the bytes of that,
// which are only valid meanwhile. Whenever more than one op is needed and the
// object changes between them, everything starts again.
func (p *Pool) read(ctx context.Context, name string, r *read, use func(h head, plain []byte) error) (Info, error) {
	req := p.request(osdproto.Read, name)
	req.Guards, req.Queries, req.Into = r.guards, r.queries, r.into
	var lost uint64 // The version that seemed to have changed.
	for {
		reply, err := p.send(ctx, &req)
		if err == nil {
			err = replyError(reply, r.guards)
		}
		if err != nil {
			if r.versionTo != nil && errors.Is(err, fs.ErrNotExist) {
				*r.versionTo = 0 // Or a loop of compare-and-swap would guard on an old version for ever.
			}
			return Info{}, err
		}
		h, err := headOf(reply.Info)
		if err == nil {
			err = p.deliver(ctx, name, r, h, reply, use)
		}
		reply.Data.Release()
		switch {
		case err == nil:
			if r.versionTo != nil {
				*r.versionTo = h.Version
			}
			return h.Info, nil
		case !errors.Is(err, ErrChanged):
			return Info{}, err
		case lost == h.Version:
			return Info{}, rados.Errorf(rados.Corrupt, "a part of the striped object is missing; replace or remove the object")
		}
		lost = h.Version
	}
}

// deliver completes the answers in a reply, and hands them out.
func (p *Pool) deliver(ctx context.Context, name string, r *read, h head, reply *osdproto.Reply, use func(head, []byte) error) error {
	answers, plain := reply.Answers, reply.Data.B
	var data [][]byte
	if len(r.asked) > 0 {
		data = make([][]byte, len(r.asked))
	}
	budget := int64(rados.MaxObject)
	for i, q := range r.asked {
		if len(q.queries) == 0 {
			continue
		}
		var err error
		first, a := q.queries[0], &answers[0]
		data[i], plain = bytes.Clone(plain[:a.Len]), plain[a.Len:]
		switch {
		case first.Kind == osdproto.GetChanges && (h.Striped || a.Was.Layout != ""):
			err = h.stripedChanges(first.Range, a)
		case h.Striped && (first.Kind == osdproto.GetData || first.Kind == osdproto.GetSparse):
			n := h.within(first.Range.Off, first.Range.Len)
			if budget -= n; budget < 0 {
				return rados.Errorf(rados.TooLarge, "the data asked for is past the limit for one read, which is 128 MiB")
			}
			data[i], a.Extents = make([]byte, n), h.solid(first.Range)
			err = p.readParts(ctx, h.layout, data[i], first.Range.Off)
		case h.Striped && first.Kind == osdproto.GetExtents:
			a.Extents = h.solid(first.Range)
		case q.whole:
			data[i], err = p.readRest(ctx, name, h.Version, first, a, data[i])
		}
		if err != nil {
			return err
		}
		answers = answers[len(q.queries):]
	}
	if use != nil {
		if err := use(h, plain); err != nil {
			return err
		}
	}
	answers = reply.Answers
	for i, q := range r.asked {
		if q.store != nil {
			q.store(answers[:len(q.queries)], data[i])
		}
		answers = answers[len(q.queries):]
	}
	return nil
}

// readRest adds the further pages of a query to its answer and its data.
func (p *Pool) readRest(ctx context.Context, name string, version uint64, q osdproto.Query, a *osdproto.Answer, data []byte) ([]byte, error) {
	end := q.Range.End()
	for a.More {
		if n := len(a.Attrs); n > 0 {
			q.Key = a.Attrs[n-1].Key + "\x00"
		}
		if n := len(a.Extents); n > 0 {
			q.Range.Off = a.Extents[n-1].End()
			q.Range.Len = end - q.Range.Off
		}
		reply, err := p.readVersion(ctx, name, version, q)
		if err != nil {
			return nil, err
		}
		data = append(data, reply.Data.B...)
		reply.Data.Release()
		page := reply.Answers[0]
		a.Attrs, a.Extents, a.More = append(a.Attrs, page.Attrs...), append(a.Extents, page.Extents...), page.More
	}
	return data, nil
}

// readVersion answers a query from one version of an object, or gives ErrChanged.
func (p *Pool) readVersion(ctx context.Context, name string, version uint64, q osdproto.Query) (*osdproto.Reply, error) {
	req := p.request(osdproto.Read, name)
	req.Guards, req.Queries = []osdproto.Guard{IfVersion(version).guard}, []osdproto.Query{q}
	reply, err := p.run(ctx, &req)
	if errors.Is(err, ErrGuard) {
		return nil, ErrChanged
	}
	return reply, err
}
