package monstate

import (
	"cmp"
	"math/bits"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

const (
	defaultSize = 3

	// A new pool gets about defaultPerOSD copies of PGs on each OSD, and at least defaultPGs PGs.
	defaultPGs    = 32
	defaultPerOSD = 32

	// These keep the monitors' snapshot, and each OSD's state per PG, small.
	maxPools      = 1024
	maxPoolPGs    = 1 << 18
	maxClusterPGs = 1 << 18
	maxPerOSD     = 8192

	keptAnswers = 256
)

// answer remembers a change of pools, so that its retry is not taken for a clash.
type answer struct {
	Request rados.UUID
	Reply   monproto.PoolReply
}

func (s *State) answered(request rados.UUID) (monproto.PoolReply, bool) {
	for _, a := range s.answers {
		if a.Request == request {
			return a.Reply, true
		}
	}
	return monproto.PoolReply{}, false
}

func (s *State) remember(request rados.UUID, reply monproto.PoolReply) {
	if request != (rados.UUID{}) {
		s.answers = append(s.answers[max(0, len(s.answers)-keptAnswers+1):], answer{request, reply})
	}
}

// CreatePool adds a pool.
func (s *State) CreatePool(req monproto.CreatePool) (monproto.PoolReply, error) {
	if reply, ok := s.answered(req.Request); ok {
		return reply, nil
	}
	pool, err := s.newPool(req)
	if err != nil {
		return monproto.PoolReply{}, err
	}
	inc := s.increment()
	inc.Pools = []clustermap.Pool{pool}
	s.pgs[pool.ID] = make([]pgState, pool.PGs())
	if err := s.commit(inc); err != nil {
		delete(s.pgs, pool.ID)
		return monproto.PoolReply{}, err
	}
	s.roundAt[pool.ID] = s.now
	reply := monproto.PoolReply{Epoch: inc.Epoch, Pool: pool}
	s.remember(req.Request, reply)
	return reply, nil
}

// stripeUnit is the store's block. So an object of a few blocks already has full
// stripes, and a write of one block changes one block of each parity shard.
const stripeUnit = 4096

// newPool fills in the defaults and checks the result.
func (s *State) newPool(req monproto.CreatePool) (clustermap.Pool, error) {
	p := clustermap.Pool{
		ID: s.m.LastPool + 1, Name: req.Name, Size: cmp.Or(req.Size, defaultSize),
		Ack: cmp.Or(req.Ack, rados.AckQuorum), Rule: cmp.Or(req.Rule, placement.DefaultRule),
		Autoscale: req.PGs == 0, MaxBytes: req.MaxBytes, MaxObjects: req.MaxObjects,
	}
	p.MinSize = cmp.Or(req.MinSize, defaultMinSize(p.Size))
	if e := req.Erasure; !e.IsZero() {
		e.Unit = cmp.Or(e.Unit, stripeUnit)
		p.Erasure, p.Size, p.MinSize, p.Ack = e, cmp.Or(req.Size, e.Shards()), cmp.Or(req.MinSize, e.Data+1), cmp.Or(req.Ack, rados.AckAll)
	}
	if err := p.Validate(); err != nil {
		return p, err
	}
	switch {
	case s.m.PoolNamed(p.Name) != nil:
		return p, rados.Errorf(rados.Exists, "pool %q already exists", p.Name)
	case len(s.m.Pools) >= maxPools:
		return p, rados.Errorf(rados.TooLarge, "the cluster has %d pools, which is the limit; remove one first", maxPools)
	}
	err := s.checkRule(p.Rule)
	if err == nil && p.Coded() {
		err = coding.CheckNew(s.m, &p, req.PGs)
	} else if err == nil {
		err = s.m.CheckPlaceable(p.Rule, p.Size)
	}
	if err == nil {
		p.PGBits, err = pgBits(cmp.Or(req.PGs, min(max(defaultPGs, floorPow2(s.countIn()*defaultPerOSD/p.Size)), maxPoolPGs)))
	}
	if err != nil {
		return p, err
	}
	return p, s.checkPGCount(&p)
}

func (s *State) countIn() (osds int) {
	for _, osd := range s.m.OSDs {
		if osd.In {
			osds++
		}
	}
	return osds
}

func pgBits(pgs int) (uint8, error) {
	switch {
	case pgs < 1 || pgs > maxPoolPGs:
		return 0, rados.Errorf(rados.Invalid, "%d PGs is out of range: a pool has 1 to %d", pgs, maxPoolPGs)
	case pgs != floorPow2(pgs):
		return 0, rados.Errorf(rados.Invalid, "%d PGs is not a power of two; use %d or %d", pgs, floorPow2(pgs), 2*floorPow2(pgs))
	}
	return uint8(bits.TrailingZeros(uint(pgs))), nil
}

func floorPow2(n int) int { return 1 << bits.Len(uint(n)) >> 1 }

// checkPGCount holds the limits against a pool that is new or changed, and the others.
func (s *State) checkPGCount(p *clustermap.Pool) error {
	pgs, copies := p.TargetPGs(), p.TargetPGs()*p.Size
	for _, other := range s.m.Pools {
		if n := max(other.PGs(), other.TargetPGs()); other.ID != p.ID {
			pgs, copies = pgs+n, copies+n*other.Size
		}
	}
	const next = "ask for fewer PGs, or remove a pool"
	switch osds := s.countIn(); {
	case pgs > maxClusterPGs:
		return rados.Errorf(rados.TooLarge, "the cluster would have %d PGs, and the limit is %d; %s", pgs, maxClusterPGs, next)
	case copies > osds*maxPerOSD:
		return rados.Errorf(rados.TooLarge, "each OSD would hold about %d PGs, and the limit is %d; %s", copies/max(osds, 1), maxPerOSD, next)
	}
	return nil
}

// RemovePool removes a pool and its records, and returns an epoch without it.
func (s *State) RemovePool(req monproto.RemovePool) (rados.Epoch, error) {
	if reply, ok := s.answered(req.Request); ok {
		return reply.Epoch, nil
	}
	if s.m.Pool(req.Pool) == nil {
		return 0, errNoPool(req.Pool)
	}
	inc := s.increment()
	inc.RemovedPools = []rados.PoolID{req.Pool}
	s.advance(inc)
	delete(s.pgs, req.Pool)
	delete(s.roundAt, req.Pool)
	s.remember(req.Request, monproto.PoolReply{Epoch: inc.Epoch})
	return inc.Epoch, nil
}

func errNoPool(id rados.PoolID) error {
	return rados.Errorf(rados.NoPool, "there is no pool with id %d; `shoal pool ls` lists the pools", id)
}
