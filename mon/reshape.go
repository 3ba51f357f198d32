package mon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// An attempt to merge pauses a pool, so those that fail are spaced out.
const (
	firstMergePause = time.Second
	maxMergePause   = time.Minute
)

// reshaper is the leader's memory of splits and merges.
type reshaper map[rados.PoolID]shape

type shape struct {
	bits      uint8
	pause     time.Duration // After the last attempt to merge at that size.
	notBefore time.Time
}

func (d *Monitor) seal(ctx context.Context, c *wire.Conn, req monproto.Seal) (monproto.None, error) {
	if err := checkBatch(len(req.PGs)); err != nil {
		return monproto.None{}, err
	}
	return monproto.None{}, d.node.propose(ctx, monstate.Command{From: caller(c), Seal: &req}).Err
}

// reshapePools takes each pool that is ready a step towards its number of PGs.
func (d *Monitor) reshapePools(ctx context.Context, shapes reshaper) {
	m := d.node.view.Load().m
	for id := range shapes {
		if m.Pool(id) == nil {
			delete(shapes, id)
		}
	}
	for _, pool := range m.Pools {
		last, known := shapes[pool.ID]
		if !known || last.bits != pool.PGBits {
			last = shape{bits: pool.PGBits}
			if d.reports.prune(m); known {
				d.log.Info("the number of PGs has changed", "pool", pool.Name, "pgs", pool.PGs(), "target", pool.TargetPGs())
			}
		}
		ready := false
		if pool.MergeEpoch != 0 {
			last.notBefore = time.Now().Add(last.pause)
		} else if pool.PendingBits > 0 || pool.PendingBits < 0 && time.Now().After(last.notBefore) {
			d.survey(func(s *survey) { now := s.m.Pool(pool.ID); ready = now != nil && s.checkReshape(now) == nil })
		}
		if ready && d.node.propose(ctx, monstate.Command{Reshape: &monstate.Reshape{Pool: pool.ID, PGBits: pool.PGBits}}).Err == nil {
			last.pause = min(max(2*last.pause, firstMergePause), maxMergePause)
			last.notBefore = time.Now().Add(last.pause)
		}
		shapes[pool.ID] = last
	}
}

// checkReshape says what a pool's next split or merge waits for.
func (s *survey) checkReshape(pool *clustermap.Pool) error {
	if pool.MergeEpoch != 0 {
		return errors.New("its PGs are stopping for that")
	}
	if err := s.state.CheckReshape(pool); err != nil || pool.PendingBits > 0 {
		return err
	}
	for i := range pool.PGs() {
		pg := pool.PG(i)
		r := s.reports.pgs[pg]
		if state, _ := s.classify(pool, pg, &r); state != rados.PGClean && state != rados.PGDegraded {
			return fmt.Errorf("PG %v is %s", pg, state)
		}
	}
	return nil
}

// pendingReshapes describes the pools that do not have their number of PGs yet.
func (s *survey) pendingReshapes() (pending []string) {
	for i := range s.m.Pools {
		pool := &s.m.Pools[i]
		if pool.PendingBits == 0 {
			continue
		}
		text := fmt.Sprintf("pool %q is going from %d to %d PGs", pool.Name, pool.PGs(), pool.TargetPGs())
		if err := s.checkReshape(pool); err != nil {
			text += fmt.Sprintf(" (%v)", err)
		}
		pending = append(pending, text)
	}
	return pending
}
