package librados

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// A LoadOption changes what Top or SlowOps returns.
type LoadOption func(*loadSettings)

type loadSettings struct{ age time.Duration }

// OlderThan has SlowOps list the ops that have waited that long. The default is a second.
func OlderThan(age time.Duration) LoadOption { return func(s *loadSettings) { s.age = age } }

// Top returns the load of the last two or three seconds. It needs an admin's key, but
// no monitor. An OSD that takes over a second to answer is named, and left out.
func (c *Client) Top(ctx context.Context, _ ...LoadOption) (*rados.Top, error) {
	m := c.mons.Map()
	var all meter.Sample
	var osds meter.Table[rados.OSDID]
	silent, err := askOSDs(ctx, c, m, control.LoadCall, control.None{}, func(id rados.OSDID, s *meter.Sample) {
		all.Merge(s, 1)
		osds.Rows = append(osds.Rows, meter.Row[rados.OSDID]{Of: id, Count: s.Total})
	})
	if err != nil {
		return nil, adminError(err, "sample the load")
	}
	all.Trim(meter.MaxRows)
	slices.SortFunc(osds.Rows, func(a, b meter.Row[rados.OSDID]) int { return cmp.Compare(a.Of, b.Of) })
	osds.Trim(len(osds.Rows))
	names := c.images.lookUp(ctx, c, all.Images.Rows)
	return &rados.Top{
		Total: loadOf(&all.Total), Silent: silent,
		Clients: rowsOf(&all.Clients, func(who meter.Client, n *meter.Count, other bool) rados.ClientLoad {
			return rados.ClientLoad{Caller: who.Caller, Load: loadOf(n), Capped: n.Capped > 0, Other: other}
		}),
		Images: rowsOf(&all.Images, func(image meter.Image, n *meter.Count, other bool) rados.ImageLoad {
			namespace, _ := namespaces.CutAnnex(image.Namespace, namespaces.Images)
			return rados.ImageLoad{Pool: poolName(m, image.Pool), Namespace: namespace, Image: names[image], Load: loadOf(n), Other: other}
		}),
		Pools: rowsOf(&all.Pools, func(pool rados.PoolID, n *meter.Count, other bool) rados.PoolLoad {
			return rados.PoolLoad{Pool: poolName(m, pool), Load: loadOf(n), Other: other}
		}),
		OSDs: rowsOf(&osds, func(id rados.OSDID, n *meter.Count, _ bool) rados.OSDLoad {
			return rados.OSDLoad{OSD: id, Load: loadOf(n), Queue: mean(n, meter.Queue), Disk: mean(n, meter.Disk), Replica: mean(n, meter.Replica)}
		}),
	}, nil
}

func rowsOf[K comparable, R any](t *meter.Table[K], row func(of K, n *meter.Count, other bool) R) []R {
	rows := make([]R, 0, len(t.Rows)+1)
	for i := range t.Rows {
		rows = append(rows, row(t.Rows[i].Of, &t.Rows[i].Count, false))
	}
	if t.Other.Work() > 0 {
		var none K
		rows = append(rows, row(none, &t.Other, true))
	}
	return rows
}

func loadOf(n *meter.Count) rados.Load {
	return rados.Load{
		IOPS: n.Reads + n.Writes, Reads: n.Reads, Writes: n.Writes, ReadBytes: n.ReadBytes, WriteBytes: n.WriteBytes,
		Latency: mean(n, meter.Queue) + mean(n, meter.Disk) + mean(n, meter.Replica),
	}
}

// mean is in milliseconds.
func mean(n *meter.Count, s meter.Stage) float64 {
	if ops := n.Reads + n.Writes; ops > 0 {
		return 1000 * n.Seconds[s] / ops
	}
	return 0
}

func poolName(m *clustermap.Map, id rados.PoolID) string {
	if pool := m.Pool(id); pool != nil {
		return pool.Name
	}
	if id == 0 {
		return ""
	}
	return "#" + strconv.FormatUint(uint64(id), 10)
}

// SlowOps returns the ops that OSDs have yet to answer, and what each waits for.
// It asks them as Top does.
func (c *Client) SlowOps(ctx context.Context, opts ...LoadOption) (*rados.SlowOps, error) {
	s := loadSettings{age: time.Second}
	for _, opt := range opts {
		opt(&s)
	}
	all := &rados.SlowOps{Ops: []rados.SlowOp{}}
	var err error
	all.Silent, err = askOSDs(ctx, c, c.mons.Map(), control.OpsCall, control.Ops{Age: s.age}, func(_ rados.OSDID, slow *rados.SlowOps) {
		all.Ops, all.Total = append(all.Ops, slow.Ops...), all.Total+slow.Total
	})
	if err != nil {
		return nil, adminError(err, "list the slow ops")
	}
	slices.SortStableFunc(all.Ops, func(a, b rados.SlowOp) int { return cmp.Compare(b.Age, a.Age) })
	return all, nil
}

const (
	askPatience  = time.Second
	parallelAsks = 256
)

// askOSDs makes a call to each OSD that is up, and passes take one answer at a time.
func askOSDs[Req, Rep any](ctx context.Context, c *Client, m *clustermap.Map, call wire.Method[Req, Rep], req Req, take func(rados.OSDID, *Rep)) (silent []rados.OSDID, _ error) {
	if who := c.keys.Identity(); who.Role != auth.Admin {
		return nil, rados.Errorf(rados.Permission, "that takes an admin's key, and this is the key of %v", who)
	}
	if err := c.osds.Ended(); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(parallelAsks)
	silent = []rados.OSDID{}
	for i := range m.OSDs {
		osd := &m.OSDs[i]
		if !osd.Up {
			continue
		}
		g.Go(func() error {
			brief, cancel := context.WithTimeout(ctx, askPatience)
			defer cancel()
			rep, _, err := control.Ask(brief, osd.Addr, c.keys, auth.OSDIdentity(osd.ID), call, req)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				take(osd.ID, &rep)
			case errors.Is(err, rados.Permission):
				return err
			default:
				silent = append(silent, osd.ID)
			}
			return ctx.Err()
		})
	}
	err := g.Wait()
	slices.Sort(silent)
	return silent, err
}
