//go:build (system || soak) && linux

package main

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Steps work near these offsets: the edges of a block that is read ahead, of objects, of a
// group of objects and of 32 bits, and far out.
var twinAnchors = []int64{0, 1 << 20, 4 << 20, 8 << 20, 256 << 20, 1 << 32, 1 << 40}

const twinSpread = 40 << 10

func (w *twins) offset(slot int) int64 {
	anchor := oneOf(w, 0, 0, w.statOf(slot).Size, w.statOf(slot).Size, 4<<20, oneOf(w, twinAnchors...))
	return max(anchor+oneOf(w, 0, -1, 1, -4096, w.rand.Int64N(2*twinSpread)-twinSpread, w.rand.Int64N(2*twinSpread)-twinSpread), 0)
}

func (w *twins) length() int {
	if w.chance(3) {
		return w.rand.IntN(5 << 20)
	}
	return oneOf(w, w.rand.IntN(10), 4096, w.rand.IntN(5000), w.rand.IntN(2*twinSpread))
}

func (w *twins) hasFlag(slot, flag int) bool {
	flags, err := unix.FcntlInt(uintptr(w.local.slots[slot].fd), unix.F_GETFL, 0)
	must(w.t, err)
	return flags&flag != 0
}

// span returns an offset, or -1 for the file's position, and a length. With O_DIRECT they are
// aligned, which only ext4 demands.
func (w *twins) span(slot int) (int64, int) {
	off, n := w.offset(slot), w.length()
	if w.hasFlag(slot, unix.O_DIRECT) {
		return off &^ 4095, (n + 4095) &^ 4095
	}
	return oneOf(w, off, off, off, -1), n
}

func (w *twins) write() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		if w.hasFlag(slot, unix.O_DIRECT) && w.hasFlag(slot, unix.O_APPEND) && w.statOf(slot).Size%4096 != 0 {
			return nil
		}
		off, n := w.span(slot)
		data := w.bytes(n)
		return asking(func(s *twin) (string, error) {
			n, err := unix.Pwritev2(s.slots[slot].fd, [][]byte{data}, off, 0)
			return fmt.Sprint(n), err
		}, slot, off, n)
	})
}

func (w *twins) read() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		off, n := w.span(slot)
		b := w.bytes(n)
		return asking(func(s *twin) (string, error) {
			n, err := unix.Preadv2(s.slots[slot].fd, [][]byte{b}, off, 0)
			return digest(b[:max(n, 0)]), err
		}, slot, off, n)
	})
}

// seek looks for data and holes only where there are none. compareData checks the rest.
func (w *twins) seek() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		off, whence := w.offset(slot), unix.SEEK_SET
		if size := w.statOf(slot).Size; w.chance(40) {
			off, whence = off-size, unix.SEEK_END
		} else if off >= size {
			whence = oneOf(w, whence, unix.SEEK_DATA, unix.SEEK_HOLE)
		}
		return asking(func(s *twin) (string, error) {
			at, err := unix.Seek(s.slots[slot].fd, off, whence)
			return fmt.Sprint(at), err
		}, slot, off, whence)
	})
}

func (w *twins) truncate() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		size := w.offset(slot)
		if w.chance(25) {
			p := w.path(95)
			return doing(func(s *twin) error { return unix.Truncate(p.in(s), size) }, p, size)
		}
		return doing(func(s *twin) error { return unix.Ftruncate(s.slots[slot].fd, size) }, slot, size)
	})
}

func (w *twins) fallocate() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		const keep, punch, zero = unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_PUNCH_HOLE, unix.FALLOC_FL_ZERO_RANGE
		mode, off, n := oneOf[uint32](w, 0, keep, punch|keep, punch|keep, punch|keep, punch, zero, zero|keep), w.offset(slot), int64(w.length())
		if mode == punch|keep {
			if off >= w.statOf(slot).Size { // Whether that moves ext4's times depends on the kernel.
				return nil
			}
			n = oneOf(w, n, n, 4<<20, 9<<20, 1<<41)
		}
		return doing(func(s *twin) error { return unix.Fallocate(s.slots[slot].fd, mode, off, n) }, slot, mode, off, n)
	})
}

