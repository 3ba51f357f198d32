//go:build linux

package main

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/units"
)

const (
	uploadPart    = 64 * mib
	partsInFlight = 4
)

// checkMultipart stores one file both ways, each time in a new lab.
func (b *bench) checkMultipart(ctx context.Context, found func(finding)) (err error) {
	size := 4 * gib / b.shrink
	osdSize := size + 2*gib
	if err := b.needRoom(shape{osdSize: osdSize + size/copies}); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(b.dir, "upload"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close(), b.discard(file.Name())) }()
	if _, err := io.CopyN(file, rand.NewChaCha8([32]byte{}), size); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	var puts, uploads, hashes sample
	timed := func(rates *sample, what string, store func() error) error {
		if err := sleep(ctx, 2*time.Second/time.Duration(b.shrink)); err != nil {
			return err
		}
		start := time.Now()
		if err := store(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		rate := float64(size) / mib / time.Since(start).Seconds()
		*rates = append(*rates, rate)
		say(fmt.Sprintf("run %d, %s: %s MiB/s", len(*rates), what, whole(rate)))
		return nil
	}
	for range b.runs {
		hashes = append(hashes, md5Rate())
		err := b.withLab(ctx, shape{osdSize: osdSize, wire: "crc"}, func(l *lab) error {
			return timed(&puts, "shoal put", func() error {
				_, err := l.run(ctx, "put", pool+"/upload", file.Name())
				return err
			})
		})
		if err != nil {
			return err
		}
		err = b.withGateway(ctx, osdSize, func(_ *lab, g *gateway) error {
			return timed(&uploads, "multipart upload", func() error { return g.upload(ctx, file, size) })
		})
		if err != nil {
			return err
		}
	}
	found(judgeMultipart(size, uploads.median(), puts.median(), hashes.median()))
	return nil
}

func judgeMultipart(size int64, upload, put, hash float64) finding {
	return ratioOf(
		fmt.Sprintf("S3 multipart upload of %s, MiB/s, against the lower of `shoal put` (%s) and one core's MD5 (%s)", units.Format(size), whole(put), whole(hash)),
		upload, min(put, hash), 0.85)
}

// md5Rate is in MiB/s.
func md5Rate() float64 {
	const rounds = 256
	data, hash, start := make([]byte, mib), md5.New(), time.Now()
	for range rounds {
		hash.Write(data)
	}
	return rounds / time.Since(start).Seconds()
}

// upload sends the requests of "shoal bench multipart", with a file's data.
func (g *gateway) upload(ctx context.Context, file io.ReaderAt, size int64) error {
	const key = "upload"
	ctx, cancel := context.WithTimeout(ctx, toolLimit)
	defer cancel()
	core := minio.Core{Client: g.client}
	id, err := core.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	parts := make([]minio.CompletePart, (size+uploadPart-1)/uploadPart)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(partsInFlight)
	for i := range parts {
		group.Go(func() error {
			off := int64(i) * uploadPart
			data := io.NewSectionReader(file, off, min(uploadPart, size-off))
			part, err := core.PutObjectPart(sending, bucket, key, id, i+1, data, data.Size(), minio.PutObjectPartOptions{DisableContentSha256: true})
			parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: part.ETag}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if _, err := core.CompleteMultipartUpload(ctx, bucket, key, id, parts, minio.PutObjectOptions{}); err != nil {
		return err
	}
	info, err := core.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
	if err == nil && info.Size != size {
		err = fmt.Errorf("the object has %d bytes of %d", info.Size, size)
	}
	return err
}
