package monstate

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// Use is what one copy of a pool holds, by the leader's reports.
type Use struct {
	Bytes, Objects int64
	Complete       bool // Every PG was counted. Otherwise the pool holds at least this.
}

// judge returns p with the flags that u calls for. Only a complete count shows that a pool is below a quota.
func (u Use) judge(p clustermap.Pool) clustermap.Pool {
	p.BytesFull = p.MaxBytes > 0 && (u.Bytes >= p.MaxBytes || p.BytesFull && !u.Complete)
	p.ObjectsFull = p.MaxObjects > 0 && (u.Objects >= p.MaxObjects || p.ObjectsFull && !u.Complete)
	return p
}

// Changes reports whether u calls for other flags than p has.
func (u Use) Changes(p clustermap.Pool) bool { return u.judge(p) != p }

// Counted holds a pool's use against its quotas, unless those have been set anew,
// and so with a later count.
type Counted struct {
	Pool                 rados.PoolID
	MaxBytes, MaxObjects int64
	Use                  Use
}

func (s *State) counted(req Counted) (rados.Epoch, error) {
	p := s.m.Pool(req.Pool)
	if p == nil || p.MaxBytes != req.MaxBytes || p.MaxObjects != req.MaxObjects {
		return s.m.Epoch, nil
	}
	err := s.commitPool(req.Use.judge(*p))
	return s.m.Epoch, err
}

func quotaNotes(was, p *clustermap.Pool, u Use) (notes []string) {
	const uncounted = "the pool counts as over its quota until all its PGs have reported; `unlimited` lifts it at once"
	switch {
	case p.MaxBytes == was.MaxBytes || !p.BytesFull:
	case u.Bytes < p.MaxBytes:
		notes = append(notes, uncounted)
	default:
		notes = append(notes, fmt.Sprintf("warning: the pool holds %s already, so no object can grow", units.Format(u.Bytes)))
	}
	switch {
	case p.MaxObjects == was.MaxObjects || !p.ObjectsFull:
	case u.Objects < p.MaxObjects:
		notes = append(notes, uncounted)
	default:
		notes = append(notes, fmt.Sprintf("warning: the pool's count of objects is %d already, so none can be made", u.Objects))
	}
	return notes
}
