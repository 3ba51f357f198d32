package damage

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func FuzzShift(f *testing.F) {
	f.Add("; osd.1 may hold bytes 1 to 2")
	f.Fuzz(func(t *testing.T, rest string) {
		if got, want := Shift(Detail(0, 4095)+rest, 8192), Detail(8192, 12287)+rest; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := Shift("x"+rest, 1); got != "x"+rest {
			t.Errorf("another text became %q", got)
		}
	})
}

func TestElsewhereNamesOnlyOSDsWhoseCopiesCanCount(t *testing.T) {
	m := &rados.Map{OSDs: []rados.OSD{{ID: 0, Up: true, In: true}, {ID: 1, Reason: monproto.LostReason}}}
	if got := Elsewhere(m, "p"); got != "" {
		t.Errorf("with none away: %q", got)
	}
	for _, c := range []struct {
		add        rados.OSD
		names, cmd string
	}{{rados.OSD{ID: 2, Up: true}, "(osd.2)", "osd in 2"}, {rados.OSD{ID: 3, In: true}, "(osd.2, osd.3)", "osd in ID"}} {
		m.OSDs = append(m.OSDs, c.add)
		if got := Elsewhere(m, "p"); !strings.Contains(got, c.names) || !strings.Contains(got, c.cmd) {
			t.Errorf("got %q, want %q and %q", got, c.names, c.cmd)
		}
	}
}
