package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func boot(t *testing.T, s *monstate.State, id rados.OSDID, addr string) {
	_, err := s.Boot(id, monproto.Boot{Disk: rados.UUID{1, byte(id)}, Nonce: uint64(s.Map().Epoch), Addr: addr, Host: fmt.Sprint("h", id), Size: 1 << 30})
	must(t, err)
}

type node struct {
	*Service
	server *wire.Server
}

// listen returns OSDs that answer pings, share the state's map, and have no monitor.
func listen(t *testing.T, osds int) (nodes []node, state *monstate.State) {
	cluster := rados.NewUUID()
	ca, err := auth.NewCA(cluster)
	must(t, err)
	state = monstate.New(cluster, rados.WireSecure, nil)
	for id := range rados.OSDID(osds) {
		keys, err := ca.Issue(auth.OSDIdentity(id))
		must(t, err)
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		s := New(Options{Keys: keys, Maps: monclient.New(nil, keys, nil)})
		server := wire.Serve(l, wire.ServeOptions{Keys: keys}, func(*wire.Conn) (wire.Handler, error) { return s.Accept(), nil })
		t.Cleanup(server.Close)
		nodes = append(nodes, node{s, server})
		boot(t, state, id, server.Addr())
	}
	for _, n := range nodes {
		must(t, n.Maps.Offer(state.Map()))
	}
	return nodes, state
}

func (n node) run(t *testing.T) {
	var wg sync.WaitGroup
	wg.Go(func() { n.Run(t.Context()) })
	t.Cleanup(wg.Wait)
}

func TestMapsSpreadBothWaysWithoutMonitors(t *testing.T) {
	nodes, state := listen(t, 3)
	nodes[0].run(t) // The others only answer.
	_, err := state.CreatePool(monproto.CreatePool{Name: "p"})
	must(t, err)
	must(t, nodes[1].Maps.Offer(state.Map()))
	eventually(t, "the map has passed from osd.1 through osd.0 to osd.2", func() bool { return nodes[2].Maps.Map().PoolNamed("p") != nil })
}

func TestAClosedPeerIsReportedUntilTheMapHasItDown(t *testing.T) {
	nodes, state := listen(t, 3)
	n, peer := nodes[0], *state.Map().OSD(1)
	n.run(t)
	if got := n.Check(t.Context(), peer, n.server.Addr()); got != Reached {
		t.Errorf("a sound peer: reach %d", got)
	}
	if got := n.Check(t.Context(), peer, nodes[2].server.Addr()); got != OneWay {
		t.Errorf("with another OSD at the caller's address: reach %d", got)
	}
	nodes[1].server.Close()
	want := []monproto.Suspect{{OSD: 1, UpFrom: peer.UpFrom, Symptom: monproto.Refusing}}
	eventually(t, "osd.1 is found refusing", func() bool { return slices.Equal(n.Findings().Suspects, want) })
	_, err := state.Down(monproto.Down{OSD: 1, UpFrom: peer.UpFrom})
	must(t, errors.Join(err, n.Maps.Offer(state.Map())))
	eventually(t, "it is no longer watched", func() bool { w := n.Findings(); return w.Watched == 1 && w.Suspects == nil })
}

func TestWatchAddsAPeer(t *testing.T) {
	nodes, _ := listen(t, 4) // Without PGs, osd.0 pings only its neighbours.
	nodes[2].server.Close()
	nodes[0].run(t)
	eventually(t, "osd.2 is suspected", func() bool {
		nodes[0].Watch(2)
		return slices.ContainsFunc(nodes[0].Findings().Suspects, func(s monproto.Suspect) bool { return s.OSD == 2 })
	})
}

func TestBadFramesEndTheConnectionAndChangeNothing(t *testing.T) {
	nodes, state := listen(t, 2)
	foreign := monstate.New(rados.NewUUID(), rados.WireSecure, nil)
	for id := range rados.OSDID(5) {
		boot(t, foreign, id, nodes[0].server.Addr())
	}
	encode := func(m *clustermap.Map) buf.Buf {
		b, err := codec.Marshal(m)
		must(t, err)
		return buf.Buf{B: b}
	}
	epoch := []byte{1}
	for name, f := range map[string]wire.Frame{
		"no head":           {Type: pingFrame},
		"too much padding":  {Type: pingFrame, Head: epoch, Data: buf.Buf{B: make([]byte, 2*padded)}},
		"an unasked pong":   {Type: pongFrame, Head: epoch},
		"an unknown type":   {Type: 99, Head: epoch},
		"not a map":         {Type: mapFrame, Head: epoch, Data: buf.Buf{B: []byte("junk")}},
		"an invalid map":    {Type: mapFrame, Head: epoch, Data: encode(&clustermap.Map{Cluster: state.Map().Cluster, Epoch: 99})},
		"another's new map": {Type: mapFrame, Head: epoch, Data: encode(foreign.Map())},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		c, err := nodes[0].dial(ctx, 1, nodes[1].server.Addr(), func(uint8) {})
		cancel()
		must(t, err)
		c.Send(f)
		c.Flush()
		eventually(t, name+" ends the connection", func() bool { return c.Err() != nil })
		if nodes[1].Maps.Map() != state.Map() {
			t.Fatalf("%s changed the map", name)
		}
	}
}

func TestEveryOSDHasAFewWatchers(t *testing.T) {
	for _, osds := range []int{1, 2, 3, 4, 40} {
		state := monstate.New(rados.NewUUID(), rados.WireSecure, nil)
		for id := range rados.OSDID(osds) {
			boot(t, state, id, "127.0.0.1:1") // Nothing dials it.
		}
		for _, pool := range []bool{false, osds >= 3} {
			if pool {
				_, err := state.CreatePool(monproto.CreatePool{Name: "p"})
				must(t, err)
			}
			watchers, pairs := make([]int, osds), 0
			for id := range rados.OSDID(osds) {
				peers := choosePeers(state.Map(), id)
				if len(peers) > maxPeers || slices.Contains(peers, id) {
					t.Errorf("osd.%d of %d pings %v", id, osds, peers)
				}
				for _, peer := range peers {
					watchers[peer]++
					pairs++
				}
			}
			if slices.Min(watchers) < min(2, osds-1) || (pairs > 2*osds) != (pool && osds > 3) {
				t.Errorf("%d OSDs, pool %v: the watchers are %v", osds, pool, watchers)
			}
		}
	}
}
