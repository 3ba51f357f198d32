package pg

import (
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/buf"
)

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

// Fill reads the parts into dst, which has their length, and calls done with
// the first error. done must not block.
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
	var failure atomic.Pointer[error]
	left.Store(int64(len(ps)))
	one := func(err error) {
		if err != nil {
			failure.CompareAndSwap(nil, &err)
		}
		if left.Add(-1) > 0 {
			return
		}
		if first := failure.Load(); first != nil {
			done(*first)
		} else {
			done(nil)
		}
	}
	off := 0
	for _, p := range ps {
		p.Data.Fill(dst.Slice(off, off+int(p.Len)), one)
		off += int(p.Len)
	}
}
