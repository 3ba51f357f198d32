package rbd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shoal-storage/shoal/librados"
)

// errResized ends an export whose start and end would disagree on the size.
var errResized = errors.New("the image was resized meanwhile; export a snapshot of it")

// Export writes an image to dst as a raw disk. If dst is a regular file at its
// end, zeros become holes. A block device that is too small is refused untouched.
//
// Export heeds AtSnapshot and OnProgress. Only a snapshot gives a consistent copy
// of an image that is being written. It cannot interrupt a Write to dst.
func Export(ctx context.Context, p *librados.Pool, name string, dst io.Writer, opts ...Option) error {
	return exportWith(ctx, "export", p, name, opts, func(img *Image, meter *progress) error {
		out, err := newRawOutput(ctx, dst, meter)
		if err != nil {
			return err
		}
		err = readRuns(ctx, img, "", meter, func(c Change, data []byte) error {
			if c.Zero {
				return nil
			}
			return out.writeAt(data, c.Offset)
		})
		if err != nil {
			return err
		}
		if img.Size() != meter.total {
			return errResized
		}
		return out.finish()
	})
}

// exportWith opens an image for reading. The meter's total is its size.
func exportWith(ctx context.Context, op string, p *librados.Pool, name string, opts []Option, export func(*Image, *progress) error) error {
	img, err := Open(ctx, p, name, append(slices.Clip(opts), ReadOnly())...)
	if err != nil {
		return err
	}
	defer img.Close()
	return fail(op, p, name, exportFrom(img, gather(opts), export))
}

func exportFrom(img *Image, o options, export func(*Image, *progress) error) error {
	meter := &progress{report: o.onProgress, total: img.Size()}
	meter.alive()
	err := export(img, meter)
	if errors.Is(err, ErrOutOfRange) {
		return errResized
	} else if err == nil {
		meter.reach(meter.total)
	}
	return err
}

// outputFile is an *os.File, or something that wraps one.
type outputFile interface {
	statSeeker
	Truncate(size int64) error
	Sync() error
}

// rawOutput writes a disk from start to end.
type rawOutput struct {
	ctx    context.Context
	dst    io.Writer
	meter  *progress
	pos    int64
	zeros  []byte
	sparse outputFile // Set if dst can have holes.
	base   int64      // Where in sparse the disk starts.
	device outputFile // Set if dst is a block device.
}

func newRawOutput(ctx context.Context, dst io.Writer, meter *progress) (*rawOutput, error) {
	o := &rawOutput{ctx: ctx, dst: dst, meter: meter}
	f, ok := dst.(outputFile)
	if !ok {
		return o, nil
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() && !isBlockDevice(info.Mode()) {
		return o, err
	}
	if o.base, err = f.Seek(0, io.SeekCurrent); err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() {
		if o.base == info.Size() { // Else old bytes would show through the holes.
			o.sparse = f
		}
		return o, nil
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if _, err = f.Seek(o.base, io.SeekStart); err == nil && end-o.base < meter.total {
		err = fmt.Errorf("the image has %d bytes and the device only %d; use a larger one", meter.total, end-o.base)
	}
	o.device = f
	return o, err
}

func (o *rawOutput) writeAt(data []byte, off int64) error {
	if off+int64(len(data)) > o.meter.total {
		return errResized
	}
	if err := o.zeroUpTo(off); err != nil {
		return err
	}
	n, err := o.dst.Write(data)
	o.pos += int64(n)
	return err
}

func (o *rawOutput) zeroUpTo(off int64) error {
	if o.sparse != nil && o.pos < off {
		// Seeking alone would do nothing at the end, nor in a file that is open for appending.
		if err := o.sparse.Truncate(o.base + off); err != nil {
			return err
		}
		o.pos = off
		_, err := o.sparse.Seek(o.base+off, io.SeekStart)
		return err
	}
	for o.pos < off {
		if o.zeros == nil {
			o.zeros = make([]byte, 1<<20)
		}
		if err := context.Cause(o.ctx); err != nil {
			return err
		}
		n, err := o.dst.Write(o.zeros[:min(int64(len(o.zeros)), off-o.pos)])
		if err != nil {
			return err
		}
		o.pos += int64(n)
		o.meter.reach(o.pos)
	}
	return nil
}

func (o *rawOutput) finish() error {
	if err := o.zeroUpTo(o.meter.total); err != nil || o.device == nil {
		return err
	}
	return o.device.Sync() // A device reports a failed write only here.
}
