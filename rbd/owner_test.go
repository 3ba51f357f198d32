package rbd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// counter writes ever higher numbers to the start of each of two objects, in one
// write, until that fails.
type counter struct {
	acknowledged atomic.Uint64
	stopped      chan error
}

func count(t *testing.T, img *Image) *counter {
	c := &counter{stopped: make(chan error, 1)}
	go func() {
		for n := uint64(1); ; n++ {
			b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n), n)
			if _, err := img.WriteAt(b, ObjectSize-8); err != nil {
				c.stopped <- err
				return
			}
			c.acknowledged.Store(n)
		}
	}()
	c.advances(t)
	return c
}

func (c *counter) advances(t *testing.T) {
	t.Helper()
	from := c.acknowledged.Load()
	eventually(t, "writes go on", func() bool { return c.acknowledged.Load() > from+1 })
}

func counted(t *testing.T, img *Image) uint64 {
	t.Helper()
	var b [16]byte
	must(t, img.Read(t.Context(), b[:], ObjectSize-8))
	sameBytes(t, "the halves of one write", b[:8], b[8:])
	return binary.BigEndian.Uint64(b[:])
}

func TestOneWriterAndHandOver(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	other := elsewhere(t, p)
	create(t, p, "disk", 1<<30)
	first := open(t, p, "disk", OwnerLabel("vm 7"))
	must(t, first.CreateSnapshot(ctx, "s"))
	writes := count(t, first)

	_, err := Open(ctx, other, "disk")
	refused(t, err, ErrBusy, "vm 7", fmt.Sprint("process ", os.Getpid()))
	host, _ := os.Hostname()
	if busy, _ := errors.AsType[*BusyError](err); busy.Holder.Host != host || busy.Holder != *stat(t, other, "disk").Owner {
		t.Fatalf("the holder is %+v", busy.Holder)
	}
	refused(t, Rollback(ctx, other, "disk", "s"), ErrBusy)
	refused(t, Remove(ctx, other, "disk"), ErrBusy)
	refused(t, second(Trash(ctx, other, "disk")), ErrBusy)
	open(t, other, "disk", ReadOnly())
	if use, err := Status(ctx, other, "disk"); err != nil || !use.Alive || use.Owner.Label != "vm 7" || use.Readers != 1 {
		t.Fatalf("the status is %+v, %v", use, err)
	}
	writes.advances(t)

	next := open(t, other, "disk", RequestHandOver())
	refused(t, <-writes.stopped, ErrNotOwner, "handed over")
	ended(t, first, ErrNotOwner)
	if got, want := counted(t, next), writes.acknowledged.Load(); got != want {
		t.Fatalf("the new owner reads write %d, want %d", got, want)
	}
	must(t, first.Close())
	refused(t, second(Open(ctx, p, "disk")), ErrBusy)
	must(t, next.Close())
	refused(t, next.Write(ctx, []byte{1}, 0), fs.ErrClosed)
	if owner := stat(t, p, "disk").Owner; owner != nil {
		t.Fatalf("%v is still the owner", owner)
	}
}