func (w *twins) copyRange() *twinOp {
	return w.onOpen(unix.S_IFREG, func(from int) *twinOp {
		to := w.slotOf(unix.S_IFREG)
		if w.hasFlag(from, unix.O_DIRECT) || w.hasFlag(to, unix.O_DIRECT) {
			return nil
		}
		source, target, n := max(w.offset(from)-5000, 0), w.offset(to), w.length()
		return asking(func(s *twin) (string, error) {
			for source, target, left := source, target, n; ; {
				copied, err := unix.CopyFileRange(s.slots[from].fd, &source, s.slots[to].fd, &target, left, 0)
				if left -= copied; copied <= 0 || left == 0 {
					return fmt.Sprint(left), err
				}
			}
		}, from, source, to, target, n)
	})
}

// mmap reads a shared mapping, which may have outlived other steps, and may store to it.
// The stores are written out within the step, since only then does a mount move the mtime.
func (w *twins) mmap() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		const length = 2 * twinSpread
		off, size := w.local.slots[slot].offset, w.statOf(slot).Size
		anew := w.local.slots[slot].mapped == nil || off >= size
		if anew {
			off = max(min(w.offset(slot), size)-twinSpread, 0) &^ 4095
		}
		n := int(min(size-off, length))
		if n == 0 {
			return nil
		}
		at := w.rand.IntN(n)
		data, unmap := w.bytes(min(oneOf(w, 0, 1, 5000, length), n-at)), w.chance(30)
		return asking(func(s *twin) (_ string, err error) {
			m := &s.slots[slot]
			if anew {
				must(w.t, m.unmap())
				if m.mapped, err = unix.Mmap(m.fd, off, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
					return "", err
				}
				m.offset = off
			}
			before := digest(m.mapped[:n])
			if copy(m.mapped[at:], data); unmap {
				return before, m.unmap()
			}
			return before, unix.Msync(m.mapped, unix.MS_SYNC)
		}, slot, off, "store", at, len(data), "unmap", unmap)
	})
}

func (w *twins) fsync() *twinOp {
	return w.onOpen(0, func(slot int) *twinOp {
		sync := oneOf(w, unix.Fsync, unix.Fdatasync)
		return doing(func(s *twin) error { return sync(s.slots[slot].fd) }, slot)
	})
}

// contended prefers a file that is open twice.
func (w *twins) contended(draw func(slot int) *twinOp) *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		for other := range w.local.slots {
			if other != slot && w.isOpen(other, unix.S_IFREG) && w.statOf(other).Ino == w.statOf(slot).Ino {
				return draw(slot)
			}
		}
		return oneOf(w, nil, nil, draw(slot))
	})
}

func (w *twins) flock() *twinOp {
	return w.contended(func(slot int) *twinOp {
		how := oneOf(w, unix.LOCK_SH, unix.LOCK_EX, unix.LOCK_EX, unix.LOCK_UN)
		return doing(func(s *twin) error { return unix.Flock(s.slots[slot].fd, how|unix.LOCK_NB) }, slot, how)
	})
}

// fcntlLock has the process, and each open file, as owners. A test may name any lock that is in the way.
func (w *twins) fcntlLock() *twinOp {
	return w.contended(func(slot int) *twinOp {
		command := oneOf(w, unix.F_SETLK, unix.F_OFD_SETLK, unix.F_OFD_SETLK, unix.F_GETLK, unix.F_OFD_GETLK)
		lock := unix.Flock_t{Type: oneOf[int16](w, unix.F_RDLCK, unix.F_WRLCK), Start: w.rand.Int64N(8), Len: w.rand.Int64N(6)}
		if command != unix.F_GETLK && command != unix.F_OFD_GETLK && w.chance(20) {
			lock.Type = unix.F_UNLCK
		}
		return asking(func(s *twin) (string, error) {
			lock := lock
			err := unix.FcntlFlock(uintptr(s.slots[slot].fd), command, &lock)
			return fmt.Sprint("free: ", lock.Type == unix.F_UNLCK), err
		}, slot, command, lock)
	})
}
