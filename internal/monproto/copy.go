package monproto

import (
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Copy is an OSD's copy of a PG.
type Copy struct {
	PG               rados.PGID
	Promised, Joined rados.Ballot
	Complete         bool
	Tail, Applied    uint64
	Holed            uint64          `msgpack:",omitempty"`
	Merged           pgrecord.Halves `msgpack:",omitempty"`
	Seat             pgrecord.Seat   `msgpack:",omitempty"`
}
