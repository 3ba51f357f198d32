package monstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/rados"
)

// SetPool is an admin's change of a pool, with the count that a new quota is held against.
type SetPool struct {
	monproto.SetPool
	Use Use
}

// SetPool changes a pool. The notes are for the admin.
func (s *State) SetPool(req SetPool) (_ rados.Epoch, notes []string, err error) {
	if reply, ok := s.answered(req.Request); ok {
		return reply.Epoch, nil, nil
	}
	was := s.m.Pool(req.Pool)
	if was == nil {
		return 0, nil, rados.Errorf(rados.NoPool, "the pool no longer exists")
	}
	pool, err := s.editPool(*was, req)
	if err != nil {
		return 0, nil, err
	}
	notes = slices.Concat(s.safetyNotes(was, &pool), pgNotes(was, &pool), quotaNotes(was, &pool, req.Use))
	if err := s.commitPool(pool); err != nil {
		return 0, nil, err
	}
	s.remember(req.Request, monproto.PoolReply{Epoch: s.m.Epoch})
	return s.m.Epoch, notes, nil
}

// commitPool makes an epoch if a pool, which exists, has changed.
func (s *State) commitPool(pool clustermap.Pool) error {
	was := s.m.Pool(pool.ID)
	if pool == *was {
		return nil
	}
	if pool.MinSize > was.MinSize {
		pool.LeastMinSize, pool.RaisedAfter = min(cmp.Or(was.LeastMinSize, was.MinSize), was.MinSize), s.ballot
	}
	inc := s.increment()
	inc.Pools = []clustermap.Pool{pool}
	next, err := s.m.Apply(inc)
	if err == nil {
		err = s.checkPlaceable(next)
	}
	if err != nil {
		return err
	}
	return s.commit(inc)
}

func (s *State) editPool(p clustermap.Pool, req SetPool) (clustermap.Pool, error) {
	was := p
	p.Name, p.Ack, p.Rule = *cmp.Or(req.Name, &p.Name), *cmp.Or(req.Ack, &p.Ack), *cmp.Or(req.Rule, &p.Rule)
	p.Autoscale, p.Cap = *cmp.Or(req.Autoscale, &p.Autoscale), req.Of(p.Cap)
	if other := s.m.PoolNamed(p.Name); other != nil && other.ID != p.ID {
		return p, rados.Errorf(rados.Exists, "pool %q already exists", p.Name)
	}
	if err := s.checkRule(p.Rule); err != nil {
		return p, err
	}
	if err := s.checkCoded(&was, req); err != nil {
		return p, err
	}
	if req.Size != nil {
		p = s.resize(p, *req.Size)
	}
	if req.MinSize != nil {
		p.MinSize, p.NextMinSize = *req.MinSize, 0
	} else if p.MinSize > p.Size {
		return p, rados.Errorf(rados.Invalid, "size %d is below the pool's min_size, %d; lower that first", p.Size, p.MinSize)
	}
	if req.PGs != nil {
		bits, err := pgBits(*req.PGs)
		if err != nil {
			return p, err
		}
		p = setPGs(p, bits)
		p.Autoscale = false
	}
	if req.MaxBytes != nil || req.MaxObjects != nil {
		p.MaxBytes, p.MaxObjects = *cmp.Or(req.MaxBytes, &p.MaxBytes), *cmp.Or(req.MaxObjects, &p.MaxObjects)
		p = req.Use.judge(p)
	}
	if err := p.Validate(); err != nil {
		return p, err
	}
	if p.Size > was.Size || p.TargetPGs() > was.TargetPGs() {
		return p, s.checkPGCount(&p)
	}
	return p, nil
}

// checkCoded refuses what a pool's erasure code rules out.
func (s *State) checkCoded(p *clustermap.Pool, req SetPool) error {
	switch {
	case !p.Coded():
	case req.Size != nil && *req.Size != p.Size:
		return rados.Errorf(rados.Invalid, "its size is the %d shards of its erasure code, %v, which cannot change; "+
			"make another pool with `shoal pool create NAME --ec K+M`, and copy the data", p.Size, p.Erasure)
	case req.Ack != nil && *req.Ack != p.Ack:
		return rados.Errorf(rados.Invalid, "it is erasure-coded, so no shard can stand in for another, and a write waits for all that are in use")
	case req.Rule != nil && *req.Rule != p.Rule:
		return coding.CheckRule(s.m, p, *req.Rule)
	}
	return nil
}

