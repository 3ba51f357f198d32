package clustermap

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// KeySerial numbers the keys of clients, admins and nodes, from 1. Numbers are
// never reused, so a new key under an old name does not revive the old one.
type KeySerial uint32

// PublicKey is the public half of an Ed25519 key.
type PublicKey [32]byte

func (p PublicKey) String() string { return hex.EncodeToString(p[:]) }

// Grant opens a pool, or one namespace of it, to a client's key. It follows the
// pool through a rename, and does not pass to a new pool of the same name.
type Grant struct {
	Pool      rados.PoolID
	Namespace *string `msgpack:",omitempty"` // Nil for all of them.
	ReadOnly  bool    `msgpack:",omitempty"`
}

// Place is what g opens.
func (g Grant) Place() namespaces.Place {
	if g.Namespace == nil {
		return namespaces.Place{Pool: g.Pool, Whole: true}
	}
	return namespaces.Place{Pool: g.Pool, Namespace: *g.Namespace}
}

// Key is a key as the map lists it. It holds no secret.
type Key struct {
	Serial KeySerial
	Name   string
	Role   rados.KeyRole
	Public PublicKey
	Host   string    `msgpack:",omitempty"` // The host that got it by joining.
	Grants []Grant   `msgpack:",omitempty"`
	Cap    rados.Cap `msgpack:",omitempty"`

	S3Gateway bool `msgpack:",omitempty"` // Of a client: it may read the secrets of S3 keys.
}

// CheckKeyName refuses what cannot name a key, or a host that joins.
func CheckKeyName(name string) error {
	ok := name != "" && len(name) <= rados.MaxKeyName
	for _, c := range name {
		ok = ok && ('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-')
	}
	if !ok {
		return rados.Errorf(rados.Invalid, "name %.80q: use 1 to %d letters, digits, '.', '_' or '-'", name, rados.MaxKeyName)
	}
	return nil
}

// Key returns the key of that serial, or nil.
func (m *Map) Key(serial KeySerial) *Key {
	i, ok := slices.BinarySearchFunc(m.Keys, serial, func(k Key, s KeySerial) int { return cmp.Compare(k.Serial, s) })
	if !ok {
		return nil
	}
	return &m.Keys[i]
}

// KeyNamed returns the key of that name, or nil.
func (m *Map) KeyNamed(name string) *Key {
	if i := slices.IndexFunc(m.Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return &m.Keys[i]
	}
	return nil
}

// KeyRevoked is false for a key that is newer than the map.
func (m *Map) KeyRevoked(serial KeySerial) bool {
	return serial != 0 && serial <= m.LastKey && m.Key(serial) == nil
}

func compareKeys(a, b Key) int { return cmp.Compare(a.Serial, b.Serial) }
