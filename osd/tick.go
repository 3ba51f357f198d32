package osd

import "time"

const (
	tickEvery = 25 * time.Millisecond
	// quietEvery is how often a quiet PG gets a tick.
	quietEvery = time.Second
)

func (o *daemon) tick() {
	timer := time.NewTimer(tickEvery)
	defer timer.Stop()
	w := worker{o: o, ticks: true}
	var list []*group
	var stirred chan struct{} // Set while all PGs are quiet.
	for sweepAt := time.Now(); ; {
		select {
		case <-o.ctx.Done():
			return
		case <-stirred:
			stirred = nil
			timer.Reset(tickEvery)
			continue
		case <-timer.C:
		}
		timer.Reset(tickEvery)
		if o.groups.changed.Swap(false) {
			list = o.groups.all(list)
		}
		quiet, sweep := true, time.Until(sweepAt) <= 0
		if sweep {
			sweepAt = time.Now().Add(quietEvery)
		}
		for _, g := range list {
			if (sweep || !g.quiet.Load()) && w.enter(g) {
				g.pg.Tick(&w.step)
				g.quiet.Store(g.pg.Quiet())
				w.leave(g)
			}
			quiet = quiet && g.quiet.Load()
		}
		w.flush()
		if stirred = nil; quiet {
			stirred = o.groups.stirred
			timer.Reset(time.Until(sweepAt))
		}
	}
}