func TestRivalsGetOneOwner(t *testing.T) {
	p := newPool(t)
	var created, opened atomic.Int32
	race := func(won *atomic.Int32, lost error, f func() error) {
		var rivals sync.WaitGroup
		for range 6 {
			rivals.Go(func() {
				if err := f(); err == nil {
					won.Add(1)
				} else if !errors.Is(err, lost) {
					t.Error(err)
				}
			})
		}
		if rivals.Wait(); won.Load() != 1 {
			t.Fatalf("%d rivals won", won.Load())
		}
	}
	race(&created, fs.ErrExist, func() error { return Create(t.Context(), p, "disk", 1<<20) })
	if names := stored(t, p); len(names) != 2 {
		t.Fatalf("the objects are %q, want a header and a map", names)
	}
	var snapshots sync.WaitGroup
	for i := range 6 {
		snapshots.Go(func() {
			if err := CreateSnapshot(t.Context(), p, "disk", fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	snapshots.Wait()
	race(&opened, ErrBusy, func() error {
		img, err := Open(t.Context(), p, "disk")
		if err == nil {
			t.Cleanup(func() { img.Close() })
		}
		return err
	})
	if info := stat(t, p, "disk"); len(info.Snapshots) != 6 || setSize(t, p, info.ID) != 6 {
		t.Fatalf("the snapshots are %v", info.Snapshots)
	}
}

// deaf returns an owner that answers no notice, as if it were frozen, but can still write.
func deaf(t *testing.T, p *librados.Pool, name string, change func(*owner), opts ...Option) *Image {
	ctx, o := t.Context(), gather(opts)
	s, e, h, err := inspect(ctx, p, name, o)
	must(t, err)
	img, watch, err := candidate(ctx, s, e, o, lasting)
	must(t, err)
	t.Cleanup(func() { _, _ = watch.Close(), img.Close() })
	record, err := decode[owner](img.self)
	must(t, err)
	change(&record)
	img.self = encode(record)
	must(t, s.do(ctx, headerName(e.ID), librados.SetXattr(ownerAttr, img.self)))
	must(t, img.install(h, false))
	return img
}

func TestTakeOverRefusesLateWrites(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", 1<<30)
	frozen := deaf(t, elsewhere(t, p), "disk", func(o *owner) { o.Label = "frozen" })
	put(t, frozen, 0, []byte("early"))
	if use, err := Status(ctx, p, "disk"); err != nil || use.Alive || use.Owner == nil {
		t.Fatalf("the status is %+v, %v", use, err)
	}

	var waited []Holder
	start := time.Now()
	next := open(t, p, "disk", OnWait(func(h Holder) { waited = append(waited, h) }))
	t.Log("the takeover took", time.Since(start))
	if len(waited) != 1 || waited[0].Label != "frozen" {
		t.Fatalf("waited for %v", waited)
	}
	holds(t, next, 0, []byte("early"))
	must(t, next.CreateSnapshot(ctx, "s"))
	refused(t, frozen.Write(ctx, []byte("late!"), 0), ErrNotOwner)
	ended(t, frozen, ErrNotOwner)
	must(t, frozen.Close())
	holds(t, next, 0, []byte("early"))
	refused(t, second(Open(ctx, p, "disk")), ErrBusy)
}

// A deposed owner knows nothing of its successor's snapshots, and must not sweep them away.
func TestDeposedOwnerRemovesNoSnapshot(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", 1<<20)
	frozen := deaf(t, elsewhere(t, p), "disk", func(*owner) {})
	must(t, frozen.commit(func(h *header) { h.Stray = true }))
	must(t, open(t, p, "disk", impatient).CreateSnapshot(ctx, "s"))
	refused(t, frozen.sweep(ctx), ErrNotOwner)
	if n := setSize(t, p, frozen.id); n != 1 {
		t.Fatalf("the set has %d snapshots", n)
	}
}

func TestEndedProcessIsNotWaitedFor(t *testing.T) {
	if machine() == "" {
		t.Skip("only Linux tells which machine this is")
	}
	p := newPool(t)
	create(t, p, "disk", 1<<20)
	gone := exec.Command(os.Args[0], "-test.run=^$")
	must(t, gone.Run())
	deaf(t, p, "disk", func(o *owner) { o.PID = gone.Process.Pid })
	open(t, p, "disk", OnWait(func(h Holder) { t.Errorf("waited for %v", h) }))
	if processEnded(&owner{Machine: "another", PID: gone.Process.Pid}) || processEnded(&owner{Machine: machine(), PID: os.Getpid()}) {
		t.Fatal("a process that may be alive was taken for dead")
	}
}

func TestSilenceStartsAgainAfterTrouble(t *testing.T) {
	ctx, o, holder := t.Context(), gather(nil), &owner{Session: 7}
	s, err := newStore(newPool(t), nil)
	must(t, err)
	var long silence
	eventually(t, "an undisturbed silence counts", func() bool {
		long.lasted(ctx, s, holder, time.Now(), o)
		long.since = long.since.Add(-patience)
		return long.lasted(ctx, s, holder, time.Now(), o)
	})
	for trouble, disturb := range map[string]func(*silence){
		"a new primary":       func(q *silence) { q.primary++ },
		"a restarted primary": func(q *silence) { q.boot-- },
		"a notice held up":    func(q *silence) { q.last = q.last.Add(-patience) },
		"another owner":       func(q *silence) { q.session++ },
	} {
		q := long
		if disturb(&q); q.lasted(ctx, s, holder, time.Now(), o) {
			t.Errorf("the owner was taken for dead after %s", trouble)
		}
	}
}

func TestOutagePausesAndDeposesNobody(t *testing.T) {
	if testing.Short() {
		t.Skip("waits longer than a takeover does")
	}
	t.Parallel()
	ctx, cluster := t.Context(), ownCluster(t)
	p := poolOn(t, cluster)
	other := reconnect(t, cluster, p)
	create(t, p, "disk", 1<<30)
	create(t, p, "spare", 1<<30)
	img, spare := open(t, p, "disk"), open(t, p, "spare")
	writes := count(t, img)

	must(t, cluster.StopMonitor(0))
	short, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	refused(t, img.CreateSnapshot(short, "never"), context.DeadlineExceeded)
	writes.advances(t)

	// The rival has read the header when the OSDs go, so its first notice meets the outage.
	var reads atomic.Int32
	arrived, away, rival := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		rival <- second(Open(ctx, other, "disk", traced(func(bool) {
			if reads.Add(1) == 3 {
				close(arrived)
				<-away
			}
		})))
	}()
	<-arrived
	var stops sync.WaitGroup
	for id := range rados.OSDID(3) {
		stops.Go(func() {
			if err := cluster.StopOSD(id); err != nil {
				t.Error(err)
			}
		})
	}
	stops.Wait()
	close(away)
	stuck := make(chan error, 1)
	go func() { stuck <- second(spare.WriteAt([]byte{1}, 0)) }()
	time.Sleep(patience + time.Second - closeTime)
	refused(t, spare.Close(), context.DeadlineExceeded)
	refused(t, <-stuck, fs.ErrClosed)

	must(t, cluster.StartMonitor(ctx, 0))
	for id := range rados.OSDID(3) {
		must(t, cluster.StartOSD(ctx, id))
	}
	refused(t, <-rival, ErrBusy)
	writes.advances(t)
	if info := stat(t, other, "disk"); len(info.Snapshots) > 0 || img.Err() != nil {
		t.Fatalf("the image is %+v, and its owner says %v", info, img.Err())
	}
}

func TestRequestsToALiveOwner(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	other := elsewhere(t, p)
	create(t, p, "disk", 1<<30)
	img, reader := open(t, p, "disk"), open(t, other, "disk", ReadOnly())
	writes := count(t, img)

	for i := range 5 {
		name, before := fmt.Sprint("s", i), writes.acknowledged.Load()
		must(t, CreateSnapshot(ctx, other, "disk", name))
		after, snap := writes.acknowledged.Load()+1, open(t, other, "disk", AtSnapshot(name))
		writes.advances(t)
		if n := counted(t, snap); n < before || n > after {
			t.Fatalf("the snapshot has write %d, want %d to %d", n, before, after)
		}
		refused(t, CreateSnapshot(ctx, other, "disk", name), fs.ErrExist, name)
		must(t, RemoveSnapshot(ctx, other, "disk", name))
		ended(t, snap, ErrNoSnapshot)
	}

	must(t, Resize(ctx, other, "disk", 2<<30))
	put(t, img, 1<<30, []byte("beyond"))
	eventually(t, "the reader sees the new size", func() bool { return reader.Size() == 2<<30 })
	holds(t, reader, 1<<30, []byte("beyond"))
	must(t, Resize(ctx, other, "disk", 1<<30))
	refused(t, img.Write(ctx, []byte{1}, 1<<30), ErrOutOfRange)
	writes.advances(t)
	must(t, img.Close())
	refused(t, <-writes.stopped, fs.ErrClosed)
	must(t, Remove(ctx, p, "disk"))
	ended(t, reader, ErrNoImage)
}

func TestLimitsChangeLive(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	other := elsewhere(t, p)
	create(t, p, "disk", 1<<20)
	img := open(t, p, "disk")
	refused(t, SetLimits(ctx, other, "disk", Limits{IOPS: -1}), fs.ErrInvalid)
	// Under either limit, the work would take over a quarter of an hour.
	for _, limits := range []Limits{{IOPS: 1}, {BytesPerSecond: 100}} {
		must(t, SetLimits(ctx, other, "disk", limits))
		if got := stat(t, other, "disk").Limits; got != limits {
			t.Fatalf("the limits are %+v, want %+v", got, limits)
		}
		var done atomic.Int32
		finished, start := make(chan error, 1), time.Now()
		go func() {
			var err error
			for ; err == nil && done.Load() < 1000; done.Add(1) {
				err = img.Read(ctx, make([]byte, 100), 0)
			}
			finished <- err
		}()
		time.Sleep(200 * time.Millisecond)
		if n := done.Load(); float64(n) > 2+time.Since(start).Seconds() {
			t.Fatalf("%d reads passed %+v in %v", n, limits, time.Since(start))
		}
		must(t, SetLimits(ctx, other, "disk", Limits{}))
		must(t, <-finished)
	}
}

func TestLongRequestRunsOnce(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newPool(t)
	setUpCrash(t, p)
	var stall atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	img := open(t, p, "disk", traced(func(changes bool) {
		if changes && stall.CompareAndSwap(true, false) {
			close(stalled)
			<-resume
		}
	}))
	stall.Store(true)
	other, flattened := elsewhere(t, p), make(chan error, 1)
	go func() { flattened <- Flatten(ctx, other, "disk") }()
	<-stalled
	time.Sleep(2 * answerTime)
	close(resume)
	must(t, <-flattened)
	must(t, Remove(ctx, p, "base"))
	holds(t, img, 0, crashHead)

	// A notice that comes again must not undo what was done since.
	grow := request{ID: "grow", Op: opResize, Size: 1 << 30}
	s, _, h, err := inspect(ctx, other, "disk", gather(nil))
	must(t, err)
	for range 2 {
		eventually(t, "the request is done", func() bool {
			answer, err := s.ask(ctx, h.owner, grow, answerTime)
			return err == nil && answer != nil && answer.Finished && answer.err() == nil
		})
		if img.Size() == 1<<30 {
			must(t, img.Resize(ctx, 2<<30))
			continue
		}
		return
	}
	t.Fatal("the request ran twice")
}
