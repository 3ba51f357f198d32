package mon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	sweepEvery = time.Second
	quietAfter = 2500 * time.Millisecond // Without a report for this long, an OSD is probed.
	maxProbes  = 256                     // Under way at once.

	// A dying process may close its connections before its listener, so a dial
	// that breaks off is repeated.
	probeTries   = 4
	probeTimeout = 2 * time.Second
)

// suspect asks for a probe. If too many are asked for, the next sweep makes it.
func (d *Monitor) suspect(id rados.OSDID) {
	select {
	case d.suspects <- id:
	default:
	}
}

// watchOSDs has the leader probe the OSDs that are suspected or quiet.
func (d *Monitor) watchOSDs(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	probing, done := map[rados.OSDID]bool{}, make(chan rados.OSDID, maxProbes)
	start := func(osd rados.OSD) {
		if osd.Up && !probing[osd.ID] && len(probing) < maxProbes {
			probing[osd.ID] = true
			wg.Go(func() { d.probe(ctx, osd); done <- osd.ID })
		}
	}
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-done:
			delete(probing, id)
		case id := <-d.suspects:
			if m, err := d.leading(); err == nil && m.Up(id) {
				start(*m.OSD(id))
			}
		case now := <-sweep.C:
			if m, err := d.leading(); err == nil {
				for _, osd := range m.OSDs {
					if !d.reports.heardSince(&osd, now.Add(-quietAfter)) {
						start(osd)
					}
				}
			}
		}
	}
}

// probe marks one boot of an OSD down if its address proves that it is gone.
// Slowness proves nothing, so a starved OSD stays up.
func (d *Monitor) probe(ctx context.Context, osd rados.OSD) {
	dialing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for try := range probeTries {
		select {
		case <-time.After(time.Duration(try) * minRedial):
		case <-dialing.Done():
			return
		}
		conn, err := wire.DialClient(dialing, osd.Addr, wire.DialOptions{Keys: d.keys, Want: auth.OSDIdentity(osd.ID)})
		var reason string
		switch {
		case err == nil:
			conn.Close()
			<-conn.Done()
			return
		case errors.Is(err, errRefused):
			reason = "it refuses connections"
		case errors.Is(err, auth.ErrWrongPeer), errors.Is(err, auth.ErrOtherCluster), errors.Is(err, wire.ErrNotShoal):
			reason = "another program answers at its address"
		default:
			continue
		}
		// If this fails, the next leader probes again.
		_, _ = d.markDown(ctx, monproto.Down{OSD: osd.ID, UpFrom: osd.UpFrom, Reason: reason})
		return
	}
}
