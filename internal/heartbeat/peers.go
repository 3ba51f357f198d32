package heartbeat

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// maxPeers bounds the peers that an OSD pings all the time.
const maxPeers = 6

// choosePeers returns self's two neighbours among the OSDs that are up, so that
// each has two watchers, and then the next ones that share a PG with it. Going
// round from self spreads the watchers evenly.
func choosePeers(m *clustermap.Map, self rados.OSDID) (peers []rados.OSDID) {
	var before, ring []rados.OSDID
	for _, osd := range m.OSDs {
		if osd.Up && osd.ID < self {
			before = append(before, osd.ID)
		} else if osd.Up && osd.ID > self {
			ring = append(ring, osd.ID)
		}
	}
	if ring = append(ring, before...); len(ring) <= 2 {
		return ring
	}
	shares := map[rados.OSDID]bool{}
	for _, pool := range m.Pools {
		for i := range pool.PGs() {
			if placed := m.Placement(pool.PG(i)); slices.Contains(placed, self) {
				for _, id := range placed {
					shares[id] = true
				}
			}
		}
	}
	peers = append(peers, ring[0], ring[len(ring)-1])
	for _, id := range ring[1 : len(ring)-1] {
		if shares[id] && len(peers) < maxPeers {
			peers = append(peers, id)
		}
	}
	return peers
}
