//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// fillBlock is the size of an image's objects in both systems.
const fillBlock = 4 * mib

// image is the options by which fio reaches one. Nothing else in a job differs
// between the systems.
type image []string

// fio runs a job on each image at once. It calls report with the sum of their
// work at the end, and also on the way if extra asks for that.
func fio(ctx context.Context, c cluster, images []image, l load, report func(work), extra ...string) error {
	// With one seed, reads would retrace the writes before them, and hit caches.
	seed := 1
	if l.write {
		seed = 2
	}
	args := append([]string{
		"fio", "--output-format=json", "--eta=never", "--thread", "--group_reporting", "--norandommap",
		fmt.Sprint("--randseed=", seed), "--rw=" + l.pattern(), fmt.Sprint("--bs=", l.size), fmt.Sprint("--iodepth=", l.depth),
	}, extra...)
	for i, options := range images {
		args = append(append(args, fmt.Sprint("--name=image", i)), options...)
	}
	return stream(ctx, func(r io.Reader) error { return readFio(r, report) }, "env", append(c.environment(), args...)...)
}

func lasting(d time.Duration) []string {
	return []string{"--time_based", fmt.Sprint("--runtime=", int(d.Seconds()))}
}

func measureImages(ctx context.Context, c cluster, images []image, l load, d time.Duration) (work, error) {
	var done work
	if err := fio(ctx, c, images, l, func(w work) { done = w }, lasting(d)...); err != nil {
		return work{}, err
	}
	if !done.valid() {
		return work{}, errors.New("fio gave no figure")
	}
	return done, nil
}

// filledImages makes some images, and writes every byte of them.
func filledImages(ctx context.Context, c cluster, count int, size int64) ([]image, error) {
	images := make([]image, count)
	for i := range images {
		var err error
		if images[i], err = c.createImage(ctx, fmt.Sprintf("disk%dof%d", i+1, count), size); err != nil {
			return nil, err
		}
	}
	var done work
	fill := load{write: true, size: fillBlock, depth: max(2, 16/count)}
	if err := fio(ctx, c, images, fill, func(w work) { done = w }); err != nil {
		return nil, err
	}
	if want := int64(count) * size / fillBlock; done.Ops != want {
		return nil, fmt.Errorf("fio filled %d of the images' %d blocks", done.Ops, want)
	}
	return images, nil
}
