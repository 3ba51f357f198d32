package librados_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/testcluster"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

const osdSize = 256 << 20

// shared is the cluster of the tests and examples that leave its daemons alone.
var shared testcluster.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// env is a test with a client and a pool of its own.
type env struct {
	*testing.T
	ctx     context.Context
	cluster *embedded.Cluster
	client  *librados.Client
	pool    *librados.Pool
}

var pools atomic.Int32

// ground is where newEnv makes pools, and their kind. A test that is not parallel may change it while it runs.
var ground = struct {
	cluster func() (*embedded.Cluster, error)
	pool    []librados.CreatePoolOption
}{cluster: shared.Get}

func newEnv(t *testing.T, opts ...librados.ConnectOption) *env {
	cluster, err := ground.cluster()
	if err != nil {
		t.Fatal(err)
	}
	e := envOn(t, cluster, opts...)
	t.Cleanup(func() {
		if err := cluster.Client().RemovePool(e.ctx, e.pool.Name()); !errors.Is(err, librados.ErrNoPool) {
			e.ok(err)
		}
	})
	return e
}

func ownCluster(t *testing.T, opts ...embedded.Option) *embedded.Cluster {
	cluster, err := embedded.Start(t.Context(), t.TempDir(), append(opts, embedded.OSDSize(osdSize))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

func envOn(t *testing.T, cluster *embedded.Cluster, opts ...librados.ConnectOption) *env {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	e := &env{T: t, ctx: ctx, cluster: cluster}
	e.client = e.connect(opts...)
	var err error
	e.pool, err = e.client.CreatePool(ctx, fmt.Sprint("pool", pools.Add(1)), poolOptions(8)...)
	e.ok(err)
	return e
}

func poolOptions(pgs int) []librados.CreatePoolOption {
	return append([]librados.CreatePoolOption{librados.PoolPGs(pgs)}, ground.pool...)
}

func (e *env) connect(opts ...librados.ConnectOption) *librados.Client {
	e.Helper()
	c, err := librados.Connect(e.ctx, e.cluster.ConfPath(), opts...)
	e.ok(err)
	e.Cleanup(func() { e.ok(c.Close()) })
	return c
}

// other returns the same pool through a new client.
func (e *env) other(opts ...librados.ConnectOption) *env {
	e.Helper()
	o := *e
	o.client = e.connect(opts...)
	var err error
	o.pool, err = o.client.Pool(e.ctx, e.pool.Name())
	e.ok(err)
	return &o
}

func (e *env) with(opts ...librados.PoolOption) *env {
	e.Helper()
	o := *e
	var err error
	o.pool, err = e.pool.With(opts...)
	e.ok(err)
	return &o
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// fails demands a definite error that matches target and mentions the words.
func (e *env) fails(err, target error, words ...string) {
	e.Helper()
	if !errors.Is(err, target) || errors.Is(err, librados.ErrOutcomeUnknown) {
		e.Fatalf("got error %v, want a definite %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			e.Fatalf("error %q does not mention %q", err, word)
		}
	}
}

func (e *env) put(name, data string) {
	e.Helper()
	e.ok(e.pool.Put(e.ctx, name, []byte(data)))
}

func (e *env) stream(name string, data []byte, opts ...librados.WriteOption) {
	e.Helper()
	n, err := e.pool.PutFrom(e.ctx, name, bytes.NewReader(data), opts...)
	if err != nil || n != int64(len(data)) {
		e.Fatalf("PutFrom of %d bytes = %d, %v", len(data), n, err)
	}
}

func (e *env) holds(name string, want []byte) {
	e.Helper()
	got, err := e.pool.Get(e.ctx, name)
	e.ok(err)
	e.same(got, want)
}

func (e *env) same(got, want []byte) {
	e.Helper()
	if !bytes.Equal(got, want) {
		e.Fatalf("got %d bytes %.40q, want %d bytes %.40q", len(got), got, len(want), want)
	}
}

func (e *env) stat(name string) librados.Info {
	e.Helper()
	info, err := e.pool.Stat(e.ctx, name)
	e.ok(err)
	return info
}

func (e *env) eventually(what string, holds func() bool) {
	e.Helper()
	for !holds() {
		if e.ctx.Err() != nil {
			e.Fatal("gave up waiting for " + what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func all[T any](e *env, seq iter.Seq2[T, error]) (items []T) {
	e.Helper()
	for item, err := range seq {
		e.ok(err)
		items = append(items, item)
	}
	return items
}

func shorter(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// errOf drops the result of a call.
func errOf[T any](_ T, err error) error { return err }

func noise(seed uint64) *rand.ChaCha8 { return rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}) }

func random(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = noise(seed).Read(b) // It cannot fail.
	return b
}
