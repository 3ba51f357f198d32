package monproto

import (
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// None is the body of a request or reply that carries nothing.
type None struct{}

// EpochReply names the epoch from which a change holds.
type EpochReply struct{ Epoch rados.Epoch }

// Hold is the longest that a monitor keeps a Subscribe waiting. A subscriber
// that hears nothing for much longer knows that the monitor is stuck.
const Hold = 4 * time.Second

// Subscribe asks for what is new. The monitor answers once it has a map newer
// than Have or a standing other than Seen, or else after Hold. Every monitor
// serves it, with or without a quorum.
type Subscribe struct {
	Have rados.Epoch // Zero for no map.
	Seen Standing    // The zero Standing is answered at once.
}

// Latest asks the leader for a map that is at least as new as every change
// that was committed before the request.
type Latest struct{ Have rados.Epoch }

// Update answers Subscribe and Latest. It holds nothing new, or the increments
// that follow Have, or the whole map if some of those are no longer kept.
type Update struct {
	Standing   Standing
	Map        *clustermap.Map
	Increments []*clustermap.Increment
}

// CreatePool adds a pool. Zero values stand for the defaults.
type CreatePool struct {
	Request rados.UUID // The same in every retry, which then gets the first answer.
	Name    string
	Size    int
	MinSize int
	PGs     int // A power of two. Without it the autoscaler is on.
	Ack     rados.AckMode
	Rule    string
	Erasure rados.Erasure // Its Unit may be left out.

	MaxBytes, MaxObjects int64
}

// PoolReply answers CreatePool.
type PoolReply struct {
	Epoch rados.Epoch
	Pool  clustermap.Pool
}

// RemovePool removes a pool for good. It goes by id, so that it cannot hit a
// newer pool of the same name.
type RemovePool struct {
	Request rados.UUID // As in CreatePool.
	Pool    rados.PoolID
}

// Fence bars a session. Repeating it is harmless.
type Fence struct {
	Session rados.SessionID
	Scope   []namespaces.Place `msgpack:",omitempty"` // Empty for all that the caller may write.
}

// SetName is the proof that a set lies in a namespace. A key that may write the
// whole pool needs none.
type SetName struct{ Namespace, Name string }

// CreateSnapshot adds a snapshot of a set, or of the whole pool, which takes an admin's key.
type CreateSnapshot struct {
	Request rados.UUID // As in CreatePool.
	Pool    rados.PoolID
	Set     clustermap.SnapSet
	Of      SetName
	Name    string // Of a snapshot of the pool. That of a set has none.
}

// SnapshotReply answers CreateSnapshot.
type SnapshotReply struct {
	Epoch    rados.Epoch
	Snapshot clustermap.Snapshot
}

// RemoveSnapshots removes snapshots of a set, or of the whole pool, which takes an admin's key.
type RemoveSnapshots struct {
	Request rados.UUID // As in CreatePool.
	Pool    rados.PoolID
	Set     clustermap.SnapSet
	Of      SetName
	ID      rados.SnapID // Zero for all that the set has, which may be none.
}
