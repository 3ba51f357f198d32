package rbd

import (
	"bytes"
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// transferWindow bounds the bytes that one transfer has in flight. Each request
	// counts for at least transferShare, which bounds their number too.
	transferWindow = 48 << 20
	transferShare  = transferWindow / 64

	// holeBlock is the unit in which zeros are looked for.
	holeBlock = 4 << 10
	// cheapGap is so few bytes that moving them costs less than another request.
	cheapGap = 64 << 10
)

var blankBlock [holeBlock]byte

// dataRuns divides b, which lies at off, into runs that are all zeros (true) or not.
// Fewer than gap zeros between data count as data.
func dataRuns(b []byte, off int64, gap int) iter.Seq2[Extent, bool] {
	return func(yield func(Extent, bool) bool) {
		emit := func(from, to int, zero bool) bool {
			return from == to || yield(Extent{off + int64(from), int64(to - from)}, zero)
		}
		start, end := 0, 0 // The run of data that is still growing. Only zeros have come since.
		for next := 0; next < len(b); {
			at := next
			next = min(len(b), at+holeBlock-int((off+int64(at))%holeBlock))
			if bytes.Equal(b[at:next], blankBlock[:next-at]) {
				continue
			}
			if start == end || at-end >= gap {
				if !emit(start, end, false) || !emit(end, at, true) {
					return
				}
				start = at
			}
			end = next
		}
		_ = emit(start, end, false) && emit(end, len(b), true)
	}
}

// toObjectEnd is how many of n bytes from off lie in one object.
func toObjectEnd(off, n int64) int64 { return min(n, ObjectSize-off%ObjectSize) }

var transferBuffers = sync.Pool{New: func() any { return new([ObjectSize]byte) }}

// transferBuffer returns n bytes, at most ObjectSize, of any content.
func transferBuffer(n int64) []byte {
	if n < ObjectSize {
		return make([]byte, n)
	}
	return transferBuffers.Get().(*[ObjectSize]byte)[:]
}

func recycleTransferBuffer(b []byte) {
	if cap(b) == ObjectSize {
		transferBuffers.Put((*[ObjectSize]byte)(b[:ObjectSize]))
	}
}

// sparseWriter applies changes in parallel, with the result of applying them in
// order. Its methods are for one goroutine.
type sparseWriter struct {
	img    *Image
	meter  *progress
	ctx    context.Context // Ends at the first failure.
	group  *errgroup.Group
	window *semaphore.Weighted
	busy   int64 // No change in flight reaches beyond this.
	blank  int64 // From here on the image is known to be zeros.
}

// writeSparsely runs produce, and returns when no change is in flight any more.
// The image must be all zeros from blank on.
func writeSparsely(ctx context.Context, img *Image, blank int64, meter *progress, produce func(*sparseWriter) error) error {
	w := &sparseWriter{img: img, meter: meter, window: semaphore.NewWeighted(transferWindow), blank: blank}
	w.group, w.ctx = errgroup.WithContext(ctx)
	err := produce(w)
	// A failed write says what it was waiting for, and produce only that it was stopped.
	if failed := w.group.Wait(); failed != nil {
		return failed
	}
	return err
}

// write takes over b, which is from transferBuffer.
func (w *sparseWriter) write(b []byte, off int64) error {
	blank := w.blank
	w.blank = max(blank, off+int64(len(b)))
	return w.start(off, int64(len(b)), int64(len(b)), func() (err error) {
		for run, zero := range dataRuns(b, off, cheapGap) {
			if zero {
				err = w.clear(run, blank)
			} else {
				err = w.img.Write(w.ctx, b[run.Offset-off:][:run.Length], run.Offset)
			}
			if err != nil {
				return err
			}
		}
		recycleTransferBuffer(b)
		return nil
	})
}

func (w *sparseWriter) zero(off, n int64) error {
	blank := w.blank
	return w.start(off, n, 0, func() error { return w.clear(Extent{off, n}, blank) })
}

func (w *sparseWriter) clear(e Extent, blank int64) error {
	if n := min(e.Length, blank-e.Offset); n > 0 {
		return w.img.Discard(w.ctx, e.Offset, n, w.meter.asStep())
	}
	return nil
}

func (w *sparseWriter) start(off, n, memory int64, change func() error) error {
	share := max(memory, transferShare)
	var others int64
	if off < w.busy { // It may overlap a change in flight, so it waits for them all.
		others, w.busy = transferWindow-share, 0
	}
	if w.window.Acquire(w.ctx, share+others) != nil {
		return context.Cause(w.ctx)
	}
	w.window.Release(others)
	w.busy = max(w.busy, off+n)
	w.group.Go(func() error {
		defer w.window.Release(share)
		if err := change(); err != nil {
			return err
		}
		w.meter.reach(off + n)
		return nil
	})
	return nil
}
