package device

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's struct iocb, struct io_event and constants, from linux/aio_abi.h.
type iocb struct {
	data     uint64
	_        [2]uint32
	opcode   uint16
	_        int16
	fd       uint32
	buf      uint64
	length   uint64
	off      int64
	_        uint64
	flags    uint32
	resultFD uint32
}

type ioEvent struct {
	data   uint64
	_      uint64
	result int64
	_      int64
}

const (
	opRead        = 0
	opWriteVector = 8
	flagResultFD  = 1
)

// aioDepth is the most requests that one context has with the kernel.
const aioDepth = 128

type aioContext uintptr

func newAIOContext() (ctx aioContext, ok bool) {
	_, _, errno := unix.Syscall(unix.SYS_IO_SETUP, aioDepth, uintptr(unsafe.Pointer(&ctx)), 0)
	return ctx, errno == 0
}

// submit returns how many requests the kernel took, from the first on.
func (c aioContext) submit(requests []*iocb) int {
	n, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, uintptr(c), uintptr(len(requests)), uintptr(unsafe.Pointer(&requests[0])))
	if errno != 0 {
		return 0
	}
	return int(n)
}

// events waits for atLeast completions, or for a signal.
func (c aioContext) events(atLeast int, into []ioEvent) []ioEvent {
	var n uintptr
	var errno unix.Errno
	if atLeast == 0 { // It cannot block, so the scheduler need not hear of it.
		n, _, errno = unix.RawSyscall6(unix.SYS_IO_GETEVENTS, uintptr(c), 0, uintptr(len(into)), uintptr(unsafe.Pointer(&into[0])), 0, 0)
	} else {
		n, _, errno = unix.Syscall6(unix.SYS_IO_GETEVENTS, uintptr(c), uintptr(atLeast), uintptr(len(into)), uintptr(unsafe.Pointer(&into[0])), 0, 0)
	}
	switch errno {
	case 0:
		return into[:n]
	case unix.EINTR:
		return nil
	}
	panic(fmt.Sprintf("device: io_getevents refused its arguments: %v", errno))
}

func (c aioContext) destroy() error {
	if _, _, errno := unix.Syscall(unix.SYS_IO_DESTROY, uintptr(c), 0, 0); errno != 0 {
		return os.NewSyscallError("io_destroy", errno)
	}
	return nil
}

func address[T any](s []T) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(s)))) }

// aioReader submits queued reads in batches. Completions arrive on an eventfd
// in Go's poller, so a read in flight ties up no thread.
type aioReader struct {
	file    *File
	fd      uint32
	ctx     aioContext
	signal  *os.File
	signals syscall.RawConn
	// signalFD is kept apart because File.Fd would take signal out of the poller.
	signalFD uint32
	wake     chan struct{}
	loops    sync.WaitGroup
	reads    sync.WaitGroup

	mu     sync.Mutex
	closed bool
	queue  []Read
	slots  [aioDepth]Read // Keeps the buffers alive while the kernel has them.
	idle   []int
}

func newAIOReader(d *File) *aioReader {
	ctx, ok := newAIOContext()
	if !ok {
		return nil
	}
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		_ = ctx.destroy() // It was never used.
		return nil
	}
	a := &aioReader{
		file: d, fd: uint32(d.f.Fd()), ctx: ctx, wake: make(chan struct{}, 1),
		signal: os.NewFile(uintptr(fd), "aio"), signalFD: uint32(fd),
	}
	a.signals, _ = a.signal.SyscallConn() // It fails only for a nil File.
	for slot := range aioDepth {
		a.idle = append(a.idle, slot)
	}
	a.loops.Go(a.submitLoop)
	a.loops.Go(a.reapLoop)
	return a
}

func (a *aioReader) start(r Read) {
	a.mu.Lock()
	if a.closed {
		a.mu.Unlock()
		r.Done(a.file.failed("read", os.ErrClosed))
		return
	}
	a.reads.Add(1)
	a.queue = append(a.queue, r)
	a.nudge()
	a.mu.Unlock()
}

// nudge needs mu, which keeps wake open while a read is queued.
func (a *aioReader) nudge() {
	if len(a.queue) > 0 && len(a.idle) > 0 {
		select {
		case a.wake <- struct{}{}:
		default:
		}
	}
}

