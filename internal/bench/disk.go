package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
)

// DiskOp reads or writes b at an offset.
type DiskOp func(ctx context.Context, b []byte, off int64) error

// Disk is a load on a disk.
type Disk struct {
	engine
	Load        Load  // Reads or Writes, of one size. Its Objects bounds the number of ops.
	Blocks      int64 // How many times the size fits on the disk.
	Random      bool  // Else the blocks are taken in order, over and over.
	Fill        bool  // Prepare writes every block, so that reads find data, and check it.
	Read, Write DiskOp

	data *objectSet
}

// Prepare writes the disk, if Fill is set.
func (d *Disk) Prepare(ctx context.Context) error {
	size := d.Load.Sizes.Max
	if !d.Fill {
		d.data = newObjectSet(string(NewRunID()), d.Load.Sizes)
		return nil
	}
	piece, end := max(1, 1<<20/size)*size, d.Blocks*size
	d.data = newObjectSet(string(NewRunID()), Sizes{piece, piece})
	return d.each(ctx, Preparing, (end+piece-1)/piece, 16, func(ctx context.Context, i int64) error {
		return d.Write(ctx, d.data.content(i, 0)[:min(piece, end-i*piece)], i*piece)
	})
}

// Measure runs the load. What it writes is incompressible.
func (d *Disk) Measure(ctx context.Context, log *OpLog) (*Result, error) {
	size := d.Load.Sizes.Max
	var next atomic.Int64
	return d.measure(ctx, &measurement{load: d.Load, log: log, newStep: func() step {
		var buf []byte
		if d.Load.Kind == Reads {
			buf = make([]byte, size)
		}
		return func(ctx context.Context) outcome {
			i := next.Add(1) - 1
			if i >= d.Load.Objects {
				return outcome{err: errFinished}
			}
			off := i % d.Blocks * size
			if d.Random {
				off = rand.Int64N(d.Blocks) * size
			}
			if buf == nil {
				return outcome{DiskWrite, off, int(size), d.Write(ctx, d.data.content(i, 0)[:size], off)}
			}
			return outcome{DiskRead, off, int(size), d.read(ctx, buf, off)}
		}
	}})
}

func (d *Disk) read(ctx context.Context, buf []byte, off int64) error {
	if err := d.Read(ctx, buf, off); err != nil || !d.Fill {
		return err
	}
	piece := d.data.sizes.Max
	if string(buf) != string(d.data.content(off/piece, 0)[off%piece:][:len(buf)]) {
		return mismatch("the image", "the bytes read at offset %d are not the bytes written", off)
	}
	return nil
}
