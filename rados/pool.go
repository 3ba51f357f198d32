package rados

// AckMode says how many copies a write needs before it is acknowledged.
type AckMode string

// The ack modes.
const (
	AckQuorum AckMode = "quorum" // A majority, and at least MinSize.
	AckAll    AckMode = "all"    // Every member.
)

// Pool is a set of objects with one way of storing them.
type Pool struct {
	ID      PoolID
	Name    string
	Size    int // Copies wanted.
	MinSize int // Copies below which a PG does not serve.
	Ack     AckMode
	Rule    string
	PGBits  uint8 // The pool has 1<<PGBits placement groups.
}

// PGs is the number of placement groups.
func (p *Pool) PGs() int { return 1 << p.PGBits }

// PG returns placement group number index.
func (p *Pool) PG(index int) PGID { return PGAt(p.ID, p.PGBits, index) }

// PGOf returns the placement group that holds h.
func (p *Pool) PGOf(h Hash) PGID { return p.PG(int(h >> (64 - p.PGBits))) }

// WriteQuorum is how many of a PG's members must hold a write.
func (p *Pool) WriteQuorum(members int) int {
	if p.Ack == AckAll {
		return members
	}
	return max(p.MinSize, members/2+1)
}

// Record is the last configuration in which a PG was allowed to serve. A PG
// that has never served has the zero Record.
type Record struct {
	Ballot  Ballot
	Primary OSDID
	Members []OSDID // The complete copies, the primary among them. A position is a shard.
	W       int     // Members that hold every acknowledged write.
}
