package rbd

import (
	"bytes"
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

	"github.com/shoal-storage/shoal/internal/testcluster"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

const testOSDSize = 256 << 20

// shared serves the tests that leave its daemons alone.
var shared testcluster.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused checks an error's kind, and words in its message.
func refused(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

func second[T any](_ T, err error) error { return err }

var poolCount atomic.Int32

// ground is where newPool makes pools, and their kind. A test that is not parallel may change it while it runs.
var ground = struct {
	cluster func() (*embedded.Cluster, error)
	pool    []librados.CreatePoolOption
}{cluster: shared.Get}

func newPool(t testing.TB) *librados.Pool {
	t.Helper()
	cluster, err := ground.cluster()
	must(t, err)
	p := poolOn(t, cluster)
	t.Cleanup(func() {
		if err := cluster.Client().RemovePool(context.WithoutCancel(t.Context()), p.Name()); !errors.Is(err, librados.ErrNoPool) {
			must(t, err)
		}
	})
	return p
}

func poolOn(t testing.TB, cluster *embedded.Cluster) *librados.Pool {
	t.Helper()
	opts := append([]librados.CreatePoolOption{librados.PoolPGs(8)}, ground.pool...)
	p, err := cluster.Client().CreatePool(t.Context(), fmt.Sprint("pool", poolCount.Add(1)), opts...)
	must(t, err)
	return p
}

func ownCluster(t testing.TB, opts ...embedded.Option) *embedded.Cluster {
	t.Helper()
	cluster, err := embedded.Start(t.Context(), t.TempDir(), append(opts, embedded.OSDSize(testOSDSize))...)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	return cluster
}

// elsewhere returns a pool of the shared cluster through a client of its own.
func elsewhere(t testing.TB, p *librados.Pool) *librados.Pool {
	t.Helper()
	cluster, err := ground.cluster()
	must(t, err)
	return reconnect(t, cluster, p)
}

func reconnect(t testing.TB, cluster *embedded.Cluster, p *librados.Pool) *librados.Pool {
	t.Helper()
	c, err := librados.Connect(t.Context(), cluster.ConfPath())
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	p, err = c.Pool(t.Context(), p.Name(), librados.InNamespace(p.Namespace()))
	must(t, err)
	return p
}

func create(t testing.TB, p *librados.Pool, name string, size int64) {
	t.Helper()
	must(t, Create(t.Context(), p, name, size))
}

func open(t testing.TB, p *librados.Pool, name string, opts ...Option) *Image {
	t.Helper()
	img, err := Open(t.Context(), p, name, opts...)
	must(t, err)
	t.Cleanup(func() { img.Close() })
	return img
}

func stat(t testing.TB, p *librados.Pool, name string) Info {
	t.Helper()
	info, err := Stat(t.Context(), p, name)
	must(t, err)
	return info
}

func traced(f tracer) Option { return func(o *options) { o.trace = f } }

// impatient takes over from an owner that the test knows to be dead or frozen.
func impatient(o *options) { o.patience = 20 * time.Millisecond }

func noise(seed uint64, n int64) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

func put(t testing.TB, img *Image, off int64, data []byte) {
	t.Helper()
	must(t, img.Write(t.Context(), data, off))
}

// holds checks the bytes at an offset.
func holds(t testing.TB, img *Image, off int64, want []byte) {
	t.Helper()
	got := bytes.Repeat([]byte{0xee}, len(want))
	must(t, img.Read(t.Context(), got, off))
	sameBytes(t, img.Name(), got, want)
}

func sameBytes(t testing.TB, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("%s: %d bytes differ from the %d expected, first at %d", what, len(got), len(want), at)
	}
}

// contents reads a whole image or snapshot.
func contents(t testing.TB, p *librados.Pool, name, snap string) []byte {
	t.Helper()
	img, err := Open(t.Context(), p, name, ReadOnly(), AtSnapshot(snap))
	must(t, err)
	defer img.Close()
	b := make([]byte, img.Size())
	for e, err := range img.Extents(t.Context(), 0, img.Size()) {
		must(t, err)
		must(t, img.Read(t.Context(), b[e.Offset:][:e.Length], e.Offset))
	}
	return b
}

func listed(t testing.TB, p *librados.Pool, want []string, opts ...Option) {
	t.Helper()
	got, err := List(t.Context(), p, opts...)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("the images are %q, want %q", got, want)
	}
}

// stored lists the objects of a pool's images, but for the directory.
func stored(t testing.TB, p *librados.Pool) (names []string) {
	t.Helper()
	s, err := newStore(p, nil)
	must(t, err)
	for name, err := range s.pool.List(t.Context()) {
		if must(t, err); name != directory {
			names = append(names, name)
		}
	}
	return names
}

// setSize counts the snapshots that the monitors have for an image.
func setSize(t testing.TB, p *librados.Pool, id string) int {
	t.Helper()
	s, err := newStore(p, nil)
	must(t, err)
	s, err = s.with(librados.InSnapshotSet(id))
	must(t, err)
	all, err := s.pool.Snapshots(t.Context())
	must(t, err)
	return len(all)
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("still waiting until " + what)
		}
	}
}

func ended(t testing.TB, img *Image, why error) {
	t.Helper()
	eventually(t, "the image ends", func() bool { return img.Err() != nil })
	<-img.Done()
	refused(t, img.Err(), why)
}
