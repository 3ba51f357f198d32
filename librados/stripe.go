package librados

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/damage"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// A striped object is a head without data, whose layout names immutable parts.
// Parts and intents live in namespaces that InNamespace refuses.
func (p *Pool) parts() *Pool   { return p.annex(osdproto.PartsNamespace) }
func (p *Pool) intents() *Pool { return p.in(osdproto.IntentsNamespace) }

// parallelParts is how many parts one call moves at once.
const parallelParts = 8

// striping holds the sizes and times of striped objects, which tests shrink.
type striping struct {
	partSize   int64
	heartbeat  time.Duration // Between a writer's signs of life.
	silence    time.Duration // Without one, before a client in a hurry fences the writer.
	abandoned  time.Duration // Without one, before any client does.
	grace      time.Duration // For which displaced parts stay, for their readers.
	sweepEvery time.Duration
}

var defaultStriping = striping{
	partSize:   4 << 20,
	heartbeat:  time.Second,
	silence:    6 * time.Second,
	abandoned:  10 * time.Minute,
	grace:      time.Minute,
	sweepEvery: 30 * time.Second,
}

// parts names the objects id.0 to id.(count-1).
type parts struct {
	id    rados.UUID
	count int64
}

func partName(id rados.UUID, n int64) string { return id.String() + "." + strconv.FormatInt(n, 10) }

// layout is what a head says of its parts. All but the last are full.
type layout struct {
	id             rados.UUID
	partSize, size int64
}

const layoutFormat = formats.Stripe

func (l layout) parts() parts { return parts{l.id, (l.size + l.partSize - 1) / l.partSize} }

func (l layout) encode() string {
	b := codec.Bytes(codec.Uint(nil, layoutFormat), l.id[:])
	return string(codec.Uint(codec.Uint(b, l.partSize), l.size))
}

func parseLayout(text string) (layout, error) {
	r := codec.NewReader([]byte(text))
	format := r.Uint()
	l := layout{id: readUUID(&r), partSize: int64(r.UpTo(rados.MaxObject)), size: r.Int()}
	if r.End() != nil || format != layoutFormat || l.partSize == 0 {
		return layout{}, rados.Errorf(rados.Unsupported, "the object is striped in a way that this client does not know; upgrade it")
	}
	return l, nil
}

func readUUID(r *codec.Reader) (id rados.UUID) {
	if copy(id[:], r.View(len(id))) != len(id) {
		r.Fail()
	}
	return id
}

// headParts is what a head has to do with parts. It is zero for an absent one.
type headParts struct {
	parts
	layout string // As it is stored, and empty for a plain object.
	set    clustermap.SnapSet
}

func (p *Pool) layoutOf(ctx context.Context, name string, guards []osdproto.Guard) (headParts, error) {
	req := p.request(osdproto.Read, name)
	req.Guards = guards
	reply, err := p.send(ctx, &req)
	if err != nil || reply.Code == rados.NoObject {
		return headParts{}, err
	}
	h := headParts{layout: reply.Info.Layout, set: reply.Info.Set}
	if err := replyError(reply, guards); err != nil || h.layout == "" {
		return h, err
	}
	l, err := parseLayout(h.layout)
	if err != nil {
		return headParts{}, err
	}
	h.parts = l.parts()
	return h, nil
}

// readPart returns n bytes of a striped object, which lie in one part.
func (p *Pool) readPart(ctx context.Context, l layout, off, n int64) (buf.Buf, error) {
	req := p.parts().request(osdproto.Read, partName(l.id, off/l.partSize))
	req.Queries = []osdproto.Query{dataQuery(off%l.partSize, n)}
	reply, err := p.run(ctx, &req)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return buf.Buf{}, ErrChanged
	case errors.Is(err, ErrCorrupt):
		return buf.Buf{}, &rados.Error{Code: rados.Corrupt, Message: damage.Shift(err.Error(), off-off%l.partSize)}
	case err != nil:
		return buf.Buf{}, err
	}
	return exactly(reply.Data, n)
}

func exactly(data buf.Buf, n int64) (buf.Buf, error) {
	if got := int64(len(data.B)); got != n {
		data.Release()
		return buf.Buf{}, rados.Errorf(rados.Corrupt, "the OSD returned %d bytes where the object has %d", got, n)
	}
	return data, nil
}

// readParts fills dst from a range that lies within a striped object.
func (p *Pool) readParts(ctx context.Context, l layout, dst []byte, off int64) error {
	return gather(ctx, dst, off, l.partSize, func(ctx context.Context, off, n int64) (buf.Buf, error) {
		return p.readPart(ctx, l, off, n)
	})
}

// gather fills dst from off on, with side-by-side fetches none of which crosses
// a multiple of unit.
func gather(ctx context.Context, dst []byte, off, unit int64, fetch func(ctx context.Context, off, n int64) (buf.Buf, error)) error {
	fill := func(ctx context.Context, dst []byte, off int64) error {
		data, err := fetch(ctx, off, int64(len(dst)))
		copy(dst, data.B)
		data.Release()
		return err
	}
	if len(dst) == 0 {
		return nil
	}
	if off%unit+int64(len(dst)) <= unit {
		return fill(ctx, dst, off)
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelParts)
	for len(dst) > 0 {
		piece, at := dst[:min(int64(len(dst)), unit-off%unit)], off
		g.Go(func() error { return fill(ctx, piece, at) })
		dst, off = dst[len(piece):], off+int64(len(piece))
	}
	return g.Wait()
}
