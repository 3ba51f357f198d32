//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
)

// s3Writer writes one version of its key after another, each in the next of three ways.
type s3Writer struct {
	key   string
	first int // Which way it starts with.
	acked int // The last version that is known to be stored, or 0.
}

const s3PartSize = 5 << 20

func (w *s3Writer) version(n int) []byte {
	return content(fmt.Sprint(w.key, n), n+[]int{100, 1_300_000, s3PartSize}[(w.first+n)%3])
}

func (w *s3Writer) write(l *testLab, c minio.Core) error {
	data := w.version(w.acked + 1)
	if len(data) < s3PartSize {
		return l.putS3(c, w.key, data)
	}
	return l.putS3InParts(c, w.key, data)
}

// putS3InParts takes more than s3PartSize bytes.
func (l *testLab) putS3InParts(c minio.Core, key string, data []byte) error {
	id, err := c.NewMultipartUpload(l.ctx, testBucket, key, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	var parts []minio.CompletePart
	for i, b := range [][]byte{data[:s3PartSize], data[s3PartSize:]} {
		part, err := c.PutObjectPart(l.ctx, testBucket, key, id, i+1, bytes.NewReader(b), int64(len(b)), minio.PutObjectPartOptions{})
		if err != nil {
			return err
		}
		parts = append(parts, minio.CompletePart{PartNumber: i + 1, ETag: part.ETag})
	}
	_, err = c.CompleteMultipartUpload(l.ctx, testBucket, key, id, parts, minio.PutObjectOptions{})
	return err
}

// settle checks that the key holds the last version that was acknowledged, or else the one after it.
func (w *s3Writer) settle(l *testLab, c minio.Core) {
	l.t.Helper()
	got, err := l.getS3(c, w.key)
	switch {
	case w.acked == 0 && err != nil:
		wantS3Error(l.t, err, "NoSuchKey")
	case err == nil && bytes.Equal(got, w.version(w.acked+1)):
		w.acked++
	case err != nil || !bytes.Equal(got, w.version(w.acked)):
		l.t.Fatalf("%s: version %d was acknowledged, and a get gives %d other bytes and %v", w.key, w.acked, len(got), err)
	}
}

func TestHeavyS3ThroughKills(t *testing.T) {
	variation(t)
	t.Parallel()
	s3ThroughKills(t, 1)
}

// s3ThroughKills kills an OSD and then a gateway in each round, while clients write.
func s3ThroughKills(t *testing.T, rounds int) {
	l := startLab(t, "--mons", "1")
	_, pool := l.connect("p")
	key := l.accessKey("create", "ann")
	survivor := l.startGateway("--grace", "100ms")
	reader := survivor.as(key)
	must(t, reader.MakeBucket(l.ctx, testBucket, minio.MakeBucketOptions{}))
	old := content("old", 2<<20)
	must(t, l.putS3(reader, "held", old))
	writers := make([]s3Writer, 4)
	for i := range writers {
		writers[i] = s3Writer{key: fmt.Sprint("k", i), first: i}
	}

	for round := range rounds {
		victim := l.startGateway("--grace", "100ms")
		client := victim.as(key)
		finish := l.holdPut(client, "held", content("new", 3<<20)) // So that the kill leaves garbage for sure.
		var (
			wg     sync.WaitGroup
			acks   atomic.Int64
			killed atomic.Bool
		)
		failed, fail := context.WithCancel(l.ctx)
		kill := func() {
			killed.Store(true)
			_ = victim.cmd.Process.Kill() // It may be dead already.
			wg.Wait()
			fail()
		}
		t.Cleanup(kill)
		for i := range writers {
			wg.Go(func() {
				for w := &writers[i]; ; w.acked++ {
					if err := w.write(l, client); err != nil {
						if !killed.Load() { // The loss of one OSD is no reason.
							t.Errorf("%s: version %d: %v", w.key, w.acked+1, err)
							fail()
						}
						return
					}
					acks.Add(1)
				}
			})
		}
		progress := func() {
			goal := acks.Load() + 8 + rand.Int64N(8)
			eventually(t, "more writes", func() bool { return acks.Load() >= goal || failed.Err() != nil })
		}
		osd := osds[round%len(osds)]
		progress()
		l.signal(syscall.SIGKILL, osd)
		progress()
		kill()
		if finish() == nil {
			t.Fatal("a put succeeded after its gateway was killed")
		}
		l.run("lab", "start", l.dir, osd)

		l.holdsS3(reader, "held", old)
		l.run("s3", "gc", "p", "--skip-grace", "--upload-expiry", "1ms") // No write of the victim lands after it.
		l.run("wait")
		l.holdsS3(reader, "held", old)
		sizes := l.listS3(reader)
		for i := range writers {
			w := &writers[i]
			if w.settle(l, reader); w.acked > 0 && sizes[w.key] != int64(len(w.version(w.acked))) {
				t.Errorf("%s is at version %d, and the list is %v", w.key, w.acked, sizes)
			}
		}
	}

	for name := range l.listS3(reader) {
		must(t, reader.RemoveObject(l.ctx, testBucket, name, minio.RemoveObjectOptions{}))
	}
	survivor.stop()
	l.prints(`"uploads": *0`, "s3", "gc", "p", "--skip-grace", "--json")
	if left := l.bucketObjects(pool, "data."); len(left) > 0 {
		t.Errorf("data is left: %v", left)
	}
}
