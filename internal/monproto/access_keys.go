package monproto

import (
	"fmt"
	"io"
	"time"

	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The calls on the keys of S3 clients. A change is answered once the gateways have
// it, or after GatewayWait.
const (
	// For admins.
	CreateAccessKeyCall wire.Method[CreateAccessKey, AccessKey] = "create-access-key"
	RotateAccessKeyCall wire.Method[RotateAccessKey, AccessKey] = "rotate-access-key"
	RemoveAccessKeyCall wire.Method[RemoveAccessKey, None]      = "remove-access-key"

	// For admins, and for the keys of gateways.
	ListAccessKeysCall wire.Method[None, []AccessKey]          = "list-access-keys"
	SyncAccessKeysCall wire.Method[SyncAccessKeys, AccessKeys] = "sync-access-keys"
)

// The limits of access keys. Clients expect these lengths.
const (
	MaxAccessKeys      = 4096
	AccessKeyIDLength  = 20
	AccessSecretLength = 40
)

// GatewayWait is the longest that a change of access keys waits for a gateway.
const GatewayWait = 2 * time.Second

// AccessSecret is text. As an array of bytes it stays out of the audit log.
type AccessSecret [AccessSecretLength]byte

// Format leaves the secret out of logs and errors, whatever the verb.
func (AccessSecret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "(secret)") }

// AccessKey is the key of an S3 client. Only lookups and syncs return its secret.
type AccessKey struct {
	Name, ID string
	Secret   AccessSecret
	Created  int64 // In Unix milliseconds.
}

// CreateAccessKey adds a key, whose id and secret the caller has drawn.
type CreateAccessKey struct {
	Request  rados.UUID
	Name, ID string
	Secret   AccessSecret
}

// RotateAccessKey replaces the secret of the key with this id.
type RotateAccessKey struct {
	Request  rados.UUID
	Name, ID string // The name is for the audit log.
	Secret   AccessSecret
}

// RemoveAccessKey removes the key with this id. Repeating it is harmless.
type RemoveAccessKey struct {
	Name, ID string // The name is for the audit log.
}

// SyncAccessKeys asks for all keys, unless the caller has them.
type SyncAccessKeys struct {
	Gateway rados.UUID // The same in each call of one holder.
	Have    uint64     // The version that it goes by, or 0.
	Wait    bool       // For up to Hold, until there is a newer version.
}

// AccessKeys is all keys at one version. A reply to a caller that has it lacks the keys.
type AccessKeys struct {
	Version uint64      // From 1. It grows with each change, and across a recovery.
	Keys    []AccessKey // Oldest first.
}
