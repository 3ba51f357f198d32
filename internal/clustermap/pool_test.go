package clustermap_test

import (
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

func TestPGsTileTheHashes(t *testing.T) {
	for _, bits := range []uint8{0, 1, 7} {
		pool := newPool(1, bits)
		var next rados.Hash
		for i := range pool.PGs() {
			pg := pool.PG(i)
			if pg.Start != next || pg.Index() != i || pool.PGOf(pg.Start) != pg || pool.PGOf(pg.End()) != pg {
				t.Fatalf("PG %d of %d is %#v", i, pool.PGs(), pg)
			}
			next = pg.End() + 1
			if !pg.Contains(pg.End()) || bits > 0 && pg.Contains(next) {
				t.Fatalf("%#v has the wrong end", pg)
			}
		}
		if next != 0 {
			t.Errorf("%d PGs end at %#x", pool.PGs(), next)
		}
	}
	if got := rados.PGAt(12, 7, 47).String(); got != "12.2f" {
		t.Errorf("PG 47 of pool 12 prints as %s", got)
	}
}

func TestWriteQuorum(t *testing.T) {
	for _, c := range []struct {
		ack                    rados.AckMode
		minSize, members, want int
	}{
		{rados.AckQuorum, 1, 1, 1}, {rados.AckQuorum, 1, 2, 2}, {rados.AckQuorum, 2, 3, 2},
		{rados.AckQuorum, 3, 3, 3}, {rados.AckQuorum, 2, 4, 3}, {rados.AckAll, 2, 3, 3},
	} {
		pool := clustermap.Pool{Ack: c.ack, MinSize: c.minSize}
		if got := pool.WriteQuorum(c.members); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
