//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// checkGrowth fills a pool with small objects, and then restarts an OSD.
func (b *bench) checkGrowth(ctx context.Context, found func(finding)) error {
	few, many := 200_000/b.shrink, 2_000_000/b.shrink
	const batches = 3
	batch := few / 4
	return b.withLab(ctx, shape{osdSize: max(gib, 10*gib/b.shrink), wire: "crc"}, func(l *lab) error {
		var stored int64
		write := func(objects int64) (float64, error) {
			done, err := l.measureObjects(ctx, smallWrites, objects, toolLimit)
			if err != nil {
				return 0, err
			}
			if done.Ops != objects {
				return 0, fmt.Errorf("shoal bench wrote %d objects of %d", done.Ops, objects)
			}
			stored += objects
			say(fmt.Sprintf("%s objects: %s writes/s", whole(float64(stored)), whole(done.rate())))
			return done.rate(), nil
		}
		// rateFrom fills the pool up to start, and measures the batches that follow.
		rateFrom := func(start int64) (float64, error) {
			for stored < start {
				if _, err := write(min(few, start-stored)); err != nil {
					return 0, err
				}
			}
			rates := make(sample, batches)
			for i := range rates {
				var err error
				if rates[i], err = write(batch); err != nil {
					return 0, err
				}
			}
			return rates.median(), nil
		}
		early, err := rateFrom(few - batches*batch/2)
		if err != nil {
			return err
		}
		late, err := rateFrom(many)
		if err != nil {
			return err
		}
		found(keeps(fmt.Sprintf("4 KiB writes/s at %s objects against %s", whole(float64(many)), whole(float64(few))), late, early))

		for _, way := range []struct {
			name string
			stop func(ctx context.Context, osd string) error
		}{{"a clean stop", l.stop}, {"`kill -9` under load", l.killBusy}} {
			took, err := l.restart(ctx, way.stop)
			if err != nil {
				return err
			}
			const limit = 5
			found(finding{
				fmt.Sprintf("Restart of an OSD with %s objects, after %s", whole(float64(many)), way.name),
				fmt.Sprintf("%.2f s", took.Seconds()), fmt.Sprintf("under %d s", limit), took.Seconds() < limit,
			})
		}
		return nil
	})
}

// probePrimary asks an object's primary whether it exists, and says which OSD answered.
func (l *lab) probePrimary(ctx context.Context) (int, error) {
	out, err := l.run(ctx, "locate", pool+"/probe", "--json")
	if err != nil {
		return 0, err
	}
	var place struct {
		Primary *int
		Exists  *bool
	}
	if err := json.Unmarshal([]byte(out), &place); err != nil || place.Primary == nil || place.Exists == nil {
		return 0, fmt.Errorf("shoal locate names no primary that answers:\n%s", tail(out))
	}
	return *place.Primary, nil
}

// restart times an OSD from its start until it is up, every PG is clean, and it
// answers as a primary again.
func (l *lab) restart(ctx context.Context, stop func(ctx context.Context, osd string) error) (time.Duration, error) {
	id, err := l.probePrimary(ctx)
	if err != nil {
		return 0, err
	}
	osd := osdName(id)
	leads := func(want bool) func() (bool, error) {
		return func() (bool, error) {
			primary, err := l.probePrimary(ctx)
			return (primary == id) == want, err
		}
	}
	if err := stop(ctx, osd); err != nil {
		return 0, err
	}
	// Until the cluster has noticed, it would pass for settled.
	if err := await(ctx, osd+" to be marked down", 50*time.Millisecond, leads(false)); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := finish(l.shoal, "lab", "start", l.dir, osd, "--timeout", startLimit.String()); err != nil {
		return 0, err
	}
	listening := time.Since(start)
	if err := l.settle(ctx); err != nil {
		return 0, err
	}
	clean := time.Since(start)
	if err := await(ctx, osd+" to be a primary again", 50*time.Millisecond, leads(true)); err != nil {
		return 0, err
	}
	took := time.Since(start)
	say(fmt.Sprintf("%s listened after %.2f s, and every PG was clean after %.2f s", osd, listening.Seconds(), clean.Seconds()))
	return took, nil
}

func (l *lab) stop(_ context.Context, osd string) error {
	return finish(l.shoal, "lab", "stop", l.dir, osd)
}

// killBusy kills an OSD amid writes, so that it has a journal to replay. The
// writes end with it, so that it has next to nothing to catch up on.
func (l *lab) killBusy(ctx context.Context, osd string) error {
	pid, err := daemonPID(l.dir, osd)
	if err != nil {
		return err
	}
	writing, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, failure = l.measureObjects(writing, smallWrites, gib/smallWrites.size, toolLimit)
	}()
	select {
	case <-ended:
		return errors.Join(errors.New("the writes ended before the kill"), failure)
	case <-time.After(3 * time.Second):
	}
	err = syscall.Kill(pid, syscall.SIGKILL)
	stop()
	<-ended
	return err
}
