package rados

import "github.com/shoal-storage/shoal/placement"

// WireMode says what follows the TLS handshake on connections to OSDs.
type WireMode string

// The wire modes.
const (
	WireSecure WireMode = "secure" // Stay encrypted.
	WireCRC    WireMode = "crc"    // Go on with checksummed plain frames.
)

// Mon is a monitor as the map lists it.
type Mon struct {
	ID   MonID
	Addr string
}

// OSD is a storage daemon as the map lists it.
type OSD struct {
	ID     OSDID
	Disk   UUID // Of its device's label: a wiped disk cannot pass for the old one.
	Addr   string
	Up     bool
	In     bool   // Placement may choose it.
	Slow   bool   // It keeps its copies, and leads only where nobody else can.
	UpFrom Epoch  // When it last booted.
	Reason string // Why it is down or slow.
}

// StandIn names a PG's primary where that is not the computed one.
type StandIn struct {
	PG      PGID
	Primary OSDID // NoOSD when no member is up.
}

// Replacement moves one copy of a PG away from where the rule puts it.
type Replacement struct {
	PG       PGID
	From, To OSDID
}

// Fence bars a session from Epoch on.
type Fence struct {
	Session SessionID
	Epoch   Epoch
}

// Map is one epoch of the cluster map. It never changes once in use, and is
// safe for concurrent use.
type Map struct {
	Cluster      UUID
	Epoch        Epoch
	Wire         WireMode
	Mons         []Mon  // By ID.
	OSDs         []OSD  // By ID.
	Pools        []Pool // By ID.
	LastPool     PoolID // The highest id given out: a lower one that is not listed was removed.
	Topology     *placement.Topology
	StandIns     []StandIn     // By PG.
	Replacements []Replacement // By PG.
	Fences       []Fence       // By Session.
	FenceFloor   Epoch         // Fences up to here are forgotten, so ops from older epochs are refused.
}
