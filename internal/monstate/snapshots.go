package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// keptSnapAnswers is generous: programs make snapshots by the thousand, and a
// retry that is not recognised leaves one behind that nobody knows of.
const keptSnapAnswers = 4096

// snapAnswer remembers a change of snapshots, for its retries.
type snapAnswer struct {
	Request rados.UUID
	Reply   monproto.SnapshotReply
}

func (s *State) snapAnswered(request rados.UUID) (monproto.SnapshotReply, bool) {
	for i := range s.snapAnswers {
		if a := &s.snapAnswers[i]; a.Request == request {
			return a.Reply, true
		}
	}
	return monproto.SnapshotReply{}, false
}

func (s *State) rememberSnap(request rados.UUID, reply monproto.SnapshotReply) {
	if request != (rados.UUID{}) {
		s.snapAnswers = append(s.snapAnswers[max(0, len(s.snapAnswers)-keptSnapAnswers+1):], snapAnswer{request, reply})
	}
}

// snapIncrement starts the epoch that changes a pool's snapshots. It moves no PG.
func (s *State) snapIncrement(id rados.PoolID) (*clustermap.Increment, error) {
	pool := s.m.Pool(id)
	if pool == nil {
		return nil, errNoPool(id)
	}
	inc := s.increment()
	inc.Pools = []clustermap.Pool{*pool}
	inc.Pools[0].SnapEpoch = inc.Epoch
	return inc, nil
}

// CreateSnapshot adds a snapshot, which holds from the epoch that it returns.
func (s *State) CreateSnapshot(req monproto.CreateSnapshot) (monproto.SnapshotReply, error) {
	if reply, ok := s.snapAnswered(req.Request); ok {
		return reply, nil
	}
	inc, err := s.snapIncrement(req.Pool)
	if err == nil {
		err = s.checkNewSnapshot(req)
	}
	if err != nil {
		return monproto.SnapshotReply{}, err
	}
	pool := &inc.Pools[0]
	pool.LastSnap++
	inc.Snapshots = []clustermap.Snapshot{{Pool: pool.ID, Set: req.Set, ID: pool.LastSnap, Name: req.Name, Owner: req.Of.Namespace, Created: s.now}}
	s.advance(inc)
	reply := monproto.SnapshotReply{Epoch: inc.Epoch, Snapshot: inc.Snapshots[0]}
	s.rememberSnap(req.Request, reply)
	return reply, nil
}

func (s *State) checkNewSnapshot(req monproto.CreateSnapshot) error {
	if len(s.m.Snapshots) >= rados.MaxSnapshots {
		return rados.Errorf(rados.TooLarge, "the cluster has %d snapshots, which is the limit; remove some first", rados.MaxSnapshots)
	}
	if req.Set != 0 {
		if req.Name != "" {
			return rados.Errorf(rados.Invalid, "a snapshot of a set has no name; keep its id instead")
		}
		return nil
	}
	if err := clustermap.CheckSnapshotName(req.Name); err != nil {
		return err
	}
	if slices.ContainsFunc(s.m.SnapshotsOf(req.Pool, 0), func(o clustermap.Snapshot) bool { return o.Name == req.Name }) {
		return rados.Errorf(rados.Exists, "the pool already has a snapshot named %q", req.Name)
	}
	return nil
}

// RemoveSnapshots removes one snapshot or all of a set, and returns an epoch without them.
func (s *State) RemoveSnapshots(req monproto.RemoveSnapshots) (rados.Epoch, error) {
	if reply, ok := s.snapAnswered(req.Request); ok {
		return reply.Epoch, nil
	}
	inc, err := s.snapIncrement(req.Pool)
	if err != nil {
		return 0, err
	}
	for _, snap := range s.m.SnapshotsOf(req.Pool, req.Set) {
		if (req.ID == 0 || req.ID == snap.ID) && snap.Owner == req.Of.Namespace {
			inc.RemovedSnapshots = append(inc.RemovedSnapshots, clustermap.Snapshot{Pool: snap.Pool, Set: snap.Set, ID: snap.ID})
		}
	}
	switch {
	case len(inc.RemovedSnapshots) > 0:
		s.advance(inc)
	case req.ID != 0:
		return 0, rados.Errorf(rados.NoSnapshot, "there is no snapshot with id %d", req.ID)
	}
	s.rememberSnap(req.Request, monproto.SnapshotReply{Epoch: s.m.Epoch})
	return s.m.Epoch, nil
}
