package librados

import (
	"context"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// PoolInfo is how a pool is set up. What it holds is in Client.Usage.
type PoolInfo struct {
	ID      rados.PoolID  // It outlasts a rename, and is never reused.
	Name    string        // Unique among the pools, and changed by a rename.
	Size    int           // Copies, or shards of both kinds.
	MinSize int           // A PG with fewer complete copies or shards does not serve.
	Erasure rados.Erasure // Zero for a replicated pool.
	Ack     rados.AckMode // How many copies a write waits for.
	Rule    string        // The name of its placement rule.

	PGs       int  // How many it has now: a power of two.
	TargetPGs int  // Differs from PGs during a split or merge.
	Autoscale bool // The monitors choose the number of PGs.

	MaxBytes   int64     // Zero is no quota.
	MaxObjects int64     // Zero is no quota. Each part of a striped object counts.
	Cap        rados.Cap // For all its clients together.
}

func poolInfoOf(p *clustermap.Pool) PoolInfo {
	return PoolInfo{
		ID: p.ID, Name: p.Name, Size: p.Size, MinSize: p.MinSize, Erasure: p.Erasure, Ack: p.Ack, Rule: p.Rule,
		PGs: p.PGs(), TargetPGs: p.TargetPGs(), Autoscale: p.Autoscale,
		MaxBytes: p.MaxBytes, MaxObjects: p.MaxObjects, Cap: p.Cap,
	}
}

// Pools lists the pools, oldest first. It asks the monitors.
func (c *Client) Pools(ctx context.Context, _ ...AdminOption) ([]PoolInfo, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, adminError(err, "list pools")
	}
	pools := make([]PoolInfo, len(m.Pools))
	for i := range m.Pools {
		pools[i] = poolInfoOf(&m.Pools[i])
	}
	return pools, nil
}

// LookupPool describes the pool of an id, if there is one. It asks nobody, so it may
// not know of the latest change yet. After Pools it knows all that went before.
func (c *Client) LookupPool(id rados.PoolID) (PoolInfo, bool) {
	if pool := c.mons.Map().Pool(id); pool != nil {
		return poolInfoOf(pool), true
	}
	return PoolInfo{}, false
}