func (s *State) checkRule(name string) error {
	if s.m.Topology.HasRule(name) {
		return nil
	}
	var names []string
	for _, rule := range s.m.Topology.Spec().Rules {
		names = append(names, rule.Name)
	}
	return rados.Errorf(rados.Invalid, "there is no rule %.64q%s", name, cmp.Or(suggest.Hint(name, names), "; the rules are "+NameSome(names)))
}

func defaultMinSize(size int) int { return size/2 + 1 }

// resize has a min size that is the default follow. It rises only once the PGs
// have the copies: they would not serve until then.
func (s *State) resize(p clustermap.Pool, size int) clustermap.Pool {
	follows := cmp.Or(p.NextMinSize, p.MinSize) == defaultMinSize(p.Size)
	if size == p.Size || !follows {
		p.Size = size
		return p
	}
	p.Size, p.NextMinSize = size, 0
	if want := defaultMinSize(size); want > p.MinSize && s.shortOf(&p, want) != nil {
		p.NextMinSize = want
	} else {
		p.MinSize = want
	}
	return p
}

// shortOf lists the PGs of a pool that have served, and have fewer than n copies or shards up.
func (s *State) shortOf(p *clustermap.Pool, n int) (short []rados.PGID) {
	for i, pg := range s.pgs[p.ID] {
		if pg.Record.Ballot != 0 && pg.Record.Count(s.m.Up) < n {
			short = append(short, p.PG(i))
		}
	}
	return short
}

// RaiseMinSize has a pool's min size follow its size, if its PGs have the copies by now.
type RaiseMinSize struct{ Pool rados.PoolID }

// DueMinSizes lists the pools that RaiseMinSize would change.
func (s *State) DueMinSizes() (due []RaiseMinSize) {
	for i := range s.m.Pools {
		if p := &s.m.Pools[i]; p.NextMinSize != 0 && s.shortOf(p, p.NextMinSize) == nil {
			due = append(due, RaiseMinSize{p.ID})
		}
	}
	return due
}

func (s *State) raiseMinSize(req RaiseMinSize) (rados.Epoch, error) {
	if !slices.Contains(s.DueMinSizes(), req) {
		return s.m.Epoch, nil
	}
	p := *s.m.Pool(req.Pool)
	p.MinSize, p.NextMinSize = p.NextMinSize, 0
	err := s.commitPool(p)
	return s.m.Epoch, err
}

func (s *State) safetyNotes(was, p *clustermap.Pool) (notes []string) {
	add := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	switch {
	case p.Size == was.Size:
	case p.NextMinSize != 0:
		add("min_size follows, from %d to %d, once every PG has that many copies", p.MinSize, p.NextMinSize)
	case p.MinSize != was.MinSize:
		add("min_size follows, from %d to %d", was.MinSize, p.MinSize)
	}
	switch {
	case p.Size < was.Size && p.Size == 1:
		add("warning: with one copy, the loss of any one disk loses data")
	case p.Size < was.Size:
		add("warning: the pool keeps %d copies of each object in place of %d", p.Size, was.Size)
	}
	switch holders := p.WriteQuorum(p.Size); {
	case p.Coded():
		notes = append(notes, coding.Warnings(s.m, was, p)...)
	case p.Size == 1:
	case p.MinSize == 1 && was.MinSize > 1:
		add("warning: with min_size 1, a write may be acknowledged by one disk, and is lost if that fails")
	case p.MinSize < was.MinSize && p.Size == was.Size:
		add("warning: while OSDs are down, a write may be acknowledged by %d copies in place of %d", p.MinSize, was.MinSize)
	case p.Ack != was.Ack && holders < was.WriteQuorum(was.Size):
		add("warning: a write is acknowledged once %d of the %d copies hold it", holders, p.Size)
	}
	if !p.Coded() && p.Size > 1 && p.MinSize == p.Size && (was.MinSize < was.Size || was.Size == 1) {
		add("warning: with min_size equal to size, a PG stops serving when any one of its OSDs is down")
	}
	if p.MinSize > was.MinSize {
		if short := s.shortOf(p, p.MinSize); short != nil {
			add("warning: %s will not serve before %d %s are up", s.NamePGs(short), p.MinSize, coding.Pieces(p))
		}
	}
	return notes
}

func pgNotes(was, p *clustermap.Pool) (notes []string) {
	if was.Autoscale && !p.Autoscale {
		notes = append(notes, fmt.Sprintf("this turns the autoscaler off; `shoal pool set %s pgs auto` turns it on", p.Name))
	}
	return notes
}
