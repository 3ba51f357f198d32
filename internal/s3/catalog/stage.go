package catalog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/librados"
)

// writeAhead bounds the pieces that one body has in flight.
const writeAhead = 16

// staged is a blob that is written, and that only its intent names.
type staged struct {
	blob   blob
	digest Digest
	intent []byte
	bucket id
	shard  string
}

// claim adds the end of the intent to a commit. One op thus decides between the commit
// and whoever would clear the blob away.
func (st *staged) claim(r *bucketRecord, ch *change) error {
	if r.ID != st.bucket {
		return ErrNoBucket
	}
	ch.expect(st.blob.id.in(intentKeys), st.intent, errCondemned)
	ch.remove(st.blob.id.in(intentKeys))
	return nil
}

// stage writes body as a blob for key, and then calls commit, which must claim it.
// prepare may add guards to the op that records the intent. If anything fails, the blob
// is removed before stage returns, or failing that, by a sweep.
func (b Bucket) stage(ctx context.Context, key string, body Body, prepare func(*change), commit func(*staged) error) error {
	c := b.c
	if _, err := b.record(ctx); err != nil { // A stranger takes no memory.
		return err
	}
	room, err := c.memory.admit(ctx, body.Size(), c.opts.Patience)
	if err != nil {
		return err
	}
	defer room.close()
	if body.Size() >= wideBuffers*widePieceSize {
		room.widen()
	}
	w, err := c.joinWriter(ctx)
	if err != nil {
		return err
	}
	tidy := false
	defer func() { c.leaveWriter(w, tidy) }()

	st := &staged{blob: blob{newID(), body.Size(), room.pieceSize}}
	st.intent = intent{blob: st.blob, writer: w.id, session: w.session()}.encode()
	err = b.with(ctx, func(r *bucketRecord) error {
		s := r.shardOf(key)
		st.bucket, st.shard = r.ID, s.name
		ch := s.change()
		if prepare != nil {
			prepare(ch)
		}
		ch.set(st.blob.id.in(intentKeys), st.intent)
		return c.applyMakingRoom(ctx, w.cluster, s.name, ch)
	})
	if err != nil {
		tidy = !errors.Is(err, ErrUnavailable)
		return err
	}
	written, settled, err := c.writePieces(ctx, w, room, st.blob, body)
	if err == nil {
		st.digest, err = body.Finish()
	}
	if err == nil {
		err = commit(st)
	}
	tidy = err == nil || settled && c.discard(context.WithoutCancel(ctx), st, written) == nil
	return err
}

// writePieces returns the part of b that it may have written. Unless that is settled,
// a piece may yet arrive.
func (c *Catalog) writePieces(ctx context.Context, w *writer, room *allowance, b blob, body io.Reader) (written blob, settled bool, err error) {
	var unsettled atomic.Bool
	var g errgroup.Group
	g.SetLimit(writeAhead)
	// A piece that fails says so before it frees its buffer, or the next would wait out an outage all over again.
	failed, fail := context.WithCancel(ctx)
	defer fail()
	written = blob{b.id, 0, b.pieceSize}
	for n := int64(0); written.size < b.size && failed.Err() == nil; n++ {
		t := room.take()
		data := buf.Get(int(min(b.pieceSize, b.size-written.size)))
		if err = fill(body, data.B); err != nil {
			data.Release()
			t.giveBack()
			break
		}
		written.size += int64(len(data.B))
		g.Go(func() error {
			defer t.giveBack()
			defer data.Release()
			if failed.Err() != nil {
				return nil
			}
			err := c.makingRoom(ctx, func() error { return w.cluster.do(ctx, pieceName(b.id, n), librados.Replace(data.B)) })
			if errors.Is(err, ErrUnavailable) {
				unsettled.Store(true)
			}
			if err != nil {
				fail()
			}
			return err
		})
	}
	err = cmp.Or(err, g.Wait(), ctx.Err())
	return written, !unsettled.Load(), err
}

// fill is io.ReadFull, but keeps an error that comes with the last bytes.
func fill(r io.Reader, b []byte) error {
	for len(b) > 0 {
		n, err := r.Read(b)
		switch b = b[n:]; {
		case err == io.EOF && len(b) > 0:
			return io.ErrUnexpectedEOF
		case err != nil && err != io.EOF:
			return err
		}
	}
	return nil
}

// discard turns an intent into garbage, unless a commit whose answer was lost has claimed it.
func (c *Catalog) discard(ctx context.Context, st *staged, written blob) error {
	var ch change
	ch.expect(st.blob.id.in(intentKeys), st.intent, errRaced)
	ch.remove(st.blob.id.in(intentKeys))
	g := garbage{0, locator{blob: written}}
	g.queue(&ch)
	ch.add(librados.UseReserve())
	if err := c.cluster.apply(ctx, st.shard, &ch); err != nil {
		return ignoring(errRaced, err)
	}
	c.freeSoon(ctx, st.shard, g)
	return nil
}
