// Package device is the store's one seam to its block device or file.
package device

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// BlockSize divides every offset, length and buffer address used with a Device.
const BlockSize = 4096

// Write puts Bufs, end to end, at Off.
type Write struct {
	Off  int64
	Bufs [][]byte
}

// Size is the number of bytes in w.
func (w Write) Size() (n int64) {
	for _, b := range w.Bufs {
		n += int64(len(b))
	}
	return n
}

// Read fills Buf from Off and then calls Done, which must not block.
type Read struct {
	Off  int64
	Buf  []byte
	Done func(error)
}

// Device is storage that may lose, tear and reorder what it has not flushed.
// Reads may run side by side; one goroutine at a time writes and flushes.
type Device interface {
	Size() int64
	ReadAt(p []byte, off int64) error
	// StartRead may finish the read before it returns.
	StartRead(r Read)
	// Write performs writes, which do not overlap, in any order.
	Write(writes []Write) error
	// Flush makes all earlier writes durable. A failure is final: the kernel
	// reports it once, and a retry would succeed with the data lost.
	Flush() error
	// Close waits for the reads that have started.
	Close() error
}

// ErrBusy means that someone else has the device open.
var ErrBusy = errors.New("it is in use: mounted, or held by a running OSD")

// busyWait covers a killed predecessor, which holds the device until the
// kernel has finished its I/O.
const busyWait = 2 * time.Second

// errProbed means that the device has only shared locks. udev takes one while it
// runs its rules, which it does whenever a writer has closed the device.
var errProbed = errors.New("udev or another program keeps it locked for reading")

const probeWait = time.Minute

// File is a Device on a block device or a regular file.
type File struct {
	f       *os.File
	size    int64
	regular bool
	fast    fastPath
}

// Open opens path exclusively, bypassing the page cache where it can.
func Open(path string) (*File, error) { return open(path, true) }

func open(path string, direct bool) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	d := &File{regular: info.Mode().IsRegular()}
	if !d.regular && info.Mode().Type() != fs.ModeDevice {
		return nil, fmt.Errorf("%s is neither a block device nor a regular file", path)
	}
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		d.f, err = openExclusive(path, d.regular)
		waited := time.Since(began)
		if again := errors.Is(err, ErrBusy) && waited < busyWait || errors.Is(err, errProbed) && waited < probeWait; !again {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if d.size, err = d.f.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, d.f.Close())
	}
	if direct {
		d.speedUp()
	}
	return d, nil
}

func busy(path string) error { return &fs.PathError{Op: "open", Path: path, Err: ErrBusy} }

// Size is the device's length in bytes.
func (d *File) Size() int64 { return d.size }

// Regular reports whether the device is a regular file.
func (d *File) Regular() bool { return d.regular }

// Preallocate makes a regular file at least size bytes long, and reserves its
// space where the file system can.
func (d *File) Preallocate(size int64) error {
	size = max(size, d.size)
	if err := preallocate(d.f, size); err != nil {
		// A failed attempt keeps what it got, which may be all the free space.
		return errors.Join(fmt.Errorf("reserve %d bytes for %s: %w", size, d.f.Name(), err), d.f.Truncate(d.size))
	}
	d.size = size
	return d.f.Sync()
}

// ReadAt fills p from off.
func (d *File) ReadAt(p []byte, off int64) error {
	_, err := d.f.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("read %s at byte %d: %w", d.f.Name(), off, io.ErrUnexpectedEOF)
	}
	return err
}

// Close gives the device up.
func (d *File) Close() error {
	return errors.Join(d.fast.close(), unlock(d.f), d.f.Close())
}

func (d *File) writeEach(w Write) error {
	for _, b := range w.Bufs {
		if _, err := d.f.WriteAt(b, w.Off); err != nil {
			return err
		}
		w.Off += int64(len(b))
	}
	return nil
}
