package bench

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

const scratchPrefix = "speedtest-"

// ScratchPool names the pool that a speedtest makes for itself. Any twelve letters
// pass for an id, so the name ends in a checksum, which one that a person chose lacks.
func (r RunID) ScratchPool() string {
	return fmt.Sprintf("%s%s-%08x", scratchPrefix, r, crc32.ChecksumIEEE([]byte(r)))
}

// RunOfPool is the inverse of ScratchPool.
func RunOfPool(pool string) (RunID, bool) {
	run, _, _ := strings.Cut(strings.TrimPrefix(pool, scratchPrefix), "-")
	return RunID(run), runName.MatchString(run) && RunID(run).ScratchPool() == pool
}

// Peak is the best that one kind of op reached.
type Peak struct {
	Op   string `json:"op"`
	Size int64  `json:"size"`
	Level
	Limited bool       `json:"limited"` // The rate had not levelled off at the highest concurrency allowed.
	OSDs    []OSDShare `json:"osds"`
	Levels  []Level    `json:"levels"`
}

// Level is the outcome at one concurrency.
type Level struct {
	Concurrency int `json:"concurrency"`
	Figures
}

// OSDShare has the ops for which one OSD was the primary.
type OSDShare struct {
	OSD            rados.OSDID `json:"osd"`
	Share          float64     `json:"share"`
	OpsPerSecond   float64     `json:"ops_per_second"`
	BytesPerSecond float64     `json:"bytes_per_second"`
	MeanLatency    float64     `json:"mean_ms"`
}

const (
	maxLevel      = 1024
	maxLevelBytes = 512 << 20 // In flight.
	growth        = 1.05      // Less than this is noise.
	flatLevels    = 2         // One level without growth may be a hiccup.
)

// Speedtest finds the best rates for objects of one size.
type Speedtest struct{ *Bench }

// NewSpeedtest sizes a set of objects for room. Each level lasts for step. Tests
// that share a run need different numbers.
func NewSpeedtest(store Store, run RunID, number int, size int64, step time.Duration, room int64) (*Speedtest, error) {
	load := Load{Kind: Mixed, Sizes: Sizes{size, size}, Concurrency: 1, Duration: step}
	if load.Fit(room) != nil {
		return nil, fmt.Errorf("the pool has room for %s, which is too little for objects of %s; give a smaller --size", units.Format(room), units.Format(size))
	}
	return &Speedtest{newBench(store, run.prefix(number), load)}, nil
}

// Climb doubles the concurrency of Put or Get until the rate stops growing, and
// tells reached of each level. Prepare must have succeeded.
func (s *Speedtest) Climb(ctx context.Context, op Op, reached func(Level)) (*Peak, error) {
	s.load.Mix = Mix{}
	s.load.Mix[op] = 1
	limit := min(maxLevel, maxLevelBytes/s.load.Sizes.Max)
	if op == Put {
		limit = min(limit, s.load.Objects)
	}
	peak := &Peak{Op: op.String(), Size: s.load.Sizes.Max}
	return peak, peak.climb(int(limit), func(concurrency int) (Figures, []OSDShare, error) {
		figures, shares, err := s.level(ctx, concurrency)
		if err == nil {
			reached(Level{concurrency, figures})
		}
		return figures, shares, err
	})
}

func (p *Peak) climb(limit int, try func(concurrency int) (Figures, []OSDShare, error)) error {
	flat := 0
	for concurrency := 1; concurrency <= limit && flat < flatLevels; concurrency *= 2 {
		figures, shares, err := try(concurrency)
		if err != nil {
			return err
		}
		if flat++; figures.OpsPerSecond > p.OpsPerSecond*growth {
			flat = 0
		}
		level := Level{concurrency, figures}
		if p.Levels = append(p.Levels, level); figures.OpsPerSecond > p.OpsPerSecond {
			p.Level, p.OSDs = level, shares
		}
	}
	p.Limited = flat == 0
	return nil
}

func (s *Speedtest) level(ctx context.Context, concurrency int) (Figures, []OSDShare, error) {
	s.load.Concurrency = concurrency
	used := make([]struct{ ops, busy atomic.Int64 }, len(s.slots))
	m := s.measurement(nil)
	m.observe = func(o outcome, took time.Duration) {
		used[o.target].ops.Add(1)
		used[o.target].busy.Add(int64(took))
	}
	result, err := s.measure(ctx, m)
	if err != nil {
		return Figures{}, nil, err
	}
	for _, o := range result.Ops {
		if len(o.Messages) > 0 {
			return Figures{}, nil, fmt.Errorf("%d of the ops failed with %d in flight; the first: %s", o.Timeline.total().Errors, concurrency, o.Messages[0])
		}
	}
	figures := result.figures()
	p, hasOSDs := s.store.(Pool)
	if !hasOSDs {
		return figures, []OSDShare{}, nil
	}
	byOSD := map[rados.OSDID]sum{}
	for i := range used {
		at, err := p.pool.Locate(s.slots[i].name)
		if err != nil {
			return Figures{}, nil, err
		}
		all := byOSD[at.Primary]
		all.merge(sum{Ops: used[i].ops.Load(), Busy: time.Duration(used[i].busy.Load())})
		byOSD[at.Primary] = all
	}
	var shares []OSDShare
	for _, o := range clustermap.Of(p.pool.Client()).OSDs {
		share := float64(byOSD[o.ID].Ops) / float64(max(1, figures.Ops))
		shares = append(shares, OSDShare{o.ID, share, share * figures.OpsPerSecond, math.Round(share * figures.BytesPerSecond), byOSD[o.ID].mean()})
	}
	return figures, shares, nil
}
