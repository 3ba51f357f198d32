package dashboard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxPoints  = 300 // As many as the page plots.
	maxSlowOps = 100
)

// point is the load at one moment.
type point struct {
	Serial uint64  `json:"serial"`
	Time   float64 `json:"time"` // As history.now gives it.
	rados.Load
	Slowest float64 `json:"slowest_ms"` // The highest of the OSDs' mean latencies.
}

// history keeps the latest points, so that a tab that is opened later has plots at once.
type history struct {
	mu     sync.Mutex
	serial uint64
	points []point
}

// now is in seconds. It is the wall clock, so that a sleep leaves a gap in the plots.
func (*history) now() float64 { return float64(time.Now().UnixMilli()) / 1000 }

func (h *history) add(top *rados.Top) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.serial++
	p := point{Serial: h.serial, Time: h.now(), Load: top.Total}
	for _, o := range top.OSDs {
		p.Slowest = max(p.Slowest, o.Latency)
	}
	h.points = append(h.points[max(0, len(h.points)+1-maxPoints):], p)
}

func (h *history) after(serial uint64) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(append([]point{}, h.points...), func(p point) bool { return p.Serial <= serial })
}

// heard keeps a cluster that is out of reach from passing for an idle one.
func heard(m *clustermap.Map, silent []rados.OSDID) error {
	if slices.ContainsFunc(m.OSDs, func(o clustermap.OSD) bool { return o.Up && !slices.Contains(silent, o.ID) }) {
		return nil
	}
	return errors.New("no OSD answers")
}

func askLoad(ctx context.Context, client *librados.Client, h *history) (*rados.Top, error) {
	top, err := client.Top(ctx)
	if err == nil {
		err = heard(clustermap.Of(client), top.Silent)
	}
	if err != nil {
		return nil, err
	}
	h.add(top)
	return top, nil
}

func askSlowOps(ctx context.Context, client *librados.Client) (*rados.SlowOps, error) {
	slow, err := client.SlowOps(ctx)
	if err == nil {
		err = heard(clustermap.Of(client), slow.Silent)
	}
	if err != nil {
		return nil, err
	}
	slow.Ops = slow.Ops[:min(len(slow.Ops), maxSlowOps)]
	return slow, nil
}
