// Package gossip runs memberlist among the daemons. It watches every daemon at
// a fixed cost for each, where heartbeats watch only a few peers. All that it
// yields are hints: who has gone silent, and who has which map.
package gossip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

// Options describe one daemon's node. Its functions must not block.
type Options struct {
	Self    auth.Identity
	Cluster rados.UUID
	Key     []byte
	// Listen is the daemon's own IP:PORT. The node takes one port of that IP, for
	// TCP and UDP: a free one, or the next if the daemon advertises an address.
	Listen string
	// Advertise is the daemon's HOST:PORT as others dial it. It may be empty.
	Advertise string

	Epoch  func() rados.Epoch
	Silent func(rados.OSDID)              // The group has given up on some run of this OSD.
	Heard  func(rados.OSDID, rados.Epoch) // The OSD has answered a probe. It may be nil.
}

// Node is one daemon's place in the group.
type Node struct {
	list       *memberlist.Memberlist
	name, addr string
}

// Start returns a node that is alone until it joins another, or is joined.
func Start(o Options) (*Node, error) {
	bind, public, err := addresses(o.Listen, o.Advertise)
	if err != nil {
		return nil, err
	}
	if len(o.Key) == 0 {
		return nil, errors.New("gossip needs a key")
	}
	c := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new port, so each run has its own.
	c.Name = fmt.Sprintf("%v/%016x", o.Self, rand.Uint64())
	c.BindAddr, c.BindPort = bind.Addr().String(), int(bind.Port())
	c.AdvertiseAddr, c.AdvertisePort = public.Addr().String(), int(public.Port())
	c.SecretKey, c.Label = o.Key, o.Cluster.String()
	// memberlist refuses to join nodes that have no version in common.
	c.DelegateProtocolMin, c.DelegateProtocolVersion, c.DelegateProtocolMax = formats.Gossip, formats.Gossip, formats.Gossip
	// Heartbeats give the speed, so gossip wakes an idle daemon only once a second.
	c.ProbeInterval, c.GossipInterval = time.Second, time.Second
	c.ProbeTimeout, c.TCPTimeout = 400*time.Millisecond, time.Second
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 2, 2, 4
	c.EnableCompression, c.LogOutput = false, io.Discard
	c.Events, c.Ping = delegate{o}, delegate{o}
	list, err := memberlist.Create(c)
	if err != nil {
		return nil, fmt.Errorf("start gossip on %v: %w", bind, err)
	}
	return &Node{list: list, name: c.Name, addr: list.LocalNode().Address()}, nil
}

// Name is unique to this run of the daemon.
func (n *Node) Name() string { return n.name }

// Addr is where the node listens.
func (n *Node) Addr() string { return n.addr }

// Join meets a node, unless that is a member already. It has to be repeated now
// and then, because memberlist does not heal a partition by itself.
func (n *Node) Join(name, addr string) error {
	if slices.ContainsFunc(n.list.Members(), func(m *memberlist.Node) bool { return m.Name == name }) {
		return nil
	}
	if _, err := netip.ParseAddrPort(addr); err != nil { // memberlist would look a name up.
		return fmt.Errorf("gossip address of %q: %w", name, err)
	}
	_, err := n.list.Join([]string{addr})
	return err
}

// Close stops the node without a farewell, which the map gives sooner.
func (n *Node) Close() { _ = n.list.Shutdown() } // It logs its errors, and returns none.

type delegate struct{ Options }

func osdNamed(name string) (id rados.OSDID, ok bool) {
	_, err := fmt.Sscanf(name, "osd.%d/", &id)
	return id, err == nil
}

func (delegate) NotifyJoin(*memberlist.Node)   {}
func (delegate) NotifyUpdate(*memberlist.Node) {}

func (d delegate) NotifyLeave(n *memberlist.Node) {
	if id, ok := osdNamed(n.Name); ok {
		d.Silent(id)
	}
}

// AckPayload lets the epoch ride on probes, so a new map causes no traffic.
func (d delegate) AckPayload() []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(d.Epoch()))
}

func (d delegate) NotifyPingComplete(n *memberlist.Node, _ time.Duration, payload []byte) {
	if id, ok := osdNamed(n.Name); ok && len(payload) == 8 && d.Heard != nil {
		d.Heard(id, rados.Epoch(binary.LittleEndian.Uint64(payload)))
	}
}
