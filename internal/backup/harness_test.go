package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/shoal-storage/shoal/internal/s3"
	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3client"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rbd"
)

const testPieceSize = 32 << 10

// ground is a cluster and a gateway that all tests share.
var ground struct {
	once    sync.Once
	dir     string
	cluster *embedded.Cluster
	pool    *librados.Pool
	catalog *catalog.Catalog
	worlds  atomic.Int32
}

func TestMain(m *testing.M) {
	status := m.Run()
	if ground.catalog != nil {
		ground.catalog.Close()
		if err := errors.Join(ground.cluster.Close(), os.RemoveAll(ground.dir)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

func startGround(t *testing.T) {
	var err error
	ctx := context.WithoutCancel(t.Context())
	ground.dir, err = os.MkdirTemp("", "backup") //nolint:usetesting // It outlives the test.
	must(t, err)
	ground.cluster, err = embedded.Start(ctx, ground.dir, embedded.OSDSize(256<<20))
	must(t, err)
	ground.pool, err = ground.cluster.Client().CreatePool(ctx, "p", librados.PoolPGs(8))
	must(t, err)
	ground.catalog, err = catalog.Open(ground.pool, catalog.Options{})
	must(t, err)
}

type anyKey struct{}

func (anyKey) Lookup(_ context.Context, id string) (librados.AccessKey, error) {
	return librados.AccessKey{ID: id, Secret: "secret"}, nil
}

// world is a namespace for images, and a bucket.
type world struct {
	t     *testing.T
	ctx   context.Context
	pool  *librados.Pool
	store *Store
	hook  atomic.Pointer[hook]
	notes []string
}

// A hook serves a request in the gateway's place, and may pass it on.
type hook func(w http.ResponseWriter, r *http.Request, gateway http.Handler)

func newWorld(t *testing.T) *world {
	t.Parallel()
	ground.once.Do(func() { startGround(t) })
	name := fmt.Sprint("world", ground.worlds.Add(1))
	pool, err := ground.pool.With(librados.InNamespace(name))
	must(t, err)
	w := &world{t: t, ctx: t.Context(), pool: pool}
	w.store = w.connect(s3client.Location{Bucket: name, Prefix: "a b+%/ü/"})
	must(t, w.store.client.MakeBucket(w.ctx, name, minio.MakeBucketOptions{}))
	return w
}

// connect reaches a folder through an endpoint of its own.
func (w *world) connect(at s3client.Location) *Store {
	gateway := s3.New(s3.Config{Catalog: ground.catalog, Keys: anyKey{}})
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if h := w.hook.Load(); h != nil {
			(*h)(out, r, gateway)
		} else {
			gateway.ServeHTTP(out, r)
		}
	}))
	w.t.Cleanup(server.Close)
	client, err := minio.New(server.Listener.Addr().String(), &minio.Options{
		Creds: credentials.NewStaticV4("tester", "secret", ""), Region: s3.DefaultRegion, Transport: server.Client().Transport, MaxRetries: 1,
	})
	must(w.t, err)
	s := NewStore(client, at, func() {})
	s.pieceSize = testPieceSize
	return s
}

func (w *world) intercept(h hook) { w.hook.Store(&h) }

