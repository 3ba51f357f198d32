package librados_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

func TestAppendsRunOnceWhileOSDsRestart(t *testing.T) {
	for _, mode := range []rados.WireMode{rados.WireCRC, rados.WireSecure}[:shorter(2, 1)] {
		t.Run(string(mode), func(t *testing.T) {
			e := envOn(t, ownCluster(t, embedded.Wire(mode)))
			const writers, objects = 16, 8
			var total atomic.Int64
			var stop atomic.Bool
			counts := make([]int, writers)
			g, ctx := errgroup.WithContext(e.ctx)
			for w := range writers {
				g.Go(func() error {
					for ; !stop.Load(); counts[w]++ {
						if err := e.pool.Append(ctx, fmt.Sprint(w%objects), fmt.Appendf(nil, "%d %d\n", w, counts[w])); err != nil {
							return err
						}
						total.Add(1)
					}
					return nil
				})
			}
			progress := func() {
				goal := total.Load() + 100
				e.eventually("more appends", func() bool { return total.Load() >= goal || ctx.Err() != nil })
			}
			for osd := range rados.OSDID(3) {
				progress()
				e.ok(e.cluster.StopOSD(osd))
				progress()
				e.ok(e.cluster.StartOSD(e.ctx, osd))
				e.ok(e.client.WaitSettled(e.ctx))
			}
			stop.Store(true)
			e.ok(g.Wait())

			found := make([]int, writers)
			for object := range objects {
				data, err := e.pool.Get(e.ctx, fmt.Sprint(object))
				e.ok(err)
				for line := range strings.Lines(string(data)) {
					var w, n int
					if _, err := fmt.Sscan(line, &w, &n); err != nil || n != found[w] {
						t.Fatalf("line %q follows %d of that writer's: %v", line, found[w], err)
					}
					found[w]++
				}
			}
			if !slices.Equal(found, counts) {
				t.Fatalf("found %v appends, made %v", found, counts)
			}
		})
	}
}

func TestDataPathNeedsNoMonitor(t *testing.T) {
	e := envOn(t, ownCluster(t), smallParts)
	e.ok(e.client.WaitSettled(e.ctx))
	e.ok(e.cluster.StopMonitor(0))
	p, err := e.client.Pool(e.ctx, e.pool.Name())
	e.ok(err)
	for i := range uint64(shorter(20, 5)) {
		name, data := fmt.Sprint("new", i), random(i, int(i)*part)
		e.stream(name, data)
		e.stream(name, data)
		e.holds(name, data)
		e.ok(p.Remove(e.ctx, name))
	}
	e.ok(errOf(p.Collect(e.ctx, librados.SkipGrace())))
	e.wantHidden(0, 0)

	brief, cancel := context.WithTimeout(e.ctx, 50*time.Millisecond)
	defer cancel()
	e.fails(e.client.Fence(brief, 1), context.DeadlineExceeded, "monitor")
}

type countingReader struct {
	io.Reader
	n atomic.Int64
}

func (r *countingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.n.Add(int64(n))
	return n, err
}

func TestCallsOnAStuckCluster(t *testing.T) {
	e := envOn(t, ownCluster(t), smallParts)
	e.put("x", "first")
	e.stream("striped", random(1, 30*part))
	reader, err := e.pool.Open(e.ctx, "striped")
	e.ok(err)
	closing := e.other()
	closing.holds("x", []byte("first"))
	e.ok(e.client.WaitSettled(e.ctx))
	loc, err := e.pool.Locate("x")
	e.ok(err)
	stopped := slices.DeleteFunc(loc.OSDs, func(id rados.OSDID) bool { return id == loc.Primary })
	for _, osd := range stopped {
		e.ok(e.cluster.StopOSD(osd))
	}
	brief := func() context.Context {
		ctx, cancel := context.WithTimeoutCause(e.ctx, 300*time.Millisecond, errors.New("out of patience"))
		t.Cleanup(cancel)
		return ctx
	}

	session := e.client.NewSession()
	data := bytes.Repeat([]byte("cancelled"), 10_000)
	err = e.with(librados.InSession(session)).pool.Put(brief(), "x", data)
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, librados.ErrOutcomeUnknown) ||
		!strings.Contains(err.Error(), "out of patience while waiting for") || !strings.Contains(err.Error(), fmt.Sprint("osd.", loc.Primary)) {
		t.Fatalf("a write that was sent gives %v", err)
	}
	clear(data) // The race detector sees it if the client still looks at this.
	e.fails(e.pool.Put(brief(), "x", []byte("unsent")), context.DeadlineExceeded, "cancelled write")
	e.fails(errOf(e.pool.Get(brief(), "x")), context.DeadlineExceeded, "waiting for")
	if err := e.client.WaitSettled(brief()); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("WaitSettled gives %v", err)
	}
	endless := &countingReader{Reader: noise(0)}
	e.fails(errOf(e.pool.PutFrom(brief(), "y", endless)), context.DeadlineExceeded, "waiting for")
	if n := endless.n.Load(); n > 10*part {
		t.Fatalf("PutFrom read %d bytes that it could not store", n)
	}
	if e.ok(session.Close(e.ctx)); !clustermap.Of(e.client).Fenced(session.ID()) {
		t.Fatal("a session with an unanswered write was let go without a fence")
	}

	var blocked errgroup.Group
	blocked.Go(func() error { return errOf(io.ReadAll(reader)) })
	e.ok(reader.Close())
	e.fails(blocked.Wait(), fs.ErrClosed)
	var closed errgroup.Group
	closed.Go(func() error { return errOf(closing.pool.Get(e.ctx, "x")) })
	e.ok(closing.client.Close())
	e.fails(closed.Wait(), librados.ErrClosed)

	var waiting errgroup.Group
	waiting.Go(func() error { return e.pool.Put(e.ctx, "x", []byte("last")) })
	for _, osd := range stopped {
		e.ok(e.cluster.StartOSD(e.ctx, osd))
	}
	e.ok(waiting.Wait())
	e.ok(e.client.WaitSettled(e.ctx))
	e.holds("x", []byte("last"))
	e.awaitHidden(30, 0)
}

