//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/fs/volume"
)

const ceilingMounts, ceilingThreads = 4, 16

// checkCeiling measures what the one PG that holds the tree can do. Its mounts are volumes
// in this process, since a kernel would answer lookups itself, and FUSE take the OSDs' CPU.
func (b *bench) checkCeiling(ctx context.Context, found func(finding)) error {
	var creates, lookups sample
	for run := 1; run <= b.runs; run++ {
		err := b.withLab(ctx, fileShape, func(l *lab) error {
			ctx, cancel := context.WithTimeout(ctx, 2*b.duration+startLimit)
			defer cancel()
			return l.withThreads(ctx, ceilingMounts, nil, func(threads []*thread) error {
				created, err := repeat(ctx, threads, b.duration, (*thread).create)
				if err != nil {
					return err
				}
				looked, err := repeat(ctx, threads, b.duration, (*thread).lookUp)
				creates, lookups = append(creates, created), append(lookups, looked)
				return err
			})
		})
		if err != nil {
			return err
		}
		say(fmt.Sprintf("run %d: %s creates/s, %s lookups/s", run, whole(creates[run-1]), whole(lookups[run-1])))
	}
	load := fmt.Sprintf("%d mounts of %d threads, each in its own directory", ceilingMounts, ceilingThreads)
	found(finding{what: "Creates/s from " + load, measured: whole(creates.median())})
	found(finding{what: "Lookups/s from " + load, measured: whole(lookups.median())})
	return nil
}

// thread works in a directory of its own.
type thread struct {
	v     *volume.Volume
	dir   meta.Ino
	files []meta.Ino
}

// withThreads adds the threads of so many more volumes, each with its own client.
func (l *lab) withThreads(ctx context.Context, volumes int, threads []*thread, use func([]*thread) error) (err error) {
	if volumes == 0 {
		return use(threads)
	}
	client, err := l.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	p, err := client.Pool(ctx, pool)
	if err != nil {
		return err
	}
	v, err := volume.Open(ctx, p, volume.Options{Where: fmt.Sprint("bench-", volumes)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.Close(ctx)) }()
	for range ceilingThreads {
		dir, err := v.Make(ctx, meta.Root, fmt.Sprint("thread-", len(threads)), meta.New{Mode: meta.TypeDir | 0o755})
		if err != nil {
			return err
		}
		threads = append(threads, &thread{v: v, dir: dir.Ino})
	}
	return l.withThreads(ctx, volumes-1, threads, use)
}

func (t *thread) create(ctx context.Context) error {
	made, err := t.v.Make(ctx, t.dir, listedFile(int64(len(t.files))), meta.New{Mode: meta.TypeFile | 0o644})
	if err == nil {
		t.files = append(t.files, made.Ino)
		t.v.Forget(made.Ino, 1)
	}
	return err
}

func (t *thread) lookUp(ctx context.Context) error {
	i := rand.N(len(t.files))
	got, err := t.v.Lookup(ctx, 0, t.dir, listedFile(int64(i)))
	if err != nil {
		return err
	}
	if t.v.Forget(got.Ino, 1); got.Ino != t.files[i] {
		return fmt.Errorf("a lookup found inode %d, and not %d", got.Ino, t.files[i])
	}
	return nil
}

// repeat has every thread do an op at least once, and again until d is over. It gives ops a second.
func repeat(ctx context.Context, threads []*thread, d time.Duration, op func(*thread, context.Context) error) (float64, error) {
	var ops atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, t := range threads {
		group.Go(func() error {
			for {
				if err := op(t, ctx); err != nil {
					return err
				}
				if ops.Add(1); time.Since(start) >= d {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return float64(ops.Load()) / time.Since(start).Seconds(), err
}
