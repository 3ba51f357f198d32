package clustermap_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func newPool(id rados.PoolID, bits uint8) clustermap.Pool {
	return clustermap.Pool{ID: id, Name: fmt.Sprint("p", id), Size: 3, MinSize: 2, Ack: rados.AckQuorum, Rule: placement.DefaultRule, PGBits: bits}
}

// newMap has so many OSDs, up and in on a host each, and pools 1 and 2 of 16 PGs.
func newMap(t testing.TB, osds int) *clustermap.Map {
	t.Helper()
	m := &clustermap.Map{
		Cluster:  rados.UUID{1},
		Epoch:    10,
		Wire:     rados.WireSecure,
		Mons:     []clustermap.Mon{{ID: 0, Addr: "127.0.0.1:1"}},
		Pools:    []clustermap.Pool{newPool(1, 4), newPool(2, 4)},
		LastPool: 2,
		Topology: placement.Default(),
	}
	for id := range rados.OSDID(osds) {
		m.OSDs = append(m.OSDs, clustermap.OSD{ID: id, Up: true, In: true})
		m.Topology = withOSD(t, m.Topology, id)
	}
	return m
}

func withOSD(t testing.TB, topo *placement.Topology, id rados.OSDID) *placement.Topology {
	t.Helper()
	topo, err := topo.WithOSD(id, fmt.Sprint("h", id), "ssd", 1024)
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func apply(t testing.TB, m *clustermap.Map, inc clustermap.Increment) *clustermap.Map {
	t.Helper()
	inc.Epoch = m.Epoch + 1
	next, err := m.Apply(&inc)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func encode[T any](t testing.TB, v T) []byte {
	t.Helper()
	data, err := codec.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// sent returns v as a peer would decode it.
func sent[T any](t testing.TB, v *T) (decoded *T) {
	t.Helper()
	if err := codec.Unmarshal(encode(t, v), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func allPGs(m *clustermap.Map) (pgs []rados.PGID) {
	for _, p := range m.Pools {
		for i := range p.PGs() {
			pgs = append(pgs, p.PG(i))
		}
	}
	return pgs
}

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, rados.Invalid) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want Invalid with %q", err, text)
	}
}