func TestStuckPoolHoldsUpNoOther(t *testing.T) {
	// Encrypting the parked writes, again and again, would take most of the race detector's time.
	e := envOn(t, ownCluster(t, embedded.Wire(rados.WireCRC)))
	stuck, err := e.client.CreatePool(e.ctx, "stuck", librados.PoolSize(3), librados.PoolMinSize(3), librados.PoolPGs(32))
	e.ok(err)
	e.ok(e.client.WaitSettled(e.ctx))
	e.ok(e.cluster.StopOSD(2))
	e.eventually("osd.2 to be down", func() bool { return !clustermap.Of(e.client).Up(2) })

	data := random(1, 4<<20)
	parked, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var writers errgroup.Group
	for i := range 100 {
		writers.Go(func() error { return stuck.Put(parked, fmt.Sprint(i), data) })
	}
	brief, stop := context.WithTimeout(e.ctx, time.Second) // For the writers to take all the room.
	defer stop()
	e.fails(errOf(stuck.Stat(brief, "x")), context.DeadlineExceeded)
	for i := range shorter(6, 2) {
		name := fmt.Sprint("healthy", i)
		e.ok(e.pool.Put(e.ctx, name, data))
		e.holds(name, data)
	}
	cancel()
	if err := writers.Wait(); !errors.Is(err, context.Canceled) {
		t.Fatalf("the parked writes give %v", err)
	}
}

func TestFullCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("writes a gigabyte")
	}
	e := envOn(t, ownCluster(t, embedded.Wire(rados.WireCRC)))
	// Two of these do not fit.
	const size = rados.MaxObject + 1
	name := strings.Repeat("n", rados.MaxName)
	want := sha256.New()
	e.ok(errOf(e.pool.PutFrom(e.ctx, name, io.TeeReader(io.LimitReader(noise(1), size), want))))
	e.fails(errOf(e.pool.Get(e.ctx, name)), librados.ErrTooLarge, "128 MiB", "Open")
	e.fails(errOf(e.pool.PutFrom(e.ctx, name, io.LimitReader(noise(2), size))), librados.ErrNoSpace)
	e.awaitHidden(33, 0)

	var filler []string
	for chunk := random(3, 16<<20); len(chunk) >= 4096; {
		next := fmt.Sprint("filler", len(filler))
		if err := e.pool.Put(e.ctx, next, chunk); err == nil {
			filler = append(filler, next)
		} else {
			e.fails(err, librados.ErrNoSpace, "remove objects")
			chunk = chunk[:len(chunk)/16]
		}
	}
	e.ok(e.lock().Unlock(e.ctx))
	e.ok(e.pool.SetXattr(e.ctx, filler[0], "state", []byte("removing"), librados.UseReserve()))
	r, err := e.pool.Open(e.ctx, name)
	e.ok(err)
	defer r.Close()
	got := sha256.New()
	e.ok(errOf(io.Copy(got, r)))
	e.same(got.Sum(nil), want.Sum(nil))

	// The parts are within their grace, and in another pool than the next write.
	e.ok(e.pool.Remove(e.ctx, name))
	e.ok(e.pool.Remove(e.ctx, filler[0]))
	next := envOn(t, e.cluster)
	data := random(4, rados.MaxObject)
	next.ok(next.pool.Put(e.ctx, "largest", data))
	next.holds("largest", data)
	e.awaitHidden(0, 0)
}
