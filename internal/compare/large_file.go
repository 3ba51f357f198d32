//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// largeFile is random data in the page cache, to be stored in several ways.
type largeFile struct {
	b     *bench
	file  *os.File
	size  int64
	shape shape // Of a lab that holds it.
}

func (b *bench) withLargeFile(use func(largeFile) error) (err error) {
	f := largeFile{b: b, size: 4 * gib / b.shrink}
	f.shape = shape{osdSize: f.size + 2*gib, wire: "crc"}
	if err := b.needRoom(shape{osdSize: f.shape.osdSize + f.size/copies}); err != nil {
		return err
	}
	if f.file, err = os.Create(filepath.Join(b.dir, "upload")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.file.Close(), b.discard(f.file.Name())) }()
	if _, err := io.CopyN(f.file, rand.NewChaCha8([32]byte{}), f.size); err != nil {
		return err
	}
	if err := f.file.Sync(); err != nil {
		return err
	}
	return use(f)
}

// timed adds the MiB/s of one way to store the file to its rates.
func (f largeFile) timed(ctx context.Context, rates *sample, what string, store func() error) error {
	if err := sleep.ForCause(ctx, 2*time.Second/time.Duration(f.b.shrink)); err != nil {
		return err
	}
	start := time.Now()
	if err := store(); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	rate := float64(f.size) / mib / time.Since(start).Seconds()
	*rates = append(*rates, rate)
	say(fmt.Sprintf("run %d, %s: %s MiB/s", len(*rates), what, whole(rate)))
	return nil
}

// timePut runs shoal put in a new lab.
func (f largeFile) timePut(ctx context.Context, rates *sample) error {
	return f.b.withLab(ctx, f.shape, func(l *lab) error {
		return f.timed(ctx, rates, "shoal put", func() error {
			_, err := l.run(ctx, "put", pool+"/upload", f.file.Name())
			return err
		})
	})
}