// before runs f once, ahead of the first request with a method and a part of the path.
func (w *world) before(method, part string, f func()) {
	var done atomic.Bool
	w.intercept(func(out http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if r.Method == method && strings.Contains(r.URL.Path, part) && !done.Swap(true) {
			f()
		}
		gateway.ServeHTTP(out, r)
	})
	w.t.Cleanup(func() {
		if !done.Load() {
			w.t.Errorf("there was no %s of %s", method, part)
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// check is must for other goroutines.
func (w *world) check(err error) {
	if w.t.Helper(); err != nil {
		w.t.Error(err)
	}
}

func (w *world) refused(err error, words ...string) {
	w.t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			w.t.Fatalf("got error %v, want one that says %q", err, word)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func noise(rng *rand.Rand, n int64) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func (w *world) write(image string, off int64, data []byte) {
	w.t.Helper()
	img, err := rbd.Open(w.ctx, w.pool, image)
	must(w.t, err)
	must(w.t, errors.Join(img.Write(w.ctx, data, off), img.Close()))
}

// scribble changes enough of an image for three pieces, and returns all of it.
func (w *world) scribble(image string, seed uint64) []byte {
	w.t.Helper()
	w.write(image, int64(seed%16)*10_000, noise(rand.New(rand.NewPCG(seed, 0)), 2*testPieceSize+1000))
	return w.contents(image)
}

func (w *world) create(image string, seed uint64) []byte {
	w.t.Helper()
	must(w.t, rbd.Create(w.ctx, w.pool, image, 256<<10))
	return w.scribble(image, seed)
}

func (w *world) contents(image string) []byte {
	w.t.Helper()
	var out bytes.Buffer
	must(w.t, rbd.Export(w.ctx, w.pool, image, &out))
	return out.Bytes()
}

func (w *world) request(spec string) Request {
	image, snap, _ := strings.Cut(spec, "@")
	return Request{Pool: w.pool, Image: image, Snapshot: snap, Notef: func(format string, args ...any) {
		w.notes = append(w.notes, fmt.Sprintf(format, args...))
	}}
}

// backUp checks that the backup is on top of base, or full for nil.
func (w *world) backUp(spec string, base *Manifest) *Manifest {
	w.t.Helper()
	made, err := w.store.Backup(w.ctx, w.request(spec))
	must(w.t, err)
	want := ""
	if base != nil {
		want = base.ID
	}
	if made.Base() != want || (made.WhyFull != "") != (base == nil) || made.Existed {
		w.t.Fatalf("%s: got %+v on top of %q, want a new backup on top of %q", spec, made, made.Base(), want)
	}
	return made.Manifest
}

func (w *world) restore(f Filter) error {
	m, err := w.store.Latest(w.ctx, f)
	if err != nil {
		return err
	}
	return w.store.Restore(w.ctx, m, w.pool, "restored", func(_, _ int64) {})
}

func (w *world) restores(f Filter, want []byte) {
	w.t.Helper()
	must(w.t, w.restore(f))
	if got := w.contents("restored"); !bytes.Equal(got, want) {
		w.t.Fatalf("%+v gives %d bytes that are not the %d expected", f, len(got), len(want))
	}
	must(w.t, rbd.Remove(w.ctx, w.pool, "restored"))
}

func (w *world) backups() []Record {
	w.t.Helper()
	all, err := w.store.List(w.ctx, Filter{})
	must(w.t, err)
	return all
}

// damaged verifies all backups, and gives what is wrong with each that is not whole.
func (w *world) damaged() map[string]error {
	w.t.Helper()
	all, found := w.backups(), make(map[string]error)
	must(w.t, w.store.Verify(w.ctx, all, func(_, _ int64) {}))
	for _, r := range all {
		if r.Damage != nil {
			found[r.ID] = r.Damage
		}
	}
	return found
}

func (w *world) remove(m *Manifest) error {
	_, _, err := w.store.Remove(w.ctx, Record{ID: m.ID, ImageID: m.Image.ID, Manifest: m})
	return err
}

func (w *world) keys(folder string) (keys []string) {
	w.t.Helper()
	for o, err := range w.store.list(w.ctx, folder) {
		must(w.t, err)
		keys = append(keys, o.key)
	}
	return keys
}

func (w *world) get(key string) []byte {
	w.t.Helper()
	data, err := w.store.get(w.ctx, key, maxManifest, nil)
	must(w.t, err)
	return data
}

func (w *world) put(key string, data []byte) {
	w.t.Helper()
	must(w.t, w.store.put(w.ctx, key, data, sumOf(data), ""))
}

// tidy checks that every backup is whole, and that the store has nothing else.
func (w *world) tidy() {
	w.t.Helper()
	if damaged := w.damaged(); len(damaged) > 0 {
		w.t.Fatalf("damaged: %v", damaged)
	}
	var wanted []string
	for _, r := range w.backups() {
		wanted = append(wanted, r.ref().key(manifests))
		for _, l := range r.links() {
			wanted = append(wanted, ref{r.ImageID, l.ID}.folder())
		}
	}
	for _, key := range w.keys("") {
		if !slices.ContainsFunc(wanted, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			w.t.Fatalf("%s is left over", key)
		}
	}
}

func (w *world) hasSnapshots(image string, want ...string) {
	w.t.Helper()
	info, err := rbd.Stat(w.ctx, w.pool, image)
	must(w.t, err)
	var got []string
	for _, s := range info.Snapshots {
		got = append(got, s.Name)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("%s has the snapshots %q, want %q", image, got, want)
	}
}

func deny(out http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	out.WriteHeader(http.StatusForbidden)
}
