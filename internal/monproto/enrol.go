package monproto

import (
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The calls by which keys, hosts and daemons come and go. Whoever wants a key
// makes the private half itself. Asking again with the same public half gives
// the same answer.
const (
	// For guests. A monitor that does not lead answers with the others' addresses.
	JoinCall wire.Method[Join, JoinReply] = "join"

	// For admins, and for a node's key on its own host.
	AddOSDCall      wire.Method[AddOSD, AddOSDReply]   = "add-osd"
	PreviewOSDsCall wire.Method[NewOSDs, rados.Change] = "preview-osds"

	// For admins.
	CreateKeyCall   wire.Method[CreateKey, KeyReply]     = "create-key"
	RevokeKeyCall   wire.Method[RevokeKey, EpochReply]   = "revoke-key"
	SetKeyCall      wire.Method[SetKey, EpochReply]      = "set-key"
	CreateTokenCall wire.Method[CreateToken, TokenInfo]  = "create-token"
	ListTokensCall  wire.Method[None, Tokens]            = "list-tokens"
	RevokeTokenCall wire.Method[RevokeToken, EpochReply] = "revoke-token"
	AddMonCall      wire.Method[AddMon, AddMonReply]     = "add-mon"
	RemoveMonCall   wire.Method[RemoveMon, EpochReply]   = "remove-mon"
	RemoveHostCall  wire.Method[RemoveHost, HostRemoval] = "remove-host"
)

// CreateKey lists a new key in the map.
type CreateKey struct {
	Name   string
	Role   rados.KeyRole      // Admin or client.
	Grants []clustermap.Grant // Of a client: at least one.
	Public clustermap.PublicKey

	S3Gateway bool `msgpack:",omitempty"`
}

// KeyReply answers CreateKey.
type KeyReply struct {
	Epoch rados.Epoch
	Key   clustermap.Key
	Chain auth.Chain
}

// SetKey changes a key's cap.
type SetKey struct {
	Serial clustermap.KeySerial
	SetCap
}

// RevokeKey takes a key out of the map. Repeating it is harmless.
type RevokeKey struct{ Serial clustermap.KeySerial }

// JoinRole says what a token lets its host run.
type JoinRole string

// The roles of tokens. A host with a monitor gets an admin's key, since it
// holds the CA in any case. Any other gets a node's.
const (
	JoinAuto JoinRole = "auto" // JoinMon while fewer than three hosts have joined so, else JoinOSD.
	JoinMon  JoinRole = "mon"
	JoinOSD  JoinRole = "osd"
)

// How long a token lasts.
const (
	DefaultTokenLife = time.Hour
	MaxTokenLife     = 30 * 24 * time.Hour
)

// CreateToken makes a token good for one Join.
type CreateToken struct {
	Public clustermap.PublicKey
	Role   JoinRole
	Life   time.Duration
}

// TokenInfo is a token as the monitors keep it. It holds no secret.
type TokenInfo struct {
	Public  clustermap.PublicKey
	Role    JoinRole
	Expires int64                // In Unix milliseconds, by the clock that most hosts agree on.
	UsedBy  string               // The host that joined with it, if any.
	Key     clustermap.KeySerial // What that host got.
}

// Tokens answers ListTokensCall. It includes those that were used or expired lately.
type Tokens struct {
	Now    int64 // As TokenInfo.Expires.
	Tokens []TokenInfo
}

// RevokeToken forgets a token. Repeating it is harmless.
type RevokeToken struct{ Public clustermap.PublicKey }

// Join trades the caller's token for the key of a host, which takes its name.
type Join struct {
	Host   string
	Public clustermap.PublicKey
}

// JoinReply answers Join.
type JoinReply struct {
	Monitors []string
	Joined   bool // If not, ask the other monitors.
	KeyReply
}

// AddOSD gives out the id of a new OSD, which enters the map when it boots.
type AddOSD struct {
	Host   string
	Public clustermap.PublicKey
}

// MaxNewOSDs bounds the ids that one host has taken and not used.
const MaxNewOSDs = 256

// NewOSDs asks what some OSDs would move by joining.
type NewOSDs struct{ OSDs []NewOSD }

// NewOSD is a disk that is yet to be formatted.
type NewOSD struct {
	Boot Boot  // With a host, a class, a size and perhaps a predecessor.
	Room int64 // As its first Report will have it.
}

// AddOSDReply answers AddOSD.
type AddOSDReply struct {
	ID    rados.OSDID
	Chain auth.Chain
}

// AddMon adds a monitor under a new id. It votes once it runs and has caught up.
type AddMon struct {
	Host, Addr string
	Public     clustermap.PublicKey
}

// AddMonReply answers AddMon.
type AddMonReply struct {
	ID       rados.MonID
	Chain    auth.Chain
	CA       auth.Credentials
	Monitors []clustermap.Mon
	Seed     []byte // What its store starts from.
}

// RemoveMon removes a monitor for good, dead or alive. It is refused if the
// others would have no quorum. Repeating it is harmless.
type RemoveMon struct {
	ID     rados.MonID
	DryRun bool
}

// RemoveHost removes a host's monitor, OSDs, key and bucket, and needs no word
// from it. Repeating it is harmless.
type RemoveHost struct {
	Host   string
	DryRun bool
}

// HostRemoval answers RemoveHost.
type HostRemoval = rados.HostRemoval
