// Package osdproto defines what clients and OSDs say to each other. Headers are
// encoded by hand, and object data travels beside them in the frame.
package osdproto

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Frame types. Those from FirstPeerFrame on pass only between OSDs.
const (
	OpFrame        = 16
	ReplyFrame     = 17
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
)

// Op is a client's request to the primary of the PG that holds Key.Hash.
type Op struct {
	Tag     uint64 // Echoed in the reply.
	Kind    OpKind
	Epoch   rados.Epoch // The OSD waits until it has this map.
	Session rados.SessionID
	Pool    rados.PoolID
	Key     object.Key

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
)

// Query is one part of a Read.
type Query struct {
	Kind     QueryKind
	Space    object.Space
	Range    object.Range
	Key, End string
	Limit    int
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

// Answer is the outcome of one Query.
type Answer struct {
	Len     int64 // GetData: how many of the reply's data bytes are this query's.
	Extents []object.Range
	Attrs   []object.Attr
	More    bool // GetAttrs or GetExtents stopped before the range's end.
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
	More  bool     // List: the PG has more; go on from Next.
	// List: the Key for the next page. It lies in the op's namespace, and its
	// name may be empty, so that it tells nothing of other namespaces' names.
	Next object.Key
}
