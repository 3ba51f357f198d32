package damage

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

var coded = clustermap.Pool{Name: "p", Erasure: rados.Erasure{Data: 2, Parity: 1}}

func TestACodedPoolHasShardsAndNoCopies(t *testing.T) {
	m := &clustermap.Map{OSDs: []clustermap.OSD{{}}, Pools: []clustermap.Pool{coded}}
	for _, text := range []string{Detail(&coded, 0, 1), Elsewhere(m, "p")} {
		if !strings.Contains(text, "shard") || strings.Contains(text, "copy") {
			t.Error(text)
		}
	}
}

func FuzzShift(f *testing.F) {
	f.Add("; osd.1 may hold bytes 1 to 2")
	f.Fuzz(func(t *testing.T, rest string) {
		for _, pool := range []*clustermap.Pool{nil, &coded} {
			if got, want := Shift(Detail(pool, 0, 4095)+rest, 8192), Detail(pool, 8192, 12287)+rest; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if got := Shift("x"+rest, 1); got != "x"+rest {
			t.Errorf("another text became %q", got)
		}
	})
}

func TestElsewhereNamesOnlyOSDsWhoseCopiesCanCount(t *testing.T) {
	m := &clustermap.Map{OSDs: []clustermap.OSD{{ID: 0, Up: true, In: true}, {ID: 1, Reason: monproto.LostReason}}}
	if got := Elsewhere(m, "p"); got != "" {
		t.Errorf("with none away: %q", got)
	}
	for _, c := range []struct {
		add        clustermap.OSD
		names, cmd string
	}{{clustermap.OSD{ID: 2, Up: true}, "(osd.2)", "osd in 2"}, {clustermap.OSD{ID: 3, In: true}, "(osd.2, osd.3)", "osd in ID"}} {
		m.OSDs = append(m.OSDs, c.add)
		if got := Elsewhere(m, "p"); !strings.Contains(got, c.names) || !strings.Contains(got, c.cmd) {
			t.Errorf("got %q, want %q and %q", got, c.names, c.cmd)
		}
	}
}
