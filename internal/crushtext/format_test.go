package crushtext

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/shoal-storage/shoal/placement"
)

// awkward has all that the text form has no plain words for.
func awkward(t testing.TB) *placement.Topology {
	t.Helper()
	topo, err := placement.New(placement.Spec{
		Devices: []placement.Device{
			{ID: 0, Key: 5, Weight: 1},
			{ID: 3, Key: math.MaxUint32, Weight: 256, Class: "class"},
			{ID: 5, Key: 0, Weight: 3_815_447, Class: "hdd"}, // In no bucket.
			{ID: 6, Key: 6},
		},
		Buckets: []placement.Bucket{
			{Name: "osd.3", Type: "host", OSDs: []placement.OSD{0, 3}},
			{Name: "weight", Type: "cage", Buckets: []string{"osd.3"}},
			{Name: "empty", Type: "host"},
			{Name: "a", Type: "root", Buckets: []string{"empty", "weight"}},
			{Name: "b", Type: "root", Buckets: []string{"osd.3"}},
		},
		Rules: []placement.Rule{{Name: "1", Takes: []placement.Take{
			{Root: "a", Class: "nvme", Steps: []placement.Step{{Count: -32, Type: "shelf"}, {Count: 32, Type: "host"}}},
			{Root: "b", Steps: []placement.Step{{Count: 1, Type: "host"}, {Count: 1, Type: "osd"}}},
		}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func checkRoundTrip(t *testing.T, topo *placement.Topology) {
	t.Helper()
	text := Format(topo)
	if m, err := Parse("map", text); err != nil || m.Note != "" || !reflect.DeepEqual(m.Topology.Spec(), topo.Spec()) {
		t.Fatalf("%+v comes back as %+v, %v, from:\n%s", topo.Spec(), m, err, text)
	}
}

func TestRoundTrip(t *testing.T) {
	checkRoundTrip(t, placement.Default())
	for _, text := range samples(t) {
		checkRoundTrip(t, mustParse(t, text).Topology)
	}
	for _, word := range []string{"cage", "rule", "choose_args", "device", "type", "tunable", "class", "-1"} {
		spec := awkward(t).Spec()
		spec.Buckets[0].Type = word
		topo, err := placement.New(spec)
		if err != nil {
			t.Fatal(err)
		}
		checkRoundTrip(t, topo)
	}
}

func TestWeightsSurviveText(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		want := placement.Weight(r.Uint32() >> r.IntN(32))
		tib, err := strconv.ParseFloat(formatWeight(uint64(want)), 64)
		if got, bad := weightOf(token{}, tib); err != nil || bad != nil || got != want {
			t.Fatalf("%d comes back as %d: %v, %v", want, got, err, bad)
		}
	}
	if got, bad := weightOf(token{}, 4095.999999); bad != nil || got != math.MaxUint32 {
		t.Errorf("the largest weight is %d: %v", got, bad)
	}
}