func (a *aioReader) submitLoop() {
	blocks := make([]iocb, aioDepth)
	var batch []*iocb
	for range a.wake {
		batch = batch[:0]
		a.mu.Lock()
		n := min(len(a.queue), len(a.idle))
		for i, r := range a.queue[:n] {
			slot := a.idle[len(a.idle)-1-i]
			a.slots[slot] = r
			blocks[i] = iocb{
				data: uint64(slot), opcode: opRead, fd: a.fd, buf: address(r.Buf), length: uint64(len(r.Buf)),
				off: r.Off, flags: flagResultFD, resultFD: a.signalFD,
			}
			batch = append(batch, &blocks[i])
		}
		a.idle = a.idle[:len(a.idle)-n]
		left := copy(a.queue, a.queue[n:])
		clear(a.queue[left:])
		a.queue = a.queue[:left]
		a.mu.Unlock()

		for rest := batch; len(rest) > 0; {
			taken := a.ctx.submit(rest)
			if taken == 0 {
				a.finish(int(rest[0].data), 0)
				taken = 1
			}
			rest = rest[taken:]
		}
	}
}

func (a *aioReader) reapLoop() {
	into := make([]ioEvent, aioDepth)
	// The poller tells of every signal, so their count is never read. Only close ends this.
	_ = a.signals.Read(func(uintptr) bool {
		for _, e := range a.ctx.events(0, into) {
			a.finish(int(e.data), e.result)
		}
		return false
	})
}

// finish ends a slot's read. One that was refused or came up short is done
// again with pread, which either succeeds or names the cause.
func (a *aioReader) finish(slot int, result int64) {
	a.mu.Lock()
	r := a.slots[slot]
	a.slots[slot] = Read{}
	a.idle = append(a.idle, slot)
	a.nudge()
	a.mu.Unlock()
	switch {
	case result < 0:
		r.Done(a.file.failed("read", unix.Errno(-result)))
	case result < int64(len(r.Buf)):
		r.Done(a.file.ReadAt(r.Buf, r.Off))
	default:
		r.Done(nil)
	}
	a.reads.Done()
}

func (a *aioReader) close() error {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.reads.Wait()
	close(a.wake)
	err := a.signal.Close()
	a.loops.Wait()
	return errors.Join(err, a.ctx.destroy())
}

// aioWriter has several writes under way together, and waits for them all.
type aioWriter struct {
	file    *File
	ctx     aioContext
	blocks  [aioDepth]iocb
	vectors [aioDepth][]unix.Iovec
	events  [aioDepth]ioEvent
}

func newAIOWriter(d *File) *aioWriter {
	ctx, ok := newAIOContext()
	if !ok {
		return nil
	}
	return &aioWriter{file: d, ctx: ctx}
}

func (a *aioWriter) write(writes []Write) error {
	for len(writes) > 0 {
		n, err := a.writeSome(writes[:min(len(writes), aioDepth)])
		if n == 0 {
			// The kernel refused the first one, as it does too long a vector.
			n, err = 1, a.file.writeVector(writes[0])
		}
		if err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}

func (a *aioWriter) writeSome(writes []Write) (taken int, err error) {
	batch := make([]*iocb, len(writes))
	for i, w := range writes {
		vector := a.vectors[i][:0]
		for _, b := range w.Bufs {
			v := unix.Iovec{Base: &b[0]}
			v.SetLen(len(b))
			vector = append(vector, v)
		}
		a.vectors[i], batch[i] = vector, &a.blocks[i]
		a.blocks[i] = iocb{
			data: uint64(i), opcode: opWriteVector, fd: uint32(a.file.f.Fd()),
			buf: address(vector), length: uint64(len(vector)), off: w.Off,
		}
	}
	taken = a.ctx.submit(batch)
	for left := taken; left > 0; {
		for _, e := range a.ctx.events(left, a.events[:]) {
			left--
			switch w := writes[e.data]; {
			case err != nil:
			case e.result < 0:
				err = a.file.failed("write", unix.Errno(-e.result))
			case e.result < w.Size():
				err = a.file.writeVector(w)
			}
		}
	}
	for i := range writes {
		clear(a.vectors[i])
	}
	runtime.KeepAlive(writes)
	return taken, err
}
