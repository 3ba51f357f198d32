package mon

import (
	"context"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/gossip"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// detector is a monitor's part in failure detection.
type detector struct {
	news chan struct{} // There is new evidence.

	mu    sync.Mutex
	judge *monstate.Judge
	term  uint64 // That judge belongs to.

	gossipOnce sync.Once
	gossip     *gossip.Node // Nil until an OSD asks, or if it cannot start.
}

func newDetector() *detector {
	return &detector{news: make(chan struct{}, 1), judge: monstate.NewJudge()}
}

func (d *Monitor) detectRoutes() {
	route(d, monproto.WitnessCall, osds, d.witness)
	route(d, monproto.AdmitCall, osds, d.admit)
	route(d, monproto.GossipCall, osds, d.introduce)
}

// withJudge runs f with the judge of the current term.
func (d *Monitor) withJudge(f func(*monstate.Judge)) {
	t := d.detector
	t.mu.Lock()
	defer t.mu.Unlock()
	if term := d.node.view.Load().standing.Term; term != t.term {
		t.judge, t.term = monstate.NewJudge(), term
	}
	f(t.judge)
}

// addEvidence is withJudge for an f that may lead to a verdict.
func (d *Monitor) addEvidence(f func(*monstate.Judge)) {
	d.withJudge(f)
	nudge(d.detector.news)
}

// judgeOSDs has the leader pass verdicts as evidence comes and ages.
func (d *Monitor) judgeOSDs(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-d.detector.news:
		}
		m, err := d.leading()
		if err != nil {
			continue
		}
		var verdicts []monstate.Verdict
		d.withJudge(func(j *monstate.Judge) { verdicts = j.Verdicts(m, time.Now()) })
		var wg sync.WaitGroup
		for _, v := range verdicts {
			wg.Go(func() { d.pass(ctx, v) })
		}
		wg.Wait()
	}
}

// pass commits a verdict. One that fails is reached again if it still holds.
func (d *Monitor) pass(ctx context.Context, v monstate.Verdict) {
	if r := d.node.propose(ctx, monstate.Command{Verdict: &v}); r.Err == nil {
		d.log.Info("OSD is "+v.Finding.String(), "osd", v.OSD, "up_from", v.UpFrom, "reason", v.Reason, "epoch", r.Epoch)
	}
}

func (d *Monitor) witness(_ context.Context, c *wire.Conn, req monproto.Witness) (monproto.None, error) {
	if n := len(req.Suspects); n > monproto.MaxWatched {
		return monproto.None{}, rados.Errorf(rados.TooLarge, "the report names %d OSDs, and the limit is %d", n, monproto.MaxWatched)
	}
	m, err := d.leading()
	if err == nil {
		d.addEvidence(func(j *monstate.Judge) {
			for _, id := range j.Hear(m, caller(c), req, time.Now()) {
				d.suspect(id)
			}
		})
	}
	return monproto.None{}, err
}

func (d *Monitor) admit(ctx context.Context, c *wire.Conn, req monproto.Admit) (a monproto.Admission, err error) {
	if err := d.node.barrier(ctx); err != nil {
		return a, err
	}
	var v *monstate.Verdict
	d.withJudge(func(j *monstate.Judge) {
		d.node.read(func(s *monstate.State) { a, v = j.Admit(s, caller(c), req, time.Now()) })
	})
	if v != nil {
		d.pass(ctx, *v)
	}
	return a, nil
}
