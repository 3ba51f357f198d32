package catalog

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/testcluster"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

var shared testcluster.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// env is a test with a pool of its own, and in it a passive Catalog and a bucket.
type env struct {
	*testing.T
	ctx     context.Context
	cluster *embedded.Cluster
	pool    *librados.Pool
	c       *Catalog
	b       Bucket
	opened  []*Catalog
}

const bucketName = "photos"

var pools atomic.Int32

func newEnv(t *testing.T, opts ...librados.CreatePoolOption) *env {
	cluster, err := shared.Get()
	if err != nil {
		t.Fatal(err)
	}
	return envOn(t, cluster, opts...)
}

func envOn(t *testing.T, cluster *embedded.Cluster, opts ...librados.CreatePoolOption) *env {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	e := &env{T: t, ctx: ctx, cluster: cluster}
	name := fmt.Sprint("pool", pools.Add(1))
	e.pool = ok(cluster.Client().CreatePool(ctx, name, append(opts, librados.PoolPGs(4))...))(t)
	t.Cleanup(func() { e.must(cluster.Client().RemovePool(ctx, name)) })
	e.c = e.open(Options{Passive: true}, nil)
	e.must(e.c.CreateBucket(ctx, bucketName, Access{Owner: "alice"}))
	e.b = e.c.Bucket(bucketName, nil)
	return e
}

func (e *env) open(opts Options, trace tracer) *Catalog {
	c := ok(open(e.pool, opts, trace))(e.T)
	e.Cleanup(c.Close)
	e.opened = append(e.opened, c)
	return c
}

func ok[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) fails(err, want error) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("got %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (e *env) eventually(what string, holds func() bool) {
	e.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatalf("still not so: %s", what)
		}
	}
}

type testBody struct {
	io.Reader
	data   []byte
	refuse error
}

func bodyOf(data []byte) *testBody { return &testBody{Reader: bytes.NewReader(data), data: data} }

func (b *testBody) Size() int64 { return int64(len(b.data)) }

func (b *testBody) Finish() (Digest, error) { return Digest{MD5: md5.Sum(b.data)}, b.refuse }

func random(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

func (e *env) put(key string, data []byte) Summary {
	e.Helper()
	return ok(e.b.Put(e.ctx, key, bodyOf(data), Attrs{}, nil))(e.T)
}

func putPart(ctx context.Context, b Bucket, u Upload, number int, data []byte) (PartRef, error) {
	p, err := b.PutPart(ctx, u.Key, u.ID, number, func(Upload) (Body, error) { return bodyOf(data), nil })
	return PartRef{number, p.ETag}, err
}

// upload starts an upload, and numbers its parts from 1.
func (e *env) upload(key string, parts ...[]byte) (u Upload, refs []PartRef) {
	e.Helper()
	u = ok(e.b.CreateUpload(e.ctx, Upload{Key: key}))(e.T)
	for i, data := range parts {
		refs = append(refs, ok(putPart(e.ctx, e.b, u, i+1, data))(e.T))
	}
	return u, refs
}

func (e *env) read(o *Object, off, n int64) []byte {
	e.Helper()
	r := ok(o.Open(e.ctx, off, n))(e.T)
	defer r.Close()
	var b bytes.Buffer
	ok(r.WriteTo(&b))(e.T)
	return b.Bytes()
}

// get returns nil for an absent object.
func (e *env) get(key string) []byte {
	e.Helper()
	o, err := e.b.Get(e.ctx, key)
	if errors.Is(err, ErrNoObject) {
		return nil
	}
	e.must(err)
	return append([]byte{}, e.read(o, 0, o.Size)...)
}

func (e *env) holds(key string, want []byte) {
	e.Helper()
	if got := e.get(key); !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		e.Fatalf("%q has %d bytes that are not the %d expected", key, len(got), len(want))
	}
}

// stored lists the pool's objects whose names start with prefix.
func (e *env) stored(prefix string) (names []string) {
	e.Helper()
	raw := ok(e.pool.With(librados.InNamespace(namespaces.Buckets)))(e.T)
	for name, err := range raw.List(e.ctx, librados.Prefix(prefix)) {
		e.must(err)
		names = append(names, name)
	}
	return names
}

// records counts the omap keys of all shards, by range.
func (e *env) records() map[string]int {
	e.Helper()
	counts := map[string]int{}
	for _, name := range e.stored("index.") {
		for entry, err := range e.c.cluster.scan(e.ctx, name, "", "\xff") {
			e.must(err)
			counts[entry.Key[:2]]++
		}
	}
	return counts
}

// emptyAll deletes everything as a user would, and checks that a sweep then leaves nothing.
func (e *env) emptyAll() {
	e.Helper()
	for info, err := range e.c.Buckets(e.ctx, "", "") {
		e.must(err)
		b := e.c.Bucket(info.Name, nil)
		for _, o := range ok(b.List(e.ctx, ListQuery{Limit: MaxListPage}))(e.T).Objects {
			e.must(b.Delete(e.ctx, o.Key, nil))
		}
		e.must(b.Remove(e.ctx))
	}
	for _, c := range e.opened {
		c.retireWriter()
	}
	e.eventually("only the directory is left", func() bool {
		ok(e.c.Collect(e.ctx, true))(e.T)
		for _, err := range e.c.cluster.scan(e.ctx, directory, writerKeys, past(writerKeys)) {
			e.must(err)
			return false
		}
		return strings.Join(e.stored(""), " ") == directory
	})
	for entry, err := range e.c.cluster.scan(e.ctx, directory, "", "\xff") {
		e.must(err)
		e.Fatalf("the directory still has %q", entry.Key)
	}
}
