// Package osdproto defines what clients and OSDs say to each other. Headers are
// encoded by hand, and object data travels beside them in the frame.
package osdproto

import (
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Frame types. Those from FirstPeerFrame on pass only between OSDs.
const (
	OpFrame        = 16
	ReplyFrame     = 17
	HelloFrame     = 18
	FirstPeerFrame = 32
)

// OpKind says what an Op asks for.
type OpKind uint8

// The kinds of op.
const (
	// Write checks Guards and runs Effects, exactly once for its Request.
	Write OpKind = 1
	// Cancel takes a Write's place under the same Request. It is answered with
	// that write's result if the write came first, and else logs rados.Cancelled.
	Cancel OpKind = 2
	// Read checks Guards and answers Queries from one moment. An absent object
	// gives rados.NoObject, after the guards.
	Read OpKind = 3
	// List pages through the PG that holds Key.Hash: the names in Key.Namespace
	// that start with Prefix and sort after Key. Key.Hash need not be the hash
	// of Key.Name, which may be empty.
	List OpKind = 4
	// Poll registers or renews a watch on a name, and waits for notices.
	Poll OpKind = 5
	// Unwatch ends a watch.
	Unwatch OpKind = 6
	// Notify hands a notice to a name's watchers, and waits for their responses.
	Notify OpKind = 7
	// Respond is a watcher's response to a notice.
	Respond OpKind = 8
)

// Op is a client's request to the primary of the PG that holds Key.Hash.
type Op struct {
	Tag     uint64 // Echoed in the reply.
	Kind    OpKind
	Epoch   rados.Epoch // The OSD waits until it has this map.
	Session rados.SessionID
	Pool    rados.PoolID
	Key     object.Key // Of a head.
	// Waited is how long the client has had the op, in whole milliseconds. It only
	// dates slow ops, which may have been sent many times.
	Waited time.Duration

	// Set, in a Write, puts the object under that set's snapshots for as long as it
	// exists. An object of another set refuses it with rados.Invalid. In a Read or
	// List it says where, beside the pool's own, the snapshots named are found.
	Set clustermap.SnapSet
	// Snap, in a Read or List, names the snapshot to look at. One that is not in the
	// map gives rados.NoSnapshot.
	Snap rados.SnapID
	// Backdate has an object that a Write creates show in the snapshots that were
	// taken since it last existed.
	Backdate bool
	// Reserve asks that a small Write without data may use a full disk's reserve.
	Reserve bool
	Talk    *Talk

	Request object.Request // Write and Cancel.
	Guards  []Guard        // Write and Read.
	Mtime   int64          // Write.
	// Effects run in order. Remove of an absent object refuses the whole op
	// with rados.NoObject.
	Effects []object.Effect
	Data    buf.Buf // The bytes of the Write and AppendData effects, end to end.
	Queries []Query // Read.
	Prefix  string  // List.
}

// GuardKind says what a Guard demands.
type GuardKind uint8

// Guards see the object as it is before the op. An absent object has version
// 0, no attrs and an empty layout.
const (
	Exists     GuardKind = 1
	Absent     GuardKind = 2
	VersionIs  GuardKind = 3 // Version.
	AttrIs     GuardKind = 4 // Key is set to Value in Space.
	AttrAbsent GuardKind = 5 // Key is not in Space.
	AttrsEmpty GuardKind = 6 // Space has nothing from Key up to, not including, Value ("" is no bound).
	LayoutIs   GuardKind = 7 // Value.
)

// Guard is a condition. The first that fails gives rados.Guard and its index.
type Guard struct {
	Kind       GuardKind
	Space      object.Space
	Version    object.Seq
	Key, Value string
}

// QueryKind says what a Query reads.
type QueryKind uint8

// The kinds of query.
const (
	GetData    QueryKind = 1 // Range, cut to the object's size.
	GetExtents QueryKind = 2 // The parts of Range that are not holes.
	GetAttr    QueryKind = 3 // Key in Space: one attr or none.
	GetAttrs   QueryKind = 4 // From Key up to, not including, End ("" is no bound), at most Limit (0 is a full page).
	// GetSparse is GetExtents, and the data of those extents, end to end.
	GetSparse QueryKind = 5
	// GetChanges returns, as extents, the parts of Range that may differ from what
	// snapshot Since shows. Absent objects, and all past a size, count as zeros.
	// What a snapshot and the head still share is never among them.
	GetChanges QueryKind = 6
)

// Query is one part of a Read.
type Query struct {
	Kind     QueryKind
	Space    object.Space
	Range    object.Range
	Key, End string
	Limit    int
	Since    rados.SnapID
}

// A reply's attrs are bounded: GetAttrs stops early and sets More when the
// reply has MaxReplyAttrs of them, or their keys and values have reached
// PageBytes. GetAttr queries that take the reply past MaxReplyBytes, like more
// than rados.MaxObject of data, refuse the op with rados.TooLarge.
const (
	MaxReplyAttrs = 65536
	PageBytes     = 4 << 20
	MaxReplyBytes = 8 << 20
	MaxListed     = 1024 // Names in a reply to List.
)

// One write deletes, by range, at most MaxSharedKeys keys that a snapshot may show. A key
// counts once more for each SharedKeyBytes of its value. The refusal is rados.TooLarge,
// with SharedKeysLimit in place of a guard's index.
const (
	MaxSharedKeys   = 65536
	SharedKeyBytes  = 256
	SharedKeysLimit = 1
)

// Answer is the outcome of one Query.
type Answer struct {
	Len     int64 // GetData, GetSparse: how many of the reply's data bytes are this query's.
	Extents []object.Range
	Attrs   []object.Attr
	More    bool        // The attrs or extents stop before the range's end.
	Was     object.Info // GetChanges: the object in snapshot Since.
}

// Reply answers an Op.
type Reply struct {
	Tag   uint64
	Epoch rados.Epoch // The OSD's. The client's later ops carry at least this.
	// Logged marks the final outcome of a Write or Cancel. Without it, Code
	// only says that this one send had no effect, or, for rados.Again and
	// rados.Misdirected, that the op must be sent again to find out.
	Logged bool
	Code   rados.Code
	Guard  int
	Detail string      // Names the cause, where Code does not.
	Info   object.Info // Read: also beside rados.Guard. Write: only Version and Size.

	Answers []Answer // Read: one for each query.
	Data    buf.Buf  // Read: the bytes of the GetData queries, end to end.

	Names []string // List.
	More  bool     // List: the pool may have more; go on from Next, which may lie in the next PG.
	// List: the Key for the next page. It lies in the op's namespace, and its
	// name may be empty, so that it tells nothing of other namespaces' names.
	Next object.Key

	Token uint64 // Poll.
	Notes []Note // Poll and Notify.
}
