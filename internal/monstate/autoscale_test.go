package monstate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// scaled is a cluster whose pools hold some bytes. It keeps no placements, so a
// change of the number of PGs is done at once.
type scaled struct {
	*State
	uses map[rados.PoolID]Use
}

type scaledPool struct {
	pgs   int
	bytes int64
}

func newScaled(t *testing.T, osds int, pools ...scaledPool) scaled {
	s := scaled{cluster(t, osds), map[rados.PoolID]Use{}}
	for i, pool := range pools {
		p := ok(s.newPool(monproto.CreatePool{Name: fmt.Sprint("p", i), PGs: pool.pgs}))(t)
		p.Autoscale, s.uses[p.ID] = true, Use{Bytes: pool.bytes, Complete: true}
		s.put(p)
	}
	return s
}

func (s scaled) put(p clustermap.Pool) {
	s.m = mustApply(s.m, &clustermap.Increment{Epoch: s.m.Epoch + 1, Pools: []clustermap.Pool{p}})
}

// settle carries out the autoscaler's opinions, and returns each pool's PGs and the number of changes.
func (s scaled) settle(t *testing.T) (pgs []int, changes int) {
	for ; changes <= 3*len(s.m.Pools); changes++ {
		list := s.Scalings(ReachOf(s.m), s.uses, func(rados.OSDID) int64 { return 1 << 40 })
		i := slices.IndexFunc(list, func(sc Scaling) bool { return sc.To != sc.From })
		if i < 0 {
			for _, p := range s.m.Pools {
				pgs = append(pgs, p.PGs())
			}
			return pgs, changes
		}
		p := *s.m.Pool(list[i].Pool)
		p.PGBits = ok(pgBits(list[i].To))(t)
		s.put(p)
	}
	t.Fatalf("it flaps: %+v", s.m.Pools)
	return nil, 0
}

func TestAutoscalerChoices(t *testing.T) {
	const tera = 1 << 40
	for name, c := range map[string]struct {
		osds  int
		pools []scaledPool
		want  []int
	}{
		"a full lab":               {5, []scaledPool{{32, tera}}, []int{32}},
		"a grown cluster":          {48, []scaledPool{{32, 10 * tera}}, []int{2048}},
		"a small pool":             {48, []scaledPool{{32, 1 << 30}}, []int{32}},
		"by shares":                {48, []scaledPool{{32, 3 * tera}, {32, tera}, {32, tera / 100}}, []int{1024, 256, 32}},
		"nearly right":             {48, []scaledPool{{1024, 10 * tera}}, []int{1024}},
		"empty, and in no way":     {48, []scaledPool{{2048, 0}}, []int{2048}},
		"empty, and in the way":    {48, []scaledPool{{8192, 0}, {32, 10 * tera}}, []int{64, 2048}},
		"a shrunken cluster":       {6, []scaledPool{{2048, tera}}, []int{512}},
		"the least are not merged": {3, slices.Repeat([]scaledPool{{32, 0}}, 20), slices.Repeat([]int{32}, 20)},
	} {
		if got, _ := newScaled(t, c.osds, c.pools...).settle(t); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAutoscalerHeedsRulesBoundsAndGaps(t *testing.T) {
	s := newScaled(t, 24, scaledPool{32, 1 << 44}, scaledPool{4096, 0})
	fixed := s.m.Pools[1]
	fixed.Autoscale = false
	s.put(fixed)
	if got, _ := s.settle(t); !slices.Equal(got, []int{32, 4096}) {
		t.Errorf("beside a pool that packs the OSDs: %v", got)
	}

	s = newScaled(t, 24, scaledPool{32, 1 << 44}, scaledPool{32, 0})
	s.uses[2] = Use{}
	if _, changes := s.settle(t); changes > 0 {
		t.Error("a pool was changed beside one that is not counted")
	}

	s.uses[2] = Use{Bytes: 1 << 50, Complete: true}
	spec := s.m.Topology.Spec()
	for i := range spec.Devices[:6] {
		spec.Devices[i].Class = "nvme"
	}
	take := spec.Rules[0].Takes[0]
	for i, class := range []string{"nvme", "ssd"} {
		take.Class = class
		spec.Rules = append(spec.Rules, placement.Rule{Name: class, Takes: []placement.Take{take}})
		p := s.m.Pools[i]
		p.Rule = class
		s.m = mustApply(s.m, &clustermap.Increment{Epoch: s.m.Epoch + 1, Topology: ok(placement.New(spec))(t), Pools: []clustermap.Pool{p}})
	}
	if got, _ := s.settle(t); !slices.Equal(got, []int{256, 512}) {
		t.Errorf("with 6 and 18 OSDs to themselves: %v", got)
	}
}

func TestAutoscalerNeverTurnsBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		pools := make([]scaledPool, 1+rng.IntN(5))
		for i := range pools {
			pools[i] = scaledPool{1 << rng.IntN(11), rng.Int64N(1 << (20 + rng.IntN(26)))}
		}
		s := newScaled(t, 3+rng.IntN(20), pools...)
		direction := make([]int, len(pools))
		last, _ := s.settle(t)
		for range 20 {
			for i, p := range pools {
				s.uses[rados.PoolID(i+1)] = Use{Bytes: int64(float64(p.bytes) * (0.8 + 0.4*rng.Float64())), Complete: true}
			}
			now, _ := s.settle(t)
			for i := range now {
				if step := now[i] - last[i]; step*direction[i] < 0 {
					t.Fatalf("%+v: pool %d turned back from %d to %d PGs", pools, i, last[i], now[i])
				} else if step != 0 {
					direction[i] = step
				}
			}
			last = now
		}
	}
}
