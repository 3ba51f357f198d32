package monproto

import "github.com/shoal-storage/shoal/rados"

// SetSetting changes one of the map's Settings, as rados.Settings.Set does.
type SetSetting struct{ Name, Value string }

// StartScrub begins a new round of a pool's scrub.
type StartScrub struct {
	Request rados.UUID // As in CreatePool.
	Pool    rados.PoolID
}

// ScrubProgress asks how far a pool is with a round of its scrub.
type ScrubProgress struct {
	Pool  rados.PoolID
	Round uint64
}

// ListPGs asks for the status of up to MaxBatch PGs of a pool, from an index on.
type ListPGs struct {
	Pool        rados.PoolID
	From, Count int
}

// PGList answers ListPGs. It may be short, and is empty only past the end of the pool.
type PGList struct{ PGs []rados.PGStatus }

// LostReason is the Reason of an OSD from MarkLost until it boots or is rebuilt.
const LostReason = "an admin declared it lost"

// PreviewLost asks what giving up an OSD would cost.
type PreviewLost struct{ OSD rados.OSDID }

// MarkLost gives up the copies of an OSD that is down, unless it has booted
// since UpFrom, or a PG would fare worse than the lists say.
type MarkLost struct {
	OSD     rados.OSDID
	UpFrom  rados.Epoch
	Unsure  []rados.PGID // These are safe only if other members return.
	Writes  []rados.PGID // These may lose acknowledged writes.
	Objects []rados.PGID // These may lose everything.
}
