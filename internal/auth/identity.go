// Package auth holds a cluster's certificate authority and the keys that it
// issues, and sets up mutual TLS with them. A peer is judged by its signature
// and identity alone: no clock or host name has to be right.
package auth

import (
	"fmt"
	"math"
	"slices"
	"strconv"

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
)

// Certificates hold these names.
var roleNames = [...]string{Mon: "mon", OSD: "osd", Admin: "admin", Client: "client"}

func (r Role) known() bool  { return Mon <= r && r <= Client }
func (r Role) daemon() bool { return r == Mon || r == OSD }

func (r Role) String() string {
	if !r.known() {
		return fmt.Sprintf("role %d", uint8(r))
	}
	return roleNames[r]
}

// Identity names the holder of a key.
type Identity struct {
	Role Role
	ID   uint32 // Of a monitor or an OSD.
	Name string // Of an admin or a client.
}

// AnyID stands for every daemon of a role, in the identity that a dialler wants.
const AnyID = math.MaxUint32

const maxName = 64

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
	case id.ID != 0 || !validName(id.Name):
		return fmt.Errorf("key name %q: use 1 to %d letters, digits, '.', '_' or '-', and no id", id.Name, maxName)
	}
	return nil
}

func validName(name string) bool {
	for _, c := range name {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-' {
			return false
		}
	}
	return name != "" && len(name) <= maxName
}

func parseIdentity(role, holder string) (Identity, error) {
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
	}
	return id, id.check()
}
