package mon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	sweepEvery = 500 * time.Millisecond
	quietAfter = 1500 * time.Millisecond // Without a report for this long, an OSD is probed.
	maxProbes  = 256                     // Under way at once.

	// A dying process may close its connections before its listener, so a dial
	// that breaks off is repeated.
	probeTries = 4
	// A probe waits in steps, so that a pause of the monitor itself is only one.
	probeStep  = 100 * time.Millisecond
	probeSteps = 10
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
	start := func(osd clustermap.OSD) {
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
// Silence proves nothing, and is only one witness. The kernel accepts for a
// frozen process, so it takes the whole handshake to count as an answer.
func (d *Monitor) probe(ctx context.Context, osd clustermap.OSD) {
	dialing, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for range probeSteps {
			sleep.Whole(dialing, probeStep)
		}
	}()
	answered := false
	defer d.addEvidence(func(j *monstate.Judge) { j.Probed(osd, answered, time.Now()) })
	for try := 0; try < probeTries && sleep.Whole(dialing, time.Duration(try)*minRedial); try++ {
		conn, err := wire.DialClient(dialing, osd.Addr, wire.DialOptions{Keys: d.keys, Want: auth.OSDIdentity(osd.ID)})
		var reason string
		switch {
		case err == nil:
			answered = true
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
