package cli

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

func TestDescribeRecovery(t *testing.T) {
	for want, r := range map[string]rados.Recovery{
		"0% done, about 1 object left in 1 PG, 0 B/s":                              {PGs: 1, ObjectsLeft: 1},
		"42% done, about 900 objects left in 7 PGs, 1.5 MiB/s, about 3 min to go":  {PGs: 7, ObjectsLeft: 900, Fraction: 0.429, Rate: 3 << 19, SecondsLeft: 170},
		"99% done, about 0 objects left in 2 PGs, 1 KiB/s, about 1 s to go":        {PGs: 2, Fraction: 1, Rate: 1024, SecondsLeft: 1},
		"1% done, about 5000 objects left in 2 PGs, 1 KiB/s, about 100 days to go": {PGs: 2, ObjectsLeft: 5000, Fraction: 0.01, Rate: 1024, SecondsLeft: 8640000},
		"0% done, about 9 objects left in 2 PGs, 2 PGs stuck for lack of room":     {PGs: 2, ObjectsLeft: 9, Stuck: 2},
	} {
		if got := describeRecovery(&r); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// A PG that was never counted must not pass for an empty one.
func TestDescribeLoss(t *testing.T) {
	got := describeLoss(&rados.Loss{
		OSD:    4,
		Safe:   []rados.LossPG{{ID: "1.0", Pool: "a", Counted: true, Objects: 1, Bytes: 10}},
		Unsure: []rados.LossPG{{ID: "1.2", Pool: "a", Awaited: []rados.OSDID{1}}},
		Writes: []rados.LossPG{{ID: "1.1", Pool: "a", Stale: []rados.OSDID{2, 0}}},
		Objects: []rados.LossPG{
			{ID: "2.0", Pool: "b", Counted: true, Objects: 2, Bytes: 1024}, {ID: "2.7", Pool: "b"},
			{ID: "3.f", Pool: "c", Counted: true},
		},
	})
	const want = `Giving up osd.4 can lose data. If it can be started at all, do that instead: its copies are never used again.
In 3 PGs every object is lost, since no other OSD has a current, intact copy:
  pool b: 2.0 2.7 (last counted: 2 objects, 1 KiB, and 1 PG of unknown content)
  pool c: 3.f (last counted: 0 objects, 0 B)
In 1 PG the latest acknowledged writes may be lost, since the other copies may lack them:
  pool a: 1.1 (content unknown)
Any older copies of those PGs, on OSDs that are no longer members, are not used and will be deleted; there may be some on osd.0, osd.2.
In 1 PG the data is safe only if osd.1 returns with its data; otherwise this gives up what may be the last copy:
  pool a: 1.2 (content unknown)
In 1 PG nothing is lost, since other copies have every acknowledged write:
  pool a: 1.0 (last counted: 1 object, 10 B)
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestDamagedNamesStayText(t *testing.T) {
	d := rados.Damage{Name: "a\n\x1b[2J\xff", Offset: 4096, Length: 8192}
	if got, want := describeDamage("p", "", d), `"p/a\n\x1b[2J\xff": bytes 4096 to 12287 are damaged in every copy`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	got, err := marshal(pgJSON(rados.PGStatus{Damage: []rados.Damage{d}}), "")
	if err != nil || !strings.Contains(string(got), `"name_base64":"YQobWzJK/w=="`) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestLossOfShardsIsSpeltOut(t *testing.T) {
	text := describeLoss(&rados.Loss{OSD: 1, Objects: []rados.LossPG{
		{ID: "1.0", Pool: "copies"}, {ID: "2.0", Pool: "coded", EC: "4+2", ShardsLeft: 3, Counted: true, Objects: 7},
	}})
	for _, want := range []string{
		"can lose data", "intact copy:\n  pool copies: 1.0", "every object is lost, since too few shards remain", "7 objects", "3 shards of 4+2 left",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}
