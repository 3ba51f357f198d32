package device

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/buf"
)

// maxVector is the kernel's limit on the buffers of one vectored write.
const maxVector = 1024

// fastPath holds what only some kernels and file systems offer.
type fastPath struct {
	direct bool
	reader *aioReader
	writer *aioWriter
}

func (p *fastPath) close() error {
	var err error
	if p.reader != nil {
		err = p.reader.close()
	}
	if p.writer != nil {
		err = errors.Join(err, p.writer.ctx.destroy())
	}
	return err
}

// speedUp turns on O_DIRECT and AIO. Plain I/O stands in for what is refused.
func (d *File) speedUp() {
	fd := d.f.Fd()
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return
	}
	if _, err := unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_DIRECT); err != nil {
		return
	}
	// Some file systems take the flag and then refuse the I/O.
	if _, err := unix.Pread(int(fd), buf.Aligned(BlockSize), 0); errors.Is(err, unix.EINVAL) {
		_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags) // If this fails, so does the first read.
		return
	}
	d.fast = fastPath{direct: true, reader: newAIOReader(d), writer: newAIOWriter(d)}
}

// Direct reports whether I/O bypasses the page cache.
func (d *File) Direct() bool { return d.fast.direct }

func preallocate(f *os.File, size int64) error {
	err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.Truncate(size)
	}
	return err
}

// StartRead queues r, or performs it at once where there is no AIO.
func (d *File) StartRead(r Read) {
	if d.fast.reader != nil {
		d.fast.reader.start(r)
		return
	}
	r.Done(d.ReadAt(r.Buf, r.Off))
}

// Write performs writes. A group's data is normally one vector and its journal
// blocks another; submitting them together saves a round trip to the device.
func (d *File) Write(writes []Write) error {
	if len(writes) > 1 && d.fast.writer != nil {
		return d.fast.writer.write(writes)
	}
	for _, w := range writes {
		if err := d.writeVector(w); err != nil {
			return err
		}
	}
	return nil
}

func (d *File) writeVector(w Write) error {
	for len(w.Bufs) > 0 {
		part := Write{w.Off, w.Bufs[:min(len(w.Bufs), maxVector)]}
		// Writing again is harmless, and names the error behind a short write.
		if n, err := unix.Pwritev(int(d.f.Fd()), part.Bufs, part.Off); err != nil && !errors.Is(err, unix.EINTR) {
			return d.failed("write", err)
		} else if int64(n) != part.Size() {
			if err := d.writeEach(part); err != nil {
				return err
			}
		}
		w = Write{w.Off + part.Size(), w.Bufs[len(part.Bufs):]}
	}
	return nil
}

// Flush makes all earlier writes durable.
func (d *File) Flush() error {
	if err := uninterrupted(func() error { return unix.Fdatasync(int(d.f.Fd())) }); err != nil {
		return d.failed("flush", err)
	}
	return nil
}

func (d *File) failed(op string, err error) error {
	return &fs.PathError{Op: op, Path: d.f.Name(), Err: err}
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
