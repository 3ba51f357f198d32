package store

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/rados"
)

const (
	patience = 2 * time.Minute
	indexDir = "/osd/index"
)

var (
	testLabel = Label{Cluster: rados.UUID{1}, OSD: 7, Disk: rados.UUID{2}}
	wholePool = rados.PGID{Pool: 1}
)

// rig is a store on a device and a file system that can both lose power.
type rig struct {
	testing.TB
	*Store
	dev    *crashdev.Device
	files  *vfs.MemFS
	wrap   func(vfs.FS) vfs.FS
	memory int64
	acked  *atomic.Uint64 // The latest ticket that OnDurable told of.
	failed chan error
}

func formatRig(t testing.TB, size int64) *rig {
	r := &rig{TB: t, dev: crashdev.New(size), files: vfs.NewCrashableMem(), memory: 64 << 20}
	l := testLabel
	l.Size = size
	must(t, r.files.MkdirAll(indexDir, 0o700))
	must(t, syncDir(r.files, "/"))
	must(t, format(r.files, indexDir, r.dev, l, func() error { return nil }))
	t.Cleanup(r.kill)
	return r
}

func newRig(t testing.TB, size int64) *rig {
	r := formatRig(t, size)
	r.boot()
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) tryBoot() (err error) {
	acked, failed := &atomic.Uint64{}, make(chan error, 1)
	var files vfs.FS = r.files
	if r.wrap != nil {
		files = r.wrap(files)
	}
	r.acked, r.failed = acked, failed
	r.Store, err = open(Options{
		IndexDir: indexDir, Device: "test", Cluster: testLabel.Cluster, OSD: testLabel.OSD, Memory: r.memory,
		OnDurable: func(t object.Ticket) { acked.Store(uint64(t)) }, OnFail: func(err error) { failed <- err },
	}, files, r.dev)
	return err
}

// boot opens the store and audits it.
func (r *rig) boot() {
	r.Helper()
	must(r, r.tryBoot())
	must(r, r.Check())
}

// kill stops the store without a last commit or checkpoint.
func (r *rig) kill() {
	if r.Store != nil {
		_ = r.shutDown(ErrClosed) // The device or the index may have been broken on purpose.
		r.Store = nil
	}
}

// powerOff goes on with next as the device, and with only the synced files. The
// device must have stopped first, or the index could be ahead of it.
func (r *rig) powerOff(next *crashdev.Device) {
	files := r.files.CrashClone(vfs.CrashCloneCfg{})
	r.kill()
	r.dev, r.files = next, files
}

func loseAll(crashdev.Block) uint8 { return 0 }

// crash loses all that was not flushed, and boots again.
func (r *rig) crash() {
	r.Helper()
	r.powerOff(r.dev.CrashKeeping(loseAll))
	r.boot()
}

func (r *rig) inJournal(b crashdev.Block) bool { return b.Off < int64(r.sb.area().Start)*blockSize }

// stallFlushes makes each flush wait, once it has sent on entered, for an error to return.
func (r *rig) stallFlushes() (entered chan struct{}, verdict chan error) {
	entered, verdict = make(chan struct{}, 64), make(chan error)
	halted := r.halted
	r.dev.SetHook(func(op crashdev.Op) error {
		if op != crashdev.Flush {
			return nil
		}
		entered <- struct{}{}
		select {
		case err := <-verdict:
			return err
		case <-halted:
			return crashdev.ErrPowerLost
		}
	})
	return entered, verdict
}

func receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("timed out")
	}
	return v
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func settle(t testing.TB, s *Store) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, s.awaitDurable(ctx, s.flushSoon()))
}

// shorter picks a test's size: the small one under -short, as with the race detector.
func shorter(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func key(name string) object.Key { return object.NewKey("", name) }

func noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)}).Read(b) // It cannot fail.
	return b
}

func writeAt(off int64, data []byte) object.Effect {
	return object.Effect{Kind: object.Write, Off: off, Len: int64(len(data))}
}

// nextEntry follows d's log, and the applied version of the object.
func nextEntry(d object.Disk, name string, data []byte, effects ...object.Effect) *object.Entry {
	return &object.Entry{
		Pos: object.Pos{Ballot: 1, Seq: d.State().Last.Seq + 1}, Key: key(name), Prev: d.Stat(key(name)).Version,
		Effects: effects, Data: buf.Buf{B: data},
	}
}

func mustAppend(t testing.TB, d object.Disk, e *object.Entry) object.Ticket {
	t.Helper()
	ticket, err := d.Append(e, false)
	must(t, err)
	return ticket
}

// change logs and applies one entry in wholePool.
func change(t testing.TB, s *Store, name string, data []byte, effects ...object.Effect) {
	t.Helper()
	d := s.PG(wholePool)
	e := nextEntry(d, name, data, effects...)
	mustAppend(t, d, e)
	settle(t, s)
	d.Apply(e.Seq)
}

func put(t testing.TB, s *Store, name string, data []byte) {
	t.Helper()
	change(t, s, name, data, object.Effect{Kind: object.Truncate}, writeAt(0, data))
}

func wholeCopy(name string, data []byte) *object.Copy {
	return &object.Copy{
		Key: key(name), Mode: object.CopyWhole, Effects: []object.Effect{writeAt(0, data)},
		Data: buf.Buf{B: data}, Info: object.Info{Version: 1, Size: int64(len(data))},
	}
}

func fill(data object.Data, n int64) ([]byte, error) {
	dst, done := buf.Get(int(n)), make(chan error, 1)
	defer dst.Release()
	for i := range dst.B {
		dst.B[i] = 0xaa
	}
	data.Fill(dst, func(err error) { done <- err })
	err := <-done
	return bytes.Clone(dst.B), err
}

func get(d object.Disk, name string) ([]byte, error) {
	size := d.Stat(key(name)).Size
	return fill(d.Read(key(name), object.Range{Len: size}), size)
}

func expect(t testing.TB, s *Store, name string, want []byte) {
	t.Helper()
	got, err := get(s.PG(wholePool), name)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that are not the %d written", name, len(got), len(want))
	}
}

func usedBytes(s *Store) int64 {
	_, used := s.Space()
	return used
}
