package librados

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

// PutFrom replaces an object's data with all that r gives, and returns its size.
// The change is atomic: until it succeeds, and if it fails, the object is as it
// was. Guards, and effects on xattrs and the omap, belong to that one moment.
//
// There is no limit to the size, and about 40 MiB are buffered. More than 4 MiB
// make a striped object, whose parts are written in parallel. It is read, listed,
// replaced and removed like any other, but cannot be changed in part.
//
// If ctx ends or the write fails while r is blocked, PutFrom returns without
// waiting for that Read, and starts no other.
func (p *Pool) PutFrom(ctx context.Context, name string, r io.Reader, opts ...WriteOption) (int64, error) {
	size, err := p.putFrom(ctx, name, r, opts)
	if err != nil {
		return 0, p.fail("put", name, err)
	}
	return size, nil
}

func (p *Pool) putFrom(ctx context.Context, name string, r io.Reader, opts []WriteOption) (int64, error) {
	var steps write
	steps.add(opts)
	if steps.reach != reachNone {
		return 0, invalid("PutFrom takes only effects on xattrs and the omap")
	}
	if steps.backdate {
		return 0, invalid("PutFrom does not take Backdate")
	}
	check := p.request(osdproto.Write, name)
	check.Guards, check.Effects = steps.guards, steps.effects
	if err := cmp.Or(check.Check(), steps.checkEffects()); err != nil {
		return 0, err
	}
	if len(steps.guards) > 0 {
		// They are checked again at the end; this spares an upload in vain.
		if _, err := p.layoutOf(ctx, name, steps.guards); err != nil {
			return 0, err
		}
	}

	// Two parts tell whether the object needs striping.
	src := &source{r: r, partSize: p.client.striping.partSize}
	first, err := src.next(ctx)
	if err != nil {
		return 0, err
	}
	second, err := src.next(ctx)
	if err != nil {
		return 0, err
	}
	var w write
	if len(second.B) == 0 {
		defer first.Release()
		Replace(first.B).addToWrite(&w)
		w.add(opts)
		_, err := p.write(ctx, name, &w)
		return src.size, err
	}
	Replace(nil).addToWrite(&w)
	w.add(opts)

	t := p.beginTransfer(name)
	if err := t.upload(ctx, src, first, second); err != nil {
		return 0, t.end(ctx, notApplied{err})
	}
	reply, err := t.commit(ctx, &w, layout{t.id, src.partSize, src.size}.encode())
	if err == nil {
		w.succeeded(reply)
	}
	return src.size, t.end(ctx, err)
}

// The intent names parts this far ahead of the upload.
const minPartsAhead, maxPartsAhead = 16, 256

// upload writes the parts that have been read already, and then the rest of src.
func (t *transfer) upload(ctx context.Context, src *source, read ...buf.Buf) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelParts)
	var named int64
	for {
		var data buf.Buf
		var err error
		if len(read) > 0 {
			data, read = read[0], read[1:]
		} else if data, err = src.next(ctx); err == nil && len(data.B) == 0 {
			return g.Wait()
		}
		if err == nil && t.written == named {
			named += min(max(named, minPartsAhead), maxPartsAhead)
			err = t.update(ctx, func(in *intent) { in.fresh.count = named })
		}
		if err != nil {
			// If a part's failure or the caller's context came first, a part knows more.
			first := ctx.Err() == nil
			fail(err)
			if partErr := g.Wait(); partErr != nil && !first {
				return partErr
			}
			return err
		}
		n := t.written
		t.written++
		g.Go(func() error {
			defer data.Release()
			return t.writePart(ctx, n, data)
		})
	}
}

func (t *transfer) writePart(ctx context.Context, n int64, data buf.Buf) error {
	req := t.pool.parts().request(osdproto.Write, partName(t.id, n))
	req.Effects, req.Data = []object.Effect{{Kind: object.Write, Len: int64(len(data.B))}, t.nameHead()}, data
	reply, err := t.pool.sendMakingRoom(ctx, &req)
	if err != nil {
		return err
	}
	return osdclient.ReplyError(reply)
}

// source cuts a stream into parts.
type source struct {
	r        io.Reader
	partSize int64
	size     int64
	ended    bool
}

// readerGrace is how long an interrupted call waits for a Read to return. Only a
// Read that is really blocked is left behind.
const readerGrace = 100 * time.Millisecond

// next returns the next part, which is empty after the last.
func (s *source) next(ctx context.Context) (buf.Buf, error) {
	if s.ended {
		return buf.Buf{}, nil
	}
	data := buf.Get(int(s.partSize))
	var n int
	var err error
	switch s.r.(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		// These never block, and read the caller's memory, so none is left behind.
		n, err = fill(ctx, s.r, data.B)
	default:
		done := make(chan struct{})
		go func() {
			defer close(done)
			n, err = fill(ctx, s.r, data.B)
		}()
		select {
		case <-done:
		case <-ctx.Done():
			select {
			case <-done:
			case <-time.After(readerGrace):
			}
			return buf.Buf{}, osdclient.Interruption(ctx, "more input")
		}
	}
	if s.ended = err == io.EOF; err != nil && !s.ended {
		data.Release()
		return buf.Buf{}, err
	}
	if s.size += int64(n); n == 0 {
		data.Release()
		return buf.Buf{}, nil
	}
	return data.Slice(0, n), nil
}

// fill reads until b is full. Unlike io.ReadFull, it does not pass a reader's own
// io.ErrUnexpectedEOF off as the end, which would store a truncated object.
func fill(ctx context.Context, r io.Reader, b []byte) (n int, err error) {
	const maxEmptyReads = 100
	for empty := 0; n < len(b) && err == nil; {
		if ctx.Err() != nil {
			return n, osdclient.Interruption(ctx, "more input")
		}
		var got int
		got, err = r.Read(b[n:])
		if n += got; got > 0 {
			empty = 0
		} else if empty++; empty == maxEmptyReads && err == nil {
			err = io.ErrNoProgress
		}
	}
	if err != nil && err != io.EOF {
		err = fmt.Errorf("reading the input: %w", err)
	}
	return n, err
}
