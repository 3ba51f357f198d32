package pg

import (
	"errors"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

// Part is Len bytes on the disk.
type Part struct {
	Data object.Data
	Len  int64
}

// Parts are sent end to end. Their owner calls Fill or Release, once.
type Parts []Part

// Len is the number of bytes in all parts.
func (ps Parts) Len() (n int64) {
	for _, p := range ps {
		n += p.Len
	}
	return n
}

// Release gives the parts up unread.
func (ps Parts) Release() {
	for _, p := range ps {
		p.Data.Release()
	}
}

// Fill reads the parts into dst, which has their length, and calls done, which
// must not block. As with object.Data, damage gives a *object.BadBlocks, whose
// ranges count from the start of dst.
func (ps Parts) Fill(dst buf.Buf, done func(error)) {
	switch len(ps) {
	case 0:
		done(nil)
		return
	case 1:
		ps[0].Data.Fill(dst, done)
		return
	}
	var left atomic.Int64
	left.Store(int64(len(ps)))
	errs := make([]error, len(ps))
	off := 0
	for i, p := range ps {
		p.Data.Fill(dst.Slice(off, off+int(p.Len)), func(err error) {
			if errs[i] = err; left.Add(-1) == 0 {
				done(ps.join(errs))
			}
		})
		off += int(p.Len)
	}
}

func (ps Parts) join(errs []error) error {
	var all []object.Range
	var off int64
	for i, err := range errs {
		if bad, ok := errors.AsType[*object.BadBlocks](err); ok {
			all = append(all, object.Shifted(bad.Ranges, object.Range{Len: ps[i].Len}, off)...)
		} else if err != nil {
			return err
		}
		off += ps[i].Len
	}
	if len(all) == 0 {
		return nil
	}
	return &object.BadBlocks{Ranges: object.Merge(all, off)}
}

// BadSpan turns the bad bytes of a reply's data into a range of the object.
func BadSpan(op *osdproto.Op, answers []osdproto.Answer, bad *object.BadBlocks) (span object.Range) {
	var start int64
	for i, a := range answers {
		sent := []object.Range{{Off: op.Queries[i].Range.Off, Len: a.Len}}
		if op.Queries[i].Kind == osdproto.GetSparse {
			sent = a.Extents
		}
		for _, x := range sent {
			for _, r := range object.Shifted(bad.Ranges, object.Range{Off: start, Len: x.Len}, x.Off) {
				span = object.Hull(span, r)
			}
			start += x.Len
		}
	}
	return span
}
