package rbd

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/shoal-storage/shoal/librados"
)

// AsRaw has Import take its input as a raw disk, whatever that looks like.
func AsRaw() Option { return func(o *options) { o.raw = true } }

// Import creates an image from the rest of src, a raw disk. Zeros take no space,
// and the holes of a file are not even read. The image appears only when it is
// whole, so an import that fails or is killed leaves none.
//
// Input in another format, such as qcow2, gives a *FormatError. A stream without a
// single byte is refused too, since that is how a failed producer looks.
//
// Import heeds AsRaw and OnProgress. It cannot interrupt a Read of src.
func Import(ctx context.Context, p *librados.Pool, name string, src io.Reader, opts ...Option) error {
	return fail("import", p, name, importRaw(ctx, p, name, src, gather(opts)))
}

func importRaw(ctx context.Context, p *librados.Pool, name string, src io.Reader, o options) error {
	meter := &progress{report: o.onProgress}
	o.onProgress = func(int64, int64) { meter.alive() }
	file, err := spanOf(src)
	if err != nil {
		return err
	}
	if file == nil {
		// Images are thin, so the largest costs nothing until the stream's end gives the real size.
		return createFilled(ctx, p, name, MaxSize, o, func(img *Image) error {
			var size int64
			if err := writeSparsely(ctx, img, 0, meter, func(w *sparseWriter) (err error) {
				size, err = importStream(w, src, o.raw)
				return err
			}); err != nil {
				return err
			}
			return img.Resize(ctx, size, meter.asStep())
		})
	}
	if !o.raw {
		if err := file.refuseFormat(); err != nil {
			return err
		}
	}
	meter.total = file.size
	return createFilled(ctx, p, name, file.size, o, func(img *Image) error {
		return writeSparsely(ctx, img, 0, meter, file.importData)
	})
}

func importStream(w *sparseWriter, src io.Reader, raw bool) (size int64, _ error) {
	var end []byte
	for more := true; more; {
		b := transferBuffer(ObjectSize)
		n, err := readUntilEOF(src, b)
		if err != nil {
			return 0, err
		}
		b, more = b[:n], n == len(b)
		if size == 0 && !raw {
			if err := refuseStart(b); err != nil {
				return 0, err
			}
		}
		end = append(end[max(0, len(end)-formatProbe):], b[max(0, n-formatProbe):]...)
		if err := w.write(b, size); err != nil {
			return 0, err
		}
		size += int64(n)
	}
	switch {
	case size == 0:
		return 0, errorf(fs.ErrInvalid, "the input is empty; check what was meant to produce it")
	case raw:
		return size, nil
	}
	return size, refuseEnd(end)
}

// readUntilEOF fills b, or as much of it as src has. io.ReadFull would hide an
// io.ErrUnexpectedEOF of src's own, such as a decompressor's.
func readUntilEOF(src io.Reader, b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		var got int
		got, err = src.Read(b[n:])
		n += got
	}
	if err == io.EOF {
		err = nil
	}
	return n, err
}

// statSeeker is an *os.File, or something that wraps one.
type statSeeker interface {
	io.Seeker
	Stat() (fs.FileInfo, error)
}

func isBlockDevice(mode fs.FileMode) bool { return mode.Type() == fs.ModeDevice }

// inputSpan is the rest of an input whose length is known.
type inputSpan struct {
	io.ReadSeeker
	base, size int64
	holes      bool // It is a regular file, so the system may know where its holes are.
}

// spanOf returns nil if src can only be read from start to end.
func spanOf(src io.Reader) (_ *inputSpan, err error) {
	seeker, ok := src.(io.ReadSeeker)
	if !ok {
		return nil, nil
	}
	s := &inputSpan{ReadSeeker: seeker}
	if f, ok := src.(statSeeker); ok {
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if s.holes = info.Mode().IsRegular(); !s.holes && !isBlockDevice(info.Mode()) {
			return nil, nil
		}
	}
	if s.base, err = s.Seek(0, io.SeekCurrent); err != nil {
		return nil, nil
	}
	end, err := s.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, nil
	}
	s.size = max(0, end-s.base)
	return s, s.seekTo(0)
}

func (s *inputSpan) seekTo(off int64) error {
	_, err := s.Seek(s.base+off, io.SeekStart)
	return err
}

func (s *inputSpan) readAt(b []byte, off int64) error {
	if err := s.seekTo(off); err != nil {
		return err
	}
	n, err := readUntilEOF(s, b)
	if err == nil && n < len(b) {
		err = s.shrank()
	}
	return err
}

func (s *inputSpan) shrank() error {
	return fmt.Errorf("the input had %d bytes and has shrunk; stop whatever writes to it", s.size)
}

func (s *inputSpan) refuseFormat() error {
	b := make([]byte, min(s.size, formatProbe))
	if err := s.readAt(b, 0); err != nil {
		return err
	}
	if err := refuseStart(b); err != nil {
		return err
	}
	if err := s.readAt(b, s.size-int64(len(b))); err != nil {
		return err
	}
	return refuseEnd(b)
}

func (s *inputSpan) importData(w *sparseWriter) error {
	for off := s.nextData(0); off < s.size; off = s.nextData(off) {
		b := transferBuffer(toObjectEnd(off, s.size-off))
		if err := s.readAt(b, off); err != nil {
			return err
		}
		if err := w.write(b, off); err != nil {
			return err
		}
		off += int64(len(b))
	}
	// What has been cut off looks like a hole, and what has been added would be lost.
	switch end, err := s.Seek(0, io.SeekEnd); {
	case err != nil:
		return err
	case end > s.base+s.size:
		return fmt.Errorf("the input had %d bytes and has grown; wait until it is complete", s.size)
	case max(0, end-s.base) < s.size:
		return s.shrank()
	}
	w.meter.reach(s.size)
	return nil
}

// nextData skips the hole at off, if the system tells of one.
func (s *inputSpan) nextData(off int64) int64 {
	if !s.holes {
		return off
	}
	return seekData(s, s.base+off, s.base+s.size) - s.base
}
