package mon

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// maxPutOff is how many looks in a row may give way to a map that is changing.
	maxPutOff = 4
	// lookRest is how many times as long as a look took the next one waits. A look
	// holds the state still, which in a large cluster must stay rare.
	lookRest = 200
)

// events answers from the leader's state, so that a reader never goes back in time.
func (d *Monitor) events(ctx context.Context, _ *wire.Conn, req monproto.Events) (rep monproto.EventsReply, err error) {
	if err := d.node.barrier(ctx); err != nil {
		return rep, err
	}
	ctx, cancel := context.WithTimeout(ctx, monproto.Hold)
	defer cancel()
	for v := d.node.view.Load(); req.Wait && v.lastEvent <= req.After && v.standing.Leading && ctx.Err() == nil; v = d.node.view.Load() {
		select {
		case <-v.changed:
		case <-ctx.Done():
		}
	}
	d.node.read(func(s *monstate.State) { rep.Events, rep.Newest = s.Events(req.After, req.Last), s.LastEvent() })
	return rep, nil
}

// lookout is what the leader remembers between its looks at the cluster's health.
type lookout struct {
	term   uint64
	ledAt  time.Time
	epoch  rados.Epoch
	putOff int
	next   time.Time
	last   *monstate.Observed // Of the look before, if that saw enough.
}

// logHealth commits what the log cannot derive from commands: the leader, the
// checks and recovery. It keeps out of the way of a failover, which changes the map.
func (d *Monitor) logHealth(ctx context.Context, l *lookout) {
	v, start := d.node.view.Load(), time.Now()
	if v.standing.Term != l.term {
		*l = lookout{term: v.standing.Term, ledAt: start, epoch: v.m.Epoch}
	}
	if v.m.Epoch != l.epoch && l.putOff < maxPutOff {
		l.epoch, l.putOff = v.m.Epoch, l.putOff+1
		return
	}
	quorum, err := d.node.quorum(ctx)
	if err != nil || start.Before(l.next) {
		return
	}
	var logged, agreed monstate.Observed
	var held bool
	d.survey(func(s *survey) {
		logged, held = s.state.Observed(), s.state.HoldsEvents(d.clocks.now())
		agreed = logged
		if s.informed(l.ledAt) {
			now := observed(s.summarize(d.node.id, quorum))
			if l.last != nil {
				agreed = confirm(logged, *l.last, now)
			}
			l.last = &now
		}
		l.epoch, l.putOff, l.next = s.m.Epoch, 0, start.Add(lookRest*time.Since(s.now))
	})
	agreed.Leader, agreed.Term = d.node.id, l.term
	if held || agreed.Term != logged.Term || (agreed.Recovering > 0) != (logged.Recovering > 0) || !sameChecks(agreed.Checks, logged.Checks) {
		d.node.propose(ctx, monstate.Command{Observed: &agreed}) // After a failure, the next look tries again.
	}
}

// informed is false while a monitor that has led since ledAt may only have yet to hear from some OSD.
func (s *survey) informed(ledAt time.Time) bool {
	return s.now.Sub(ledAt) >= reportLife || !slices.ContainsFunc(s.m.OSDs, func(o clustermap.OSD) bool { return o.Up && !s.reporting[o.ID] })
}

// observed keeps the worst check of each name.
func observed(st rados.Status) monstate.Observed {
	o := monstate.Observed{Recovering: st.PGs[rados.PGRecovering]}
	for _, c := range st.Checks {
		raised := monstate.Raised{Name: c.Name, Severity: c.Severity, Cause: monstate.Printable(c.Cause)}
		if !slices.ContainsFunc(o.Checks, func(r monstate.Raised) bool { return r.Name == c.Name }) {
			o.Checks = append(o.Checks, raised)
		}
	}
	return o
}

func hasCheck(list []monstate.Raised, c monstate.Raised) bool {
	return slices.ContainsFunc(list, func(r monstate.Raised) bool { return r.Name == c.Name && r.Severity == c.Severity })
}

func sameChecks(a, b []monstate.Raised) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(c monstate.Raised) bool { return !hasCheck(b, c) })
}

// confirm changes what is logged only where two looks in a row agree, so that
// the moment in which a PG peers is no event.
func confirm(logged, before, now monstate.Observed) monstate.Observed {
	agreed := monstate.Observed{Recovering: logged.Recovering}
	if (before.Recovering > 0) == (now.Recovering > 0) {
		agreed.Recovering = now.Recovering
	}
	for _, c := range now.Checks {
		if hasCheck(before.Checks, c) || hasCheck(logged.Checks, c) {
			agreed.Checks = append(agreed.Checks, c)
		}
	}
	for _, c := range logged.Checks {
		named := func(r monstate.Raised) bool { return r.Name == c.Name }
		if !slices.ContainsFunc(agreed.Checks, named) && (slices.ContainsFunc(before.Checks, named) || slices.ContainsFunc(now.Checks, named)) {
			agreed.Checks = append(agreed.Checks, c)
		}
	}
	// Health is not ok while one problem gives way to the next.
	if len(agreed.Checks) == 0 && len(before.Checks)+len(now.Checks) > 0 {
		agreed.Checks = logged.Checks
	}
	return agreed
}
