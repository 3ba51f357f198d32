package mon

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// A batch of scrub results is closed at this many bytes, well below maxValue.
	scrubBatchBytes = 128 << 10
	scrubItemBytes  = 128 // A result or a damaged object, without its name.
)

func (d *Monitor) startScrub(ctx context.Context, c *wire.Conn, req monproto.StartScrub) (monproto.PoolReply, error) {
	r := d.node.propose(ctx, monstate.Command{StartScrub: &req})
	if r.Err == nil {
		d.log.Info("started a scrub", "pool", req.Pool, "round", r.Pool.Pool.ScrubRound, "by", c.Peer().String())
	}
	return r.Pool, r.Err
}

func (d *Monitor) scrubProgress(ctx context.Context, _ *wire.Conn, req monproto.ScrubProgress) (rados.ScrubReport, error) {
	return inspect(ctx, d, func(s *survey) (rados.ScrubReport, error) { return s.scrubReport(req) })
}

// commitScrubs may drop results: primaries repeat them in every report.
func (d *Monitor) commitScrubs(ctx context.Context) {
	var batches []monstate.Scrubbed
	d.survey(func(s *survey) { batches = s.newScrubs() })
	for _, batch := range batches {
		if d.node.propose(ctx, monstate.Command{Scrubbed: &batch}).Err != nil {
			return
		}
		for _, p := range batch.PGs {
			if p.Result.Repaired+p.Result.Damaged > 0 {
				d.log.Warn("a scrub found bad copies", "pg", p.PG.String(), "repaired", p.Result.Repaired, "beyond_repair", p.Result.Damaged)
			}
		}
	}
}

func (s *survey) newScrubs() (batches []monstate.Scrubbed) {
	size := scrubBatchBytes
	for pg, result := range s.reports.scrubs {
		if !s.state.IsNewScrub(pg, result.Round) {
			continue
		}
		if size >= scrubBatchBytes {
			batches, size = append(batches, monstate.Scrubbed{}), 0
		}
		size += scrubItemBytes
		for _, damage := range result.Damage {
			size += scrubItemBytes + len(damage.Namespace) + len(damage.Name)
		}
		last := &batches[len(batches)-1]
		last.PGs = append(last.PGs, monstate.PGScrubbed{PG: pg, Result: *result})
	}
	clear(s.reports.scrubs)
	return batches
}

func (d *Monitor) startDueScrubs(ctx context.Context) {
	var due []monstate.DueScrub
	now := time.UnixMilli(d.clocks.now())
	d.node.read(func(s *monstate.State) { due = s.DueScrubs(now) })
	for _, req := range due {
		if r := d.node.propose(ctx, monstate.Command{DueScrub: &req}); r.Err == nil {
			d.log.Info("started a scrub", "pool", req.Pool, "round", r.Pool.Pool.ScrubRound, "by", "schedule")
		}
	}
}
