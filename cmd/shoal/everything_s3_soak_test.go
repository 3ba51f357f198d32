//go:build linux && soak

package main

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
)

// soakGateway is a gateway and those that take its place.
type soakGateway struct {
	current atomic.Pointer[gatewayLife]
	writing chan struct{} // Tells whoever is waiting that a write begins.
}

type gatewayLife struct {
	*gatewayProcess
	client   minio.Core
	doomed   atomic.Bool   // Set before it is killed.
	replaced chan struct{} // Closed once the next one serves.
}

func newSoakGateway(p *gatewayProcess, key accessKey) *soakGateway {
	g := &soakGateway{writing: make(chan struct{})}
	g.use(p, key)
	return g
}

func (g *soakGateway) use(p *gatewayProcess, key accessKey) {
	if old := g.current.Swap(&gatewayLife{gatewayProcess: p, client: p.as(key), replaced: make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// soakBucket is the keys under a prefix. It may read through another gateway than it writes.
type soakBucket struct {
	lab    *testLab
	prefix string
	reader minio.Core
	writer *soakGateway
}

func (b *soakBucket) get(name string) ([]byte, error) {
	data, err := b.lab.getS3(b.reader, b.prefix+name)
	if minio.ToErrorResponse(err).Code == "NoSuchKey" {
		err = fs.ErrNotExist
	}
	return data, err
}

func (b *soakBucket) list() (names []string, _ error) {
	for o := range b.reader.ListObjectsIter(b.lab.ctx, testBucket, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		if o.Err != nil {
			return nil, o.Err
		}
		names = append(names, strings.TrimPrefix(o.Key, b.prefix))
	}
	return names, nil
}

// write excuses a request that its gateway's death left without an answer.
func (b *soakBucket) write(request func(minio.Core) error) error {
	life := b.writer.current.Load()
	err := request(life.client)
	if err == nil || !life.doomed.Load() || minio.ToErrorResponse(err).StatusCode != 0 {
		return err
	}
	select {
	case <-life.replaced:
	case <-b.lab.ctx.Done():
	}
	if err := b.abortUploads(); err != nil {
		return err
	}
	return errUnanswered
}

// abortUploads does what a client owes after a failure, since parts are kept for a week.
func (b *soakBucket) abortUploads() error {
	open, err := b.reader.ListMultipartUploads(b.lab.ctx, testBucket, b.prefix, "", "", "", 1000)
	for _, u := range open.Uploads {
		// A completion that was on its way may have won.
		if e := b.reader.AbortMultipartUpload(b.lab.ctx, testBucket, u.Key, u.UploadID); minio.ToErrorResponse(e).Code != "NoSuchUpload" {
			err = errors.Join(err, e)
		}
	}
	return err
}

func (b *soakBucket) remove(name string) error {
	return b.write(func(c minio.Core) error {
		return c.RemoveObject(b.lab.ctx, testBucket, b.prefix+name, minio.RemoveObjectOptions{})
	})
}

func (b *soakBucket) store(data []byte, send func(minio.Core) error) ([]byte, error) {
	select {
	case b.writer.writing <- struct{}{}:
	default:
	}
	return data, b.write(send)
}

func (b *soakBucket) changes() []soakChange {
	return []soakChange{
		{"put", 39, func(l *soakLoad, name string) ([]byte, error) {
			data := l.fresh(3 << 19)
			return b.store(data, func(c minio.Core) error { return b.lab.putS3(c, b.prefix+name, data) })
		}},
		{"multipart", 1, func(l *soakLoad, name string) ([]byte, error) {
			data := slices.Concat(l.freshBytes(s3PartSize), l.fresh(1<<20))
			return b.store(data, func(c minio.Core) error { return b.lab.putS3InParts(c, b.prefix+name, data) })
		}},
	}
}
