package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
)

// DiskLoad describes a load on a disk. Its Objects bounds the number of ops.
type DiskLoad struct {
	Config
	Blocks int64 // How many times Size fits on the disk.
	Random bool  // Else the blocks are taken in order, over and over.
}

// DiskOp reads or writes b at an offset.
type DiskOp func(ctx context.Context, b []byte, off int64) error

// Disk is one run against a disk.
type Disk struct {
	load DiskLoad
	b    *Bench
}

// NewDisk prepares a run.
func NewDisk(load DiskLoad) *Disk { return &Disk{load, New(nil, load.Config)} }

// Done counts the ops finished so far, in all phases. It is safe to call at any time.
func (d *Disk) Done() int64 { return d.b.Done() }

// Fill writes every block once, in large pieces, so that reads find data.
func (d *Disk) Fill(ctx context.Context, write DiskOp) error {
	const piece = 1 << 20
	size, data := d.load.Blocks*int64(d.load.Size), newObjectSet(piece)
	var next atomic.Int64
	_, err := d.b.run(ctx, 16, untimed, func() op {
		return func(ctx context.Context) error {
			i := next.Add(1) - 1
			if i*piece >= size {
				return errFinished
			}
			return write(ctx, data.content(i)[:min(piece, size-i*piece)], i*piece)
		}
	})
	return err
}

// Write measures writes of incompressible data.
func (d *Disk) Write(ctx context.Context, write DiskOp) (Result, error) {
	return d.measure(ctx, write, func() func(int64) []byte { return d.b.objects.content })
}

// Read measures reads.
func (d *Disk) Read(ctx context.Context, read DiskOp) (Result, error) {
	return d.measure(ctx, read, func() func(int64) []byte {
		buf := make([]byte, d.load.Size)
		return func(int64) []byte { return buf }
	})
}

func (d *Disk) measure(ctx context.Context, do DiskOp, newSource func() func(int64) []byte) (Result, error) {
	var next atomic.Int64
	return d.b.run(ctx, d.load.Concurrency, d.load.Duration, func() op {
		buffer := newSource()
		return func(ctx context.Context) error {
			i := next.Add(1) - 1
			if i >= d.load.Objects {
				return errFinished
			}
			block := i % d.load.Blocks
			if d.load.Random {
				block = rand.Int64N(d.load.Blocks)
			}
			return do(ctx, buffer(i), block*int64(d.load.Size))
		}
	})
}
