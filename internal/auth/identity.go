// Package auth holds a cluster's certificate authority and the keys that it
// issues, and sets up mutual TLS with them. A peer is judged by its signature
// and identity alone: no clock or host name has to be right.
package auth

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// Role says what kind of holder a key has.
type Role uint8

// The roles.
const (
	Mon Role = iota + 1
	OSD
	Admin
	Client
	Node  // A host without a monitor. It may add its own disks, and reads no data.
	Guest // The holder of a join token. No CA vouches for it.
)

// Certificates hold these names.
var roleNames = [...]string{Mon: "mon", OSD: "osd", Admin: "admin", Client: "client", Node: "node", Guest: "guest"}

func (r Role) known() bool  { return Mon <= r && r <= Node }
func (r Role) daemon() bool { return r == Mon || r == OSD }

func (r Role) String() string {
	if !r.known() && r != Guest {
		return fmt.Sprintf("role %d", uint8(r))
	}
	return roleNames[r]
}

// Identity names the holder of a key.
type Identity struct {
	Role Role
	// ID is a daemon's number, or the serial under which the map lists a named
	// key. The map does not list serial 0, which only the CA's holder can make.
	ID   uint32
	Name string // Of all but daemons. A guest's is its public key.
}

// AnyID stands for every daemon of a role, in the identity that a dialler wants.
const AnyID = math.MaxUint32

// MonIdentity is the identity of a monitor.
func MonIdentity(id rados.MonID) Identity { return Identity{Role: Mon, ID: uint32(id)} }

// OSDIdentity is the identity of an OSD.
func OSDIdentity(id rados.OSDID) Identity { return Identity{Role: OSD, ID: uint32(id)} }

// AnyMon is what to want of an address at which some monitor listens.
func AnyMon() Identity { return Identity{Role: Mon, ID: AnyID} }

// String gives "osd.1" or "client.backup".
func (id Identity) String() string {
	if id.ID == AnyID {
		return "any " + id.Role.String()
	}
	if id.Role == Guest {
		return fmt.Sprintf("token.%.8s", id.Name)
	}
	return id.Role.String() + "." + id.holder()
}

func (id Identity) holder() string {
	if id.Role.daemon() {
		return strconv.FormatUint(uint64(id.ID), 10)
	}
	return id.Name
}

func (id Identity) satisfies(want Identity) bool {
	return id == want || want.ID == AnyID && id.Role == want.Role
}

func (id Identity) check() error {
	switch {
	case !id.Role.known():
		return fmt.Errorf("unknown %v", id.Role)
	case id.Role.daemon():
		if id.Name != "" || id.ID > math.MaxInt32 {
			return fmt.Errorf("a daemon's key takes an id up to %d, and no name", math.MaxInt32)
		}
	case id.ID > math.MaxInt32:
		return fmt.Errorf("a key's serial goes up to %d", math.MaxInt32)
	default:
		return clustermap.CheckKeyName(id.Name)
	}
	return nil
}

// Serial is the key's place in the map, or 0 if it has none.
func (id Identity) Serial() clustermap.KeySerial {
	if id.Role.daemon() {
		return 0
	}
	return clustermap.KeySerial(id.ID)
}

// KeyIdentity is the identity of a key that the map lists.
func KeyIdentity(k clustermap.Key) Identity {
	return Identity{Role: Role(max(slices.Index(roleNames[:], string(k.Role)), 0)), ID: uint32(k.Serial), Name: k.Name}
}

func parseIdentity(role, holder, serial string) (Identity, error) {
	i := slices.Index(roleNames[:], role)
	if i <= 0 {
		return Identity{}, fmt.Errorf("unknown role %q", role)
	}
	id := Identity{Role: Role(i), Name: holder}
	if id.Role.daemon() {
		n, err := strconv.ParseUint(holder, 10, 32)
		if err != nil {
			return Identity{}, fmt.Errorf("%q is not a daemon's id", holder)
		}
		id.ID, id.Name = uint32(n), ""
	} else if serial != "" {
		n, err := strconv.ParseUint(serial, 10, 32)
		if err != nil {
			return Identity{}, fmt.Errorf("%q is not a key's serial", serial)
		}
		id.ID = uint32(n)
	}
	return id, id.check()
}
