//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/librados"
)

// writers keeps writes in flight, and remembers which were acknowledged. Each
// writer makes new objects, and after each one appends its name to a journal.
type writers struct {
	prefix string
	acked  [12]int // By writer: objects and journal lines, counted alternately.
	total  atomic.Int64
	group  errgroup.Group
	cancel context.CancelFunc
}

func (w *writers) object(writer, n int) (name string, data []byte) {
	sizes := []int{100, 4096, 1, 5000, 65536, 4096, 0, 70001}
	name = fmt.Sprintf("%s/%d/%d", w.prefix, writer, n)
	return name, content(name, sizes[(writer+n)%len(sizes)])
}

func (w *writers) journal(writer int) string { return fmt.Sprintf("%s/%d/journal", w.prefix, writer) }

func startWriters(ctx context.Context, pool *librados.Pool, prefix string) *writers {
	w := &writers{prefix: prefix}
	ctx, w.cancel = context.WithCancel(ctx)
	for i := range w.acked {
		w.group.Go(func() (err error) {
			for {
				if name, data := w.object(i, w.acked[i]/2); w.acked[i]%2 == 0 {
					err = pool.Put(ctx, name, data)
				} else {
					err = pool.Append(ctx, w.journal(i), []byte(name+"\n"))
				}
				if ctx.Err() != nil && err != nil {
					return nil
				} else if err != nil {
					w.cancel()
					return err
				}
				w.acked[i]++
				w.total.Add(1)
			}
		})
	}
	return w
}

// advance waits for n more acknowledgements.
func (w *writers) advance(t *testing.T, n int64) {
	t.Helper()
	goal := w.total.Load() + n
	for deadline := time.Now().Add(patience); w.total.Load() < goal; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("writes have stalled: %v", w.stop())
		}
	}
}

func (w *writers) stop() error {
	w.cancel()
	return w.group.Wait()
}

// check wants every acknowledged write exactly once. A writer's last,
// unanswered write may be there or not, but never in part.
func (w *writers) check(ctx context.Context, pool *librados.Pool) error {
	var group errgroup.Group
	for i, acked := range w.acked {
		group.Go(func() error {
			var lines []string
			for n := range acked/2 + 1 {
				name, want := w.object(i, n)
				lines = append(lines, name+"\n")
				got, err := pool.Get(ctx, name)
				if 2*n == acked && errors.Is(err, fs.ErrNotExist) {
					break
				} else if err != nil {
					return err
				} else if !bytes.Equal(got, want) {
					return fmt.Errorf("%s has wrong content: %d bytes, and %d were written", name, len(got), len(want))
				}
			}
			got, err := pool.Get(ctx, w.journal(i))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if string(got) != strings.Join(lines[:acked/2], "") && string(got) != strings.Join(lines[:(acked+1)/2], "") {
				return fmt.Errorf("%s had %d appends acknowledged, and holds:\n%s", w.journal(i), acked/2, got)
			}
			return nil
		})
	}
	return group.Wait()
}

// peakMemory follows a process to its end, and returns its highest resident size.
// The figure of wait4 would not do: it starts at the size of the parent.
func peakMemory(pid int) (bytes int64) {
	for {
		var kib int64
		if _, err := fmt.Sscan(procStatus(pid, "VmHWM"), &kib); err != nil {
			return bytes
		}
		bytes = kib << 10
		time.Sleep(2 * time.Millisecond)
	}
}

func TestStreamAndAcknowledgedWritesSurviveKillingEverything(t *testing.T) {
	t.Parallel()
	streamAndKillEverything(t, 24<<20, "256M")
}

func TestHeavyStreamTakesLittleMemoryAndSurvivesKillingEverything(t *testing.T) {
	variation(t)
	if peak := streamAndKillEverything(t, 1<<30, "1.75G"); peak == 0 || peak >= 256<<20 {
		t.Errorf("the client's resident size peaked at %d MiB, want under 256", peak>>20)
	}
}

// streamAndKillEverything returns the peak memory of the command that stored the stream.
func streamAndKillEverything(t *testing.T, size int64, osdSize string) int64 {
	l := startLab(t, "--mons", "3", "--osds", "3", "--osd-size", osdSize)

	put := l.command("put", "p/stream", "-")
	put.Stdin = stream("stream", size)
	l.start(put)
	peak := peakMemory(put.Process.Pid)
	l.exits(put, 0, "")
	t.Logf("a stream of %d MiB took %d MiB of memory", size>>20, peak>>20)

	// Neither this replacement of the stream nor the small writes get to finish.
	replace := l.command("put", "p/stream", "-")
	input, err := replace.StdinPipe()
	must(t, err)
	l.start(replace)
	_, err = input.Write(content("replacement", 20<<20))
	must(t, err)
	_, pool := l.connect("p")
	w := startWriters(l.ctx, pool, "w")
	w.advance(t, 500)
	l.signal(syscall.SIGKILL, slices.Concat(osds, monitors)...)
	must(t, replace.Process.Kill())
	must(t, w.stop())

	l.run("lab", "up", l.dir)
	_, pool = l.connect("p")
	must(t, w.check(l.ctx, pool))
	l.verify("p/stream", "stream", size)
	l.run("wait")
	return peak
}

