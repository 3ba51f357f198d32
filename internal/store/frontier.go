package store

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/store/device"
)

// The first write to a block of a preallocated file changes the file's metadata,
// which the flush then has to write as well. That is a third of a small commit's
// I/O. So a small commit that reaches new ground zeroes some more of it.
const (
	smallCommit = 32 << 10
	zeroAhead   = 512 << 10
)

var zeros = buf.Aligned(zeroAhead)

// frontier is where new ground begins. Every block from there on was free when the
// store was opened, and has not been written since. So it holds nothing, even if it
// has been allocated: its own batch comes later.
type frontier struct{ at, end int64 }

// pass notes a commit's writes of data, which are in order, and may extend the last.
func (f *frontier) pass(writes []device.Write) {
	if len(writes) == 0 {
		return
	}
	var total int64
	for _, w := range writes {
		total += w.Size()
	}
	last := &writes[len(writes)-1]
	reached := last.Off + last.Size()
	if reached <= f.at {
		return
	}
	f.at = reached
	if n := min(zeroAhead, f.end-f.at); n > 0 && total <= smallCommit {
		last.Bufs = append(last.Bufs, zeros[:n])
		f.at += n
	}
}
