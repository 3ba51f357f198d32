package librados

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Snapshot is the state of a whole pool, or of a set of its objects, at one moment.
type Snapshot struct {
	ID      rados.SnapID // A pool never gives one out twice.
	Name    string       // Only a snapshot of the whole pool has one.
	Created time.Time    // By a monitor's clock.
}

func snapshotOf(s clustermap.Snapshot) Snapshot {
	return Snapshot{s.ID, s.Name, time.UnixMilli(s.Created)}
}

// InSnapshotSet selects a set of objects that has snapshots of its own, such as
// those of one image. A set belongs to the Pool's namespace, and needs no
// creating. An object joins it with its first write through such a Pool, and
// stays in it until it is removed. Meanwhile a write in another set gives
// fs.ErrInvalid. The set's snapshots say nothing about other objects. The empty
// name stands for no set.
func InSnapshotSet(name string) PoolOption {
	return func(p *poolSettings) error {
		p.setName = name
		return nil
	}
}

func (p *Pool) nameOfSet() monproto.SetName {
	if p.set == 0 {
		return monproto.SetName{}
	}
	return monproto.SetName{Namespace: p.namespace, Name: p.setName}
}

// AtSnapshot has reads and listings see a snapshot of the Pool's set or of the
// whole pool. They give ErrNoSnapshot once it is removed, and writes give
// fs.ErrInvalid. Zero stands for the present.
func AtSnapshot(id rados.SnapID) PoolOption {
	return func(p *poolSettings) error {
		p.snap = id
		return nil
	}
}

// A SnapshotOption changes a call on snapshots.
type SnapshotOption func(*snapshotSettings)

type snapshotSettings struct{ ownWritesOnly bool }

// OwnWritesOnly has CreateSnapshot return without asking every placement group.
// This client's later writes are still outside the snapshot, but for a moment
// those of others may yet fall inside. The only writer of a set needs no more.
func OwnWritesOnly() SnapshotOption { return func(s *snapshotSettings) { s.ownWritesOnly = true } }

// CreateSnapshot takes a snapshot of the Pool's set, for which name must be
// empty. Without a set it takes one of the whole pool, with all its namespaces,
// which needs an admin's key and a name that the pool's other snapshots lack.
//
// The snapshot has every write that was done before the call, and none that
// starts after it. It copies no data. If the snapshot was made but a placement
// group has not answered when ctx ends, it is returned beside the error.
func (p *Pool) CreateSnapshot(ctx context.Context, name string, opts ...SnapshotOption) (Snapshot, error) {
	var s snapshotSettings
	for _, opt := range opts {
		opt(&s)
	}
	snap, err := p.client.mons.CreateSnapshot(ctx, monproto.CreateSnapshot{Pool: p.id, Set: p.set, Of: p.nameOfSet(), Name: name})
	if err != nil {
		return Snapshot{}, p.fail("create a snapshot of", "", monError(err))
	}
	if !s.ownWritesOnly {
		err = p.fail("announce the new snapshot of", "", p.spreadEpoch(ctx))
	}
	return snapshotOf(snap), err
}

// parallelProbes is how many PGs spreadEpoch asks at once.
const parallelProbes = 128

// spreadEpoch returns once every PG's primary has the client's map, since none
// answers an op before it has the op's epoch.
func (p *Pool) spreadEpoch(ctx context.Context) error {
	pool := p.client.mons.Map().Pool(p.id)
	if pool == nil {
		return ErrNoPool
	}
	p = p.bare()
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelProbes)
	for i := range pool.PGs() {
		g.Go(func() error {
			req := p.request(osdproto.List, "")
			req.Key = object.Key{Hash: pool.PG(i).End(), Namespace: p.namespace} // Next to nothing follows.
			_, err := p.run(ctx, &req)
			return err
		})
	}
	return g.Wait()
}

// Snapshots lists the snapshots of the Pool's set, or without one those of the
// whole pool, oldest first. It asks the monitors.
func (p *Pool) Snapshots(ctx context.Context, _ ...SnapshotOption) ([]Snapshot, error) {
	m, err := p.client.mons.Refresh(ctx)
	if err == nil && m.Pool(p.id) == nil {
		err = ErrNoPool
	}
	if err == nil {
		err = p.client.osds.Rights().Check(m, auth.Read, p.place())
	}
	if err != nil {
		return nil, p.fail("list the snapshots of", "", monError(err))
	}
	all := m.SnapshotsOf(p.id, p.set)
	snaps := slices.Grow([]Snapshot(nil), len(all))
	for _, s := range all {
		snaps = append(snaps, snapshotOf(s))
	}
	return snaps, nil
}

// RemoveSnapshot removes one of those that Snapshots lists, or gives
// ErrNoSnapshot. The OSDs free what only it held in the background.
func (p *Pool) RemoveSnapshot(ctx context.Context, id rados.SnapID, _ ...SnapshotOption) error {
	err := ErrNoSnapshot
	if id != 0 {
		err = p.client.mons.RemoveSnapshots(ctx, monproto.RemoveSnapshots{Pool: p.id, Set: p.set, Of: p.nameOfSet(), ID: id})
	}
	return p.fail("remove a snapshot of", "", monError(err))
}

// RemoveSnapshots removes all snapshots of the Pool's set, if it has any, at once.
// A Pool without a set gives fs.ErrInvalid.
func (p *Pool) RemoveSnapshots(ctx context.Context, _ ...SnapshotOption) error {
	err := invalid("no set is selected; use InSnapshotSet, or remove the pool's own snapshots one by one")
	if p.set != 0 {
		err = p.client.mons.RemoveSnapshots(ctx, monproto.RemoveSnapshots{Pool: p.id, Set: p.set, Of: p.nameOfSet()})
	}
	return p.fail("remove the snapshots of", "", monError(err))
}