// The writers stay connected here, so what they resend must take effect only once.
func TestWritersRideOutKillsInEveryMode(t *testing.T) {
	for _, wire := range []string{"secure", "crc"} {
		t.Run(wire, func(t *testing.T) {
			t.Parallel()
			l := startLab(t, "--mons", "1", "--wire", wire)
			l.run("pool", "create", "all", "--ack", "all")
			l.run("wait")
			_, quorum := l.connect("p")
			_, all := l.connect("all")
			load := map[*librados.Pool]*writers{quorum: startWriters(l.ctx, quorum, "w"), all: startWriters(l.ctx, all, "w")}
			advance := func() {
				t.Helper()
				for _, w := range load {
					w.advance(t, 100)
				}
			}
			advance()
			l.signal(syscall.SIGKILL, "osd.1")
			advance()
			l.run("lab", "start", l.dir, "osd.1")
			advance()
			l.signal(syscall.SIGKILL, "osd.0", "osd.1", "osd.2", "mon.0")
			l.run("lab", "up", l.dir)
			advance()
			for _, w := range load {
				must(t, w.stop())
			}
			for pool, w := range load {
				must(t, w.check(l.ctx, pool))
			}
			l.run("wait")
		})
	}
}

func TestDataNeedsNoMonitor(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	_, other := l.connect("p")
	must(t, other.Put(l.ctx, "written-by-another", []byte("before")))
	// This client has not spoken to any OSD yet.
	_, pool := l.connect("p")
	for _, mon := range monitors {
		pid := l.pid(mon)
		if l.run("lab", "stop", l.dir, mon); running(pid) {
			t.Fatalf("%s still runs", mon)
		}
	}

	if got, err := pool.Get(l.ctx, "written-by-another"); err != nil || string(got) != "before" {
		t.Fatalf("got %q, %v", got, err)
	}
	if _, err := pool.Get(l.ctx, "never-written"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("an absent object gave %v", err)
	}
	w := startWriters(l.ctx, pool, "new")
	w.advance(t, 300)
	must(t, w.stop())
	must(t, w.check(l.ctx, other))

	const size = 10 << 20
	_, err := pool.PutFrom(l.ctx, "striped", stream("striped", size))
	must(t, err)
	if got, err := other.Get(l.ctx, "striped"); err != nil || !bytes.Equal(got, content("striped", size)) {
		t.Fatalf("the striped object came back wrong: %v", err)
	}
}

func TestReturningOSDCatchesUp(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	client, pool := l.connect("p")
	want := make(map[string][]byte) // Nil for an object that was removed.
	put := func(name, seed string, size int) {
		want[name] = content(seed+name, size)
		must(t, pool.Put(l.ctx, name, want[name]))
	}
	const n = 120
	for i := range n {
		put(fmt.Sprint(i), "old", 9000)
	}

	l.run("lab", "stop", l.dir, "osd.2")
	for i := range n {
		name := fmt.Sprint(i)
		switch i % 5 {
		case 0:
			put(name, "new", 3000)
		case 1:
			want[name] = nil
			must(t, pool.Remove(l.ctx, name))
		case 2:
			copy(want[name][4090:], "across two blocks")
			must(t, pool.WriteAt(l.ctx, name, []byte("across two blocks"), 4090))
		case 3:
			put("added-"+name, "new", 100_000)
		}
		if want[name] != nil {
			must(t, pool.SetOmap(l.ctx, name, map[string][]byte{"key": []byte(name)}))
		}
	}
	start := l.command("lab", "start", l.dir, "osd.2")
	start.Env = append(start.Env, "SHOAL_DEBUG=1")
	l.start(start)
	l.exits(start, 0, "")
	must(t, client.WaitSettled(l.ctx))
	if log := l.log("osd.2"); !strings.Contains(log, string(pg.Learning)) || strings.Contains(log, string(pg.Backfilling)) {
		t.Error("osd.2 did not catch up from the log alone")
	}

	// Only a primary is read, so each of the others leaves in turn.
	servedByIt := make(map[string]bool)
	for _, other := range []string{"osd.0", "osd.1"} {
		l.run("lab", "stop", l.dir, other)
		for name, data := range want {
			got, err := pool.Get(l.ctx, name)
			if data == nil && !errors.Is(err, fs.ErrNotExist) || data != nil && (err != nil || !bytes.Equal(got, data)) {
				t.Fatalf("without %s, %s has %d bytes (%v), and not the %d written", other, name, len(got), err, len(data))
			}
			if data != nil && !strings.HasPrefix(name, "added-") {
				if omap, err := pool.GetOmap(l.ctx, name, []string{"key"}); err != nil || string(omap["key"]) != name {
					t.Fatalf("without %s, %s has the omap %q (%v)", other, name, omap, err)
				}
			}
			if at, err := pool.Locate(name); err == nil && at.Primary == 2 {
				servedByIt[name] = true
			}
		}
		put("added-without-"+other, "new", 5000)
		l.run("lab", "start", l.dir, other)
		must(t, client.WaitSettled(l.ctx))
	}
	if len(servedByIt) < n/5 {
		t.Errorf("osd.2 served only %d of %d objects, which proves little", len(servedByIt), len(want))
	}
}
