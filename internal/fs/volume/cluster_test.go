package volume

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/testcluster"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

const (
	objectSize = meta.ObjectSize
	treeObject = "tree"
	sharedPool = "files"
)

var namespaces atomic.Int32

var shared = testcluster.Shared{
	Options: []embedded.Option{embedded.OSDs(1), embedded.Wire(rados.WireCRC)},
	Prepare: func(ctx context.Context, c *embedded.Cluster) error {
		return errOf(c.Client().CreatePool(ctx, sharedPool, librados.PoolSize(1), librados.PoolPGs(4)))
	},
}

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// env is a test with a file system of its own.
type env struct {
	testing.TB
	ctx             context.Context
	cluster         *embedded.Cluster
	pool, namespace string
}

func newEnv(t testing.TB) *env {
	cluster, err := shared.Get()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*time.Minute)
	t.Cleanup(cancel)
	return &env{t, ctx, cluster, sharedPool, fmt.Sprint("test", namespaces.Add(1))}
}

func parallel(t *testing.T) *env {
	t.Parallel()
	return newEnv(t)
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) fails(err, target error) {
	e.Helper()
	if !errors.Is(err, target) {
		e.Fatalf("got error %v, want %v", err, target)
	}
}

func (e *env) eventually(what string, holds func() bool) {
	e.Helper()
	for !holds() {
		if sleep.For(e.ctx, 2*time.Millisecond) != nil {
			e.Fatal("gave up waiting for " + what)
		}
	}
}

func (e *env) same(got, want []byte) {
	e.Helper()
	if !bytes.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		e.Fatalf("got %d bytes, want %d; from byte %d on they are %.16q and %.16q", len(got), len(want), i, got[i:], want[i:])
	}
}

func (e *env) connect() *librados.Client {
	e.Helper()
	c, err := librados.Connect(e.ctx, e.cluster.ConfPath())
	e.ok(err)
	e.Cleanup(func() { e.ok(c.Close()) })
	return c
}

// hook runs before each op of a mount.
type hook func(ctx context.Context, object string, write bool) error

// mount is a volume with the calls that a kernel would make.
type mount struct {
	*env
	v       *Volume
	hook    atomic.Pointer[hook]
	ops     atomic.Int64
	unmount func() error
}

// manual is a mount that sends nothing unasked, not even a beat.
var manual = Options{manual: true, TTL: time.Hour}

func (e *env) mount(opts Options) *mount { return e.mountWith(e.connect(), opts) }

func (e *env) mountWith(c *librados.Client, opts Options) *mount {
	e.Helper()
	m := &mount{env: e}
	opts.TTL = cmp.Or(opts.TTL, time.Hour)
	opts.sending = func(ctx context.Context, object string, write bool) error {
		m.ops.Add(1)
		if h := m.hook.Load(); h != nil && *h != nil {
			return (*h)(ctx, object, write)
		}
		return nil
	}
	p, err := c.Pool(e.ctx, e.pool, librados.InNamespace(e.namespace))
	e.ok(err)
	m.v, err = Open(e.ctx, p, opts)
	e.ok(err)
	closed := false
	m.unmount = func() error {
		closed = true
		return m.v.Close(e.ctx)
	}
	e.Cleanup(func() {
		if m.before(nil); !closed {
			e.ok(m.unmount())
		}
	})
	return m
}

func (m *mount) before(h hook) { m.hook.Store(&h) }

// once runs something before the mount's next op of some kind.
func (m *mount) once(onTree, write bool, meanwhile func()) {
	var done atomic.Bool
	m.before(func(_ context.Context, object string, w bool) error {
		if (object == treeObject) == onTree && w == write && done.CompareAndSwap(false, true) {
			meanwhile()
		}
		return nil
	})
}

var errDead = errors.New("the mount has died")

func (m *mount) evict(other *mount) {
	m.Helper()
	m.ok(m.v.store.Evict(m.ctx, other.v.store.Self().ID))
}

func (m *mount) create(name string) *Handle {
	m.Helper()
	a, h, err := m.v.Create(m.ctx, meta.Root, name, meta.New{Mode: 0o644}, true, true)
	m.ok(err)
	m.v.Forget(a.Ino, 1)
	return h
}

