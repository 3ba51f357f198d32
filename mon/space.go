package mon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// As its file system fills, a monitor warns, then gives up its reserve, then
// pauses until there is space again. Pausing comes before minFree, where the
// store fails.
const (
	reserveFile = "reserve"

	warnFree     = 256 << 20
	pauseFree    = minFree + 8<<20
	reserveBytes = 80 << 20 // Enough to go on from no space at all.

	spaceEvery = time.Second
)

// space guards the room on a monitor's file system.
type space struct {
	dir     string
	measure func(dir string) (uint64, error)
	log     *slog.Logger
	mu      sync.Mutex // Guards the reserve file.
}

// free is negative if it cannot be told.
func (s *space) free() int64 {
	free, err := s.measure(s.dir)
	if err != nil {
		return -1
	}
	return int64(min(free, 1<<62))
}

// enough reports whether the store may be written, at the cost of the reserve
// if need be. A folder that cannot be measured is for the store to complain of.
func (s *space) enough() bool {
	fits := func() bool { free := s.free(); return free < 0 || free >= pauseFree }
	if fits() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if os.Remove(filepath.Join(s.dir, reserveFile)) == nil {
		s.log.Warn("the file system is full, so the monitor gave up its reserve; free some space", "dir", s.dir)
	}
	return fits()
}

// refill makes the reserve if that leaves plenty. It needs no flush: one that a
// crash cuts short is made again.
func (s *space) refill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := filepath.Join(s.dir, reserveFile)
	if info, err := os.Stat(path); err == nil && info.Size() == reserveBytes || s.free() < pauseFree+2*reserveBytes {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = allocate(f, reserveBytes); err != nil { // Noise, which no file system can compress.
		_, err = io.CopyN(f, rand.NewChaCha8([32]byte{}), reserveBytes)
	}
	return errors.Join(err, f.Close())
}

// watchSpace keeps the reserve, and sends the vitals to all monitors, since any
// of them may come to lead.
func (d *Monitor) watchSpace(ctx context.Context) {
	s, warned, failed := d.node.space, false, false
	for again := true; again; again = sleep.Whole(ctx, spaceEvery) {
		free := s.free()
		d.reports.setFree(d.node.id, free)
		for _, p := range d.roster.all() {
			d.sendVitals(p.conn.Load())
		}
		low := 0 <= free && free < warnFree
		if low && !warned {
			d.log.Warn("the file system is nearly full; free some space", "dir", s.dir, "free", free)
		}
		err := s.refill()
		if err != nil && !failed {
			d.log.Warn("cannot set space aside", "err", err)
		}
		warned, failed = low, err != nil
	}
}

// awaitSpace holds the loop while the file system is full, and reports false if
// ctx ends. To Raft that is a frozen process whose messages were lost.
func (n *node) awaitSpace(ctx context.Context, ticks <-chan time.Time) bool {
	if !n.raft.HasReady() || n.space.enough() {
		return true
	}
	n.log.Error("the file system is full; the monitor pauses until there is space", "dir", n.space.dir, "needs", pauseFree)
	n.full = true
	n.publish()
	for n.full {
		select {
		case <-ctx.Done():
			return false
		case call := <-n.calls:
			call()
		case <-ticks:
			n.full = !n.space.enough()
		}
	}
	n.log.Info("there is space again")
	return true
}
