package librados

import (
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

var (
	sampleLayout = layout{id: rados.UUID{15: 1}, partSize: 4 << 20, size: 4<<20 + 1}
	sampleIntent = intent{
		set: 7, session: 2, namespace: "ns", name: "x", fresh: parts{rados.UUID{3}, 16}, old: parts{rados.UUID{4}, 2},
		settled: true, stamp: 5, clock: 6,
	}
)

func TestStoredFormatsStayAsTheyAre(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{string((&claim{Holder: Holder{Label: "x", TTL: 128}, revoked: true}).encode()), "01" + "8001" + "0178" + "01"},
		{sampleLayout.encode(), "01" + "1000000000000000000000000000000001" + "80808002" + "81808002"},
		{sampleIntent.encode(), "01" + "0700000000000000" + "0200000000000000" + "026e73" + "0178" +
			"1003000000000000000000000000000000" + "10" + "1004000000000000000000000000000000" + "02" +
			"01" + "0500000000000000" + "0600000000000000" + "00"},
	} {
		if got := hex.EncodeToString([]byte(c.got)); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
	if got, want := partName(sampleLayout.id, 12), "00000000000000000000000000000001.12"; got != want {
		t.Errorf("a part is named %s, want %s", got, want)
	}
	if got, want := clustermap.SetOf("ns", "x"), clustermap.SnapSet(0xcb25bac21a296ea3); got != want {
		t.Errorf("a set has id %x, want %x", got, want)
	}
	if _, err := parseLayout("\x02" + sampleLayout.encode()[1:]); !errors.Is(err, rados.Unsupported) {
		t.Errorf("a later layout gives %v", err)
	}
	if _, ok := parseIntent([]byte("\x02" + sampleIntent.encode()[1:])); ok {
		t.Error("a later intent passes for a known one")
	}
}

func FuzzStoredFormats(f *testing.F) {
	f.Add([]byte(sampleLayout.encode()))
	f.Add([]byte(sampleIntent.encode()))
	f.Add((&claim{Holder: Holder{Label: "x", TTL: 128}}).encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := parseClaim(Entry{"x0000000000000001", b}); err == nil {
			if again, err := parseClaim(Entry{c.key(), c.encode()}); err != nil || again != c {
				t.Fatalf("%+v comes back as %+v, %v", c, again, err)
			}
		}
		if l, err := parseLayout(string(b)); err == nil {
			if again, err := parseLayout(l.encode()); err != nil || again != l || l.parts().count < 0 {
				t.Fatalf("%+v comes back as %+v, %v", l, again, err)
			}
		}
		if in, ok := parseIntent(b); ok {
			if again, ok := parseIntent([]byte(in.encode())); !ok || again != in {
				t.Fatalf("%+v comes back as %+v", in, again)
			}
		}
	})
}

func TestIntentAge(t *testing.T) {
	now, other := time.Now(), hostClock()+1
	for _, c := range []struct {
		age       time.Duration
		clock     uint64
		restamped bool
		want      bool
	}{
		{time.Second, hostClock(), false, false},
		{time.Hour, hostClock(), false, true},
		{100 * maxSkew, other, false, false},
		{3 * time.Hour, other, true, false},
		{2 * maxSkew, other, true, true},
	} {
		in := intent{stamp: now.Add(-c.age).UnixNano(), clock: c.clock, restamped: c.restamped}
		if got := in.older(time.Minute, now); got != c.want {
			t.Errorf("%+v: older than a minute is %v", c, got)
		}
	}
}

func TestErrorsShowNamesAsText(t *testing.T) {
	for name, want := range map[string]string{
		"dir/café 1":   "get p/dir/café 1: no such object",
		"a\x1b[2J\n":   `get p/"a\x1b[2J\n": no such object`,
		"\xff":         `get p/"\xff": no such object`,
		"a\u202ecod.x": `get p/"a\u202ecod.x": no such object`,
	} {
		if got := (&OpError{Op: "get", Pool: "p", Object: name, Err: rados.NoObject}).Error(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
