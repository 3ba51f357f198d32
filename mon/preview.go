package mon

import (
	"context"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// change tries an admin's command on a copy of the state, and says what it moves.
// Unless that overfills an OSD, or dryRun is set, it then commits the command.
func (d *Monitor) change(ctx context.Context, c *wire.Conn, cmd monstate.Command, dryRun bool) (rados.Change, error) {
	change, err := d.preview(ctx, cmd)
	if err != nil || dryRun {
		return change, err
	}
	r := d.node.propose(ctx, cmd)
	if r.Err != nil {
		return rados.Change{}, r.Err
	}
	change.Epoch, change.DryRun = r.Epoch, false
	if change.Copies > 0 {
		d.log.Info("data is to move", "pgs", change.PGs, "bytes", change.Bytes, "epoch", r.Epoch, "by", c.Peer().String())
	}
	return change, nil
}

// preview is the dry run. If it refuses for lack of room, the error matches
// rados.NoSpace, and the Change is filled in all the same.
func (d *Monitor) preview(ctx context.Context, cmd monstate.Command) (rados.Change, error) {
	cmd.Now = d.clocks.now()
	return d.try(ctx, func(scratch *monstate.State, _ *census) monstate.Result { return scratch.Apply(cmd) })
}

// previewOSDs is the dry run of new OSDs' first boots.
func (d *Monitor) previewOSDs(ctx context.Context, _ *wire.Conn, req monproto.NewOSDs) (rados.Change, error) {
	if len(req.OSDs) > monproto.MaxNewOSDs {
		return rados.Change{}, rados.Errorf(rados.TooLarge, "a preview takes up to %d new OSDs", monproto.MaxNewOSDs)
	}
	return d.try(ctx, func(scratch *monstate.State, now *census) (r monstate.Result) {
		for _, osd := range req.OSDs {
			id, boot := scratch.NextOSD(), osd.Boot
			boot.Disk, boot.Addr, now.osds[id] = rados.NewUUID(), "new:1", osdCount{room: osd.Room}
			if r = scratch.Apply(monstate.Command{From: id, Boot: &boot}); r.Err != nil {
				break
			}
		}
		return r
	})
}

// try says what apply, on a copy of the state, would move.
func (d *Monitor) try(ctx context.Context, apply func(*monstate.State, *census) monstate.Result) (rados.Change, error) {
	if err := d.node.barrier(ctx); err != nil {
		return rados.Change{}, err
	}
	d.awaitReports(ctx, (*survey).allCounted)
	var (
		scratch *monstate.State
		now     *census
		err     error
	)
	d.survey(func(s *survey) {
		now = s.census()
		scratch, err = s.state.Clone()
	})
	if err != nil {
		return rados.Change{}, err
	}
	before, err := scratch.Outlook()
	if err != nil {
		return rados.Change{}, err
	}
	r := apply(scratch, now)
	if r.Err != nil {
		return rados.Change{}, r.Err
	}
	after, err := scratch.Outlook()
	if err != nil {
		return rados.Change{}, err
	}
	change, err := now.compare(before, after)
	change.Notes = listed(slices.Concat(r.Notes, change.Notes))
	return change, err
}

// compare says what it takes to get from one map to another.
func (c *census) compare(before, after *clustermap.Map) (rados.Change, error) {
	change := rados.Change{Epoch: c.m.Epoch, DryRun: true, OSDs: []rados.OSDChange{}}
	takers, unknown := c.countMoves(&change, before, after)
	was, will := c.loads(before), c.loads(after)
	var over, tight, silent []rados.OSDID
	for _, osd := range after.OSDs {
		id, fill := osd.ID, c.osds[osd.ID]
		used := c.usedWith(id, will[id])
		change.OSDs = append(change.OSDs, rados.OSDChange{
			ID: id, Capacity: fill.capacity(), UsedBefore: fill.used, UsedAfter: used, PGsBefore: was[id].pgs, PGsAfter: will[id].pgs,
		})
		switch room := fill.capacity() - used; {
		case !takers[id] || will[id].bytes <= was[id].bytes: // The change is not to blame.
		case fill.capacity() == 0:
			silent = append(silent, id)
		case room < noRoom:
			over = append(over, id)
		case nearFull(used, room):
			tight = append(tight, id)
		}
	}
	fill := func(id rados.OSDID) string {
		return units.Format(c.usedWith(id, will[id])) + " of " + units.Format(c.osds[id].capacity())
	}
	if unknown > 0 {
		change.Notes = append(change.Notes, fmt.Sprintf("warning: the size of %d of the PGs that move is not known, and counts as zero", unknown))
	}
	if silent != nil {
		change.Notes = append(change.Notes, "warning: the room on "+monstate.NameOSDs(silent)+" is not known")
	}
	if tight != nil {
		change.Notes = append(change.Notes, "warning: this leaves "+monstate.NameOSDs(tight)+" nearly full"+details(tight, fill))
	}
	if over != nil {
		return change, rados.Errorf(rados.NoSpace, "that would overfill %s%s; add OSDs or remove data first", monstate.NameOSDs(over), details(over, fill))
	}
	return change, nil
}

// countMoves adds up the copies that after places and before does not, and that
// do not exist yet. It returns who takes them, and how many PGs have no known size.
func (c *census) countMoves(change *rados.Change, before, after *clustermap.Map) (takers map[rados.OSDID]bool, unknown int) {
	takers = map[rados.OSDID]bool{}
	for _, pool := range after.Pools {
		was := before.Pool(pool.ID)
		if was == nil {
			continue
		}
		bits := max(pool.PGBits, was.PGBits)
		for i := range 1 << bits {
			pg := rados.PGAt(pool.ID, bits, i)
			part := c.part(pg)
			to := without(without(after.Placement(within(pg, pool.PGBits)), before.Placement(within(pg, was.PGBits))), part.members)
			if len(to) == 0 {
				continue
			}
			change.PGs, change.Copies, change.Bytes = change.PGs+1, change.Copies+len(to), change.Bytes+int64(len(to))*part.share
			if pool.Coded() {
				change.Shards += len(to)
			}
			if !part.known {
				unknown++
			}
			for _, id := range to {
				takers[id] = true
			}
		}
	}
	return takers, unknown
}

// within returns the PG that holds pg when their pool has 1<<bits, which is no more.
func within(pg rados.PGID, bits uint8) rados.PGID {
	return rados.PGAt(pg.Pool, bits, pg.Index()>>(pg.Bits-bits))
}