func (m *mount) open(name string, writes bool) *Handle {
	m.Helper()
	a, err := m.v.Lookup(m.ctx, 0, meta.Root, name)
	m.ok(err)
	defer m.v.Forget(a.Ino, 1)
	h, err := m.v.OpenFile(m.ctx, 0, a.Ino, writes)
	m.ok(err)
	return h
}

func (m *mount) close(h *Handle) {
	m.Helper()
	m.ok(h.Flush(m.ctx))
	h.Release()
}

func (m *mount) mkdir(dir meta.Ino, name string) meta.Ino {
	m.Helper()
	a, err := m.v.Make(m.ctx, dir, name, meta.New{Mode: meta.TypeDir | 0o755})
	m.ok(err)
	m.v.Forget(a.Ino, 1)
	return a.Ino
}

func (m *mount) put(name string, data []byte) {
	m.Helper()
	h := m.create(name)
	m.write(h, data, 0)
	m.close(h)
}

func (m *mount) get(name string) []byte {
	m.Helper()
	h := m.open(name, false)
	defer h.Release()
	return m.read(h, 0, m.size(h)+1)
}

func (m *mount) write(h *Handle, data []byte, off int64) {
	m.Helper()
	m.ok(writeAll(m.ctx, h, data, off))
}

func writeAll(ctx context.Context, h *Handle, data []byte, off int64) error {
	for len(data) > 0 {
		n, err := h.Write(ctx, data, off, false)
		if err != nil {
			return err
		}
		data, off = data[n:], off+int64(n)
	}
	return nil
}

func (m *mount) read(h *Handle, off, n int64) []byte {
	m.Helper()
	b := bytes.Repeat([]byte{0xee}, int(n))
	got, err := h.Read(m.ctx, b, off)
	m.ok(err)
	return b[:got]
}

func (m *mount) size(h *Handle) int64 {
	m.Helper()
	a, err := m.v.GetAttr(m.ctx, h.node.ino)
	m.ok(err)
	return a.Size
}

func truncate(ctx context.Context, h *Handle, size int64) error {
	return errOf(h.v.SetAttr(ctx, h.node.ino, Change{Size: &size}))
}

// empty is an open with O_TRUNC, beside h.
func empty(ctx context.Context, h *Handle) error {
	const thread = 7
	again, err := h.v.OpenFile(ctx, thread, h.node.ino, true)
	if err != nil {
		return err
	}
	defer again.Release()
	return errOf(h.v.SetAttr(ctx, h.node.ino, Change{Size: new(int64), Thread: thread}))
}

// settle does what the background does for a file that has been closed.
func (m *mount) settle(h *Handle) {
	m.Helper()
	m.ok(h.file.do(m.ctx, false, h.file.settle))
}

// leftovers lists the objects and keys that an empty file system does not have.
func (m *mount) leftovers() (left []string) {
	m.Helper()
	p := m.v.store.Pool()
	for name, err := range p.List(m.ctx) {
		if m.ok(err); name != treeObject {
			left = append(left, name)
		}
	}
	const root = "\x00\x00\x00\x00\x00\x00\x00\x01"
	for e, err := range p.Omap(m.ctx, treeObject) {
		if m.ok(err); !strings.HasPrefix(e.Key, "m/") && !slices.Contains([]string{"format", "next", "i/" + root, "p/" + root}, e.Key) {
			left = append(left, e.Key)
		}
	}
	return left
}

// holdsNothing waits until the mount has let go of all memory.
func (m *mount) holdsNothing() {
	m.Helper()
	v := m.v
	m.eventually("the nodes to be forgotten", func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return len(v.nodes) == 1 && len(v.active) == 0
	})
	m.ok(v.writeMemory.Acquire(m.ctx, writeMemory))
	m.ok(v.readMemory.Acquire(m.ctx, readMemory))
	v.writeMemory.Release(writeMemory)
	v.readMemory.Release(readMemory)
}

func errOf[T any](_ T, err error) error { return err }

// noise has no zeros, so it never passes for a hole.
func noise(seed uint64, n int64) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b) // It cannot fail.
	for i := range b {
		b[i] |= 1
	}
	return b
}
