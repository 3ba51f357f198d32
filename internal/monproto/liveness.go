package monproto

import (
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The calls of failure detection, all for OSDs. Any monitor answers GossipCall.
const (
	WitnessCall wire.Method[Witness, None]     = "witness"
	AdmitCall   wire.Method[Admit, Admission]  = "admit"
	GossipCall  wire.Method[None, GossipReply] = "gossip"
)

// MaxWatched bounds the peers that one OSD pings.
const MaxWatched = 16

// Symptom is what an OSD finds wrong with a peer.
type Symptom uint8

// The symptoms.
const (
	Refusing Symptom = 1 // Nothing listens at its address, or something else does.
	Silent   Symptom = 2
	Slow     Symptom = 3 // It answers far more slowly than the other peers.
)

// Suspect is one boot of a peer, and its symptom.
type Suspect struct {
	OSD     rados.OSDID
	UpFrom  rados.Epoch
	Symptom Symptom
}

// Witness is all that an OSD holds against its peers. It replaces the one
// before, so a peer that it leaves out is cleared, and it soon expires.
type Witness struct {
	UpFrom  rados.Epoch // The sender's. monclient fills it in.
	Watched int         // The peers that it pings.
	// Unheard counts those that have not answered lately, suspects or not. An
	// OSD that is cut off shows it here before it has accused anyone.
	Unheard  int
	Suspects []Suspect // By OSD.
}

// Admit asks what stands between the caller and its Boot.
type Admit struct {
	Running  bool   // It was marked down while it ran, which counts as a flap.
	Obstacle string // What it has found itself, if anything. The map then gives that as the reason.
}

// Admission answers Admit.
type Admission struct {
	// Witnesses voted the caller down and are still up. It must first exchange
	// padded pings with all of them, or with one if it is Needed.
	Witnesses []clustermap.OSD
	Needed    bool // Some PG cannot serve without it.
	Hold      bool // It flaps, and has to ask again.
}

// GossipReply lets an OSD gossip.
type GossipReply struct {
	Key        []byte
	Name, Addr string // Of the monitor's own node. Empty if it has none.
}
