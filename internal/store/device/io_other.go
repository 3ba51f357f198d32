//go:build !linux

package device

import "os"

type fastPath struct{}

func (fastPath) close() error { return nil }

func (d *File) speedUp() {}

// Direct reports whether I/O bypasses the page cache.
func (d *File) Direct() bool { return false }

func preallocate(f *os.File, size int64) error { return f.Truncate(size) }

// StartRead performs r before it returns.
func (d *File) StartRead(r Read) { r.Done(d.ReadAt(r.Buf, r.Off)) }

// Write performs writes.
func (d *File) Write(writes []Write) error {
	for _, w := range writes {
		if err := d.writeEach(w); err != nil {
			return err
		}
	}
	return nil
}

// Flush makes all earlier writes durable.
func (d *File) Flush() error { return d.f.Sync() }
