//go:build linux

package main

import (
	"context"
	"crypto/md5"
	"fmt"
	"io"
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
func (b *bench) checkMultipart(ctx context.Context, found func(finding)) error {
	return b.withLargeFile(func(f largeFile) error {
		var puts, uploads, hashes sample
		for range b.runs {
			hashes = append(hashes, md5Rate())
			if err := f.timePut(ctx, &puts); err != nil {
				return err
			}
			err := b.withGateway(ctx, f.shape.osdSize, func(_ *lab, g *gateway) error {
				return f.timed(ctx, &uploads, "multipart upload", func() error { return g.upload(ctx, f.file, f.size) })
			})
			if err != nil {
				return err
			}
		}
		found(judgeMultipart(f.size, uploads.median(), puts.median(), hashes.median()))
		return nil
	})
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
