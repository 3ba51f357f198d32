package mon

import (
	"context"
	"math"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// usage waits for a round of reports, so that it shows what was written before the call.
func (d *Monitor) usage(ctx context.Context, conn *wire.Conn, _ monproto.None) (rados.Usage, error) {
	if err := d.node.barrier(ctx); err != nil {
		return rados.Usage{}, err
	}
	d.awaitRound(ctx)
	var c *census
	d.survey(func(s *survey) { c = s.census() })
	u := c.usage()
	d.onlooker(conn).censorUsage(&u)
	return u, nil
}

func (c *census) usage() rados.Usage {
	u := rados.Usage{Pools: []rados.PoolUsage{}, OSDs: []rados.OSDUsage{}}
	loads, primaries := c.loads(c.m), map[rados.OSDID]int{}
	for _, pool := range c.m.Pools {
		u.Pools = append(u.Pools, c.poolUsage(&pool, loads))
		for i := range pool.PGs() {
			primaries[c.m.Primary(pool.PG(i))]++
		}
	}
	for _, osd := range c.m.OSDs {
		o := c.osds[osd.ID]
		device, _ := c.m.Topology.Device(osd.ID)
		u.OSDs = append(u.OSDs, rados.OSDUsage{
			ID: osd.ID, Class: device.Class, Up: osd.Up, In: osd.In, Size: o.size, Used: o.used, Room: max(o.room, 0),
			PGs: loads[osd.ID].pgs, Primaries: primaries[osd.ID], Maintenance: osd.Maintenance,
		})
		if osd.In {
			u.Size, u.Used, u.Room = u.Size+o.size, u.Used+o.used, u.Room+max(o.room, 0)
		}
	}
	return u
}

func (c *census) poolUsage(pool *clustermap.Pool, loads map[rados.OSDID]load) rados.PoolUsage {
	u := rados.PoolUsage{
		ID: pool.ID, Name: pool.Name, Size: pool.Size, EC: poolprop.Code(pool), Counted: true,
		LimitedBy: rados.NoOSD, MaxBytes: pool.MaxBytes, MaxObjects: pool.MaxObjects,
	}
	placed := map[rados.OSDID]int{}
	for i, p := range c.pgs[pool.ID] {
		u.Objects, u.Bytes, u.Counted = u.Objects+p.objects, u.Bytes+p.bytes, u.Counted && p.known
		u.Raw += p.share * int64(len(p.members))
		for _, id := range c.m.Placement(pool.PG(i)) {
			placed[id]++
		}
	}
	for id, pgs := range placed {
		o := c.osds[id]
		if o.size == 0 {
			u.Counted = false
			continue
		}
		// The room that a move will free is not there yet, but what one will take is spoken for.
		room := max(0, o.capacity()-max(o.used, c.usedWith(id, loads[id])))
		usable := int64(min(float64(room)*float64(coding.Spread(pool))*float64(pool.PGs())/float64(pgs), math.MaxInt64/2))
		if u.LimitedBy == rados.NoOSD || usable < u.Usable || usable == u.Usable && id < u.LimitedBy {
			u.Usable, u.LimitedBy = usable, id
		}
	}
	if left := max(0, pool.MaxBytes-u.Bytes); pool.MaxBytes > 0 && left <= u.Usable {
		u.Usable, u.LimitedBy = left, rados.NoOSD
	}
	return u
}
