package rados

// AckMode says how many copies a write needs before it is acknowledged.
type AckMode string

// The ack modes.
const (
	AckQuorum AckMode = "quorum" // A majority, and at least MinSize.
	AckAll    AckMode = "all"    // Every member.
)

// WireMode says what follows the TLS handshake on connections to OSDs.
type WireMode string

// The wire modes.
const (
	WireSecure WireMode = "secure" // Stay encrypted.
	WireCRC    WireMode = "crc"    // Go on with checksummed plain frames.
)

// KeyRole says what a key is for.
type KeyRole string

// The roles of keys.
const (
	KeyAdmin  KeyRole = "admin"  // Everything.
	KeyClient KeyRole = "client" // What its grants name.
	KeyNode   KeyRole = "node"   // Adding the disks of its host.
)
