package lab

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// awaitServing waits until the monitors count on the given running daemons and,
// if asked, every PG has peered. It calls progress whenever less is left than ever before.
// If absent is not nil, it takes the OSDs that stop and may.
func (l *Lab) awaitServing(ctx context.Context, daemons []Daemon, absent *Absent, pgs bool, progress func()) error {
	admin, err := l.Admin()
	if err != nil {
		return err
	}
	mons := monclient.New(admin.Monitors, admin.Keys, nil)
	defer mons.Close()
	least := math.MaxInt
	for pending := "the monitors to form a quorum"; ; {
		addrs := make(map[Daemon]string)
		for _, d := range slices.Clone(daemons) {
			if addrs[d], err = l.process(d).addr(); err == nil {
				continue
			}
			if absent == nil || !l.excuse(ctx, absent, d) { // One that was removed stops when the monitors tell it.
				return err
			}
			daemons = slices.DeleteFunc(daemons, func(other Daemon) bool { return other == d })
		}
		// A short wait, so that a daemon's death is noticed even without a quorum.
		try, cancel := context.WithTimeout(ctx, 2*time.Second)
		status, err := mons.Status(try)
		timedOut := try.Err() != nil
		cancel()
		if err != nil && !timedOut {
			return err
		}
		if err == nil {
			var left int
			if left, pending = missing(status, daemons, addrs, pgs); left == 0 {
				return nil
			} else if left < least {
				least = left
				progress()
			}
		}
		if !sleep.Whole(ctx, 20*time.Millisecond) {
			return fmt.Errorf("waiting for %s: %w; the logs are in %s", pending, context.Cause(ctx), filepath.Join(l.Dir, logDir))
		}
	}
}

// missing counts what keeps the cluster from serving, and names one such thing.
func missing(status *rados.Status, daemons []Daemon, addrs map[Daemon]string, pgs bool) (n int, what string) {
	if pgs {
		n = status.PGs[rados.PGPeering] + status.PGs[rados.PGUnknown]
		what = fmt.Sprintf("%d of the PGs to peer", n)
	}
	for _, d := range slices.Backward(daemons) {
		joined := false
		switch d.Kind {
		case Mon:
			joined = slices.ContainsFunc(status.Monitors, func(m rados.MonStatus) bool { return int(m.ID) == d.ID && m.InQuorum })
		case OSD:
			// After a crash the map still shows the dead process as up, at its old address.
			// A damaged OSD is not waited for: its rebuild may need an admin's word.
			joined = addrs[d] == "" || slices.ContainsFunc(status.OSDs, func(o rados.OSDStatus) bool {
				return int(o.ID) == d.ID && o.Reporting && o.Addr == addrs[d]
			})
		}
		if !joined {
			n, what = n+1, fmt.Sprintf("%v to join the cluster", d)
		}
	}
	return n, what
}
