package placement

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func mustMarshal(t testing.TB, topo *Topology) []byte {
	t.Helper()
	data, err := topo.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// addChain puts so many buckets above the default root.
func addChain(s *Spec, length int) {
	for i, below := 0, DefaultRoot; i < length; i++ {
		s.Buckets = append(s.Buckets, Bucket{Name: fmt.Sprint("c", i), Type: "row", Buckets: []string{below}})
		below = fmt.Sprint("c", i)
	}
}

// growTo adds OSDs to the first host.
func growTo(s *Spec, osds int) {
	for id := len(s.Devices); id < osds; id++ {
		s.Devices = append(s.Devices, Device{ID: OSD(id), Key: uint32(id), Weight: 1})
		s.Buckets[1].OSDs = append(s.Buckets[1].OSDs, OSD(id))
	}
}

func TestInvalidSpecs(t *testing.T) {
	// The buckets are default, h0 and h1.
	for want, spoil := range map[string]func(*Spec){
		"id -1 is negative":                  func(s *Spec) { s.Devices[0].ID = -1 },
		"osd.0 is defined twice":             func(s *Spec) { s.Devices[1].ID = 0 },
		"both have placement key 0":          func(s *Spec) { s.Devices[1].Key = 0 },
		`osd.0: class name "a b" contains`:   func(s *Spec) { s.Devices[0].Class = "a b" },
		"100001 OSDs; the limit is 100000":   func(s *Spec) { growTo(s, maxOSDs+1) },
		"200001 buckets; the limit":          func(s *Spec) { s.Buckets = make([]Bucket, maxBuckets+1) },
		"a bucket name is empty":             func(s *Spec) { s.Buckets[0].Name = "" },
		`name "\x1b[2J" contains '\x1b'`:     func(s *Spec) { s.Buckets[0].Name = "\x1b[2J" },
		"has 256 bytes; the limit is 255":    func(s *Spec) { s.Buckets[0].Name = strings.Repeat("a", 256) },
		`bucket "h0" is defined twice`:       func(s *Spec) { s.Buckets = append(s.Buckets, s.Buckets[1]) },
		"kept for OSDs":                      func(s *Spec) { s.Buckets[1].Type = "osd" },
		`"h0": a type name is empty`:         func(s *Spec) { s.Buckets[1].Type = "" },
		`holds "h9", which is not defined`:   func(s *Spec) { s.Buckets[0].Buckets[0] = "h9" },
		"holds osd.9, which is not defined":  func(s *Spec) { s.Buckets[1].OSDs[0] = 9 },
		`"h0" contains itself, through "h0"`: func(s *Spec) { s.Buckets[1].Buckets = []string{"h0"} },
		`"default" contains itself`:          func(s *Spec) { s.Buckets[1].Buckets = []string{"default"} },
		`"h1" is under "default" twice`:      func(s *Spec) { s.Buckets[1].Buckets = []string{"h1"} },
		`osd.0 is under "default" twice`:     func(s *Spec) { s.Buckets[2].OSDs[0] = 0 },
		"17 levels deep":                     func(s *Spec) { addChain(s, 15) },
		"1025 rules; the limit":              func(s *Spec) { s.Rules = make([]Rule, maxRules+1) },
		"a rule name is empty":               func(s *Spec) { s.Rules[0].Name = "" },
		`"replicated_rule" is defined twice`: func(s *Spec) { s.Rules = append(s.Rules, s.Rules[0]) },
		"has 0 takes":                        func(s *Spec) { s.Rules[0].Takes = nil },
		"has 0 steps":                        func(s *Spec) { s.Rules[0].Takes[0].Steps = nil },
		`takes bucket "nowhere"`:             func(s *Spec) { s.Rules[0].Takes[0].Root = "nowhere" },
		`class name "~" contains`:            func(s *Spec) { s.Rules[0].Takes[0].Class = "~" },
		"count 33":                           func(s *Spec) { s.Rules[0].Takes[0].Steps[0].Count = 33 },
		"an OSD has no parts":                func(s *Spec) { s.Rules[0].Takes[0].Steps = []Step{{Count: 1, Type: "osd"}, {Count: 1, Type: "host"}} },
		"the roots together hold more than 2": func(s *Spec) {
			growTo(s, 2000)
			for i := range 1000 {
				s.Buckets = append(s.Buckets, Bucket{Name: fmt.Sprint("root", i), Type: "root", Buckets: []string{"h0"}})
			}
		},
	} {
		spec := evenHosts(t, 2, 1).Spec()
		spoil(&spec)
		_, err := New(spec)
		wantError(t, err, want)
	}
}

func TestLargestTopologyWorks(t *testing.T) {
	if testing.Short() {
		t.Skip("builds 100,000 OSDs")
	}
	spec := evenHosts(t, 2, 1).Spec()
	growTo(&spec, maxOSDs)
	addChain(&spec, maxLevels-2)
	spec.Rules[0].Takes[0] = takeOf("c13", "", Step{Count: 0, Type: "osd"})
	var topo Topology
	if err := topo.UnmarshalBinary(mustMarshal(t, mustNew(t, spec))); err != nil {
		t.Fatal(err)
	}
	if osds := mustPlacer(t, &topo, DefaultRule, MaxCopies).Place(nil, 1, 0); len(osds) != MaxCopies {
		t.Errorf("a PG is on %v", osds)
	}
}

func TestTopologyKeepsNothingOfItsSpec(t *testing.T) {
	spec := racks(t).Spec()
	topo := mustNew(t, spec)
	want := mustMarshal(t, topo)
	for _, s := range []Spec{spec, topo.Spec()} {
		s.Devices[0].Weight++
		s.Buckets[0].Buckets[0], s.Buckets[1].OSDs[0] = "x", 99
		s.Rules[0].Takes[0].Root = "x"
		s.Rules[0].Takes[0].Steps[0].Count++
	}
	if _, err := topo.WithOSD(200, "h0", "", 1); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(mustMarshal(t, topo), want) {
		t.Error("the topology changed")
	}
}

func TestWithOSD(t *testing.T) {
	topo := new(Topology)
	for id, host := range []string{"b", "a", "b"} {
		var err error
		if topo, err = topo.WithOSD(OSD(id), host, "ssd", 7); err != nil {
			t.Fatal(err)
		}
	}
	want := []Bucket{
		{Name: "a", Type: "host", OSDs: []OSD{1}},
		{Name: "b", Type: "host", OSDs: []OSD{0, 2}},
		{Name: "default", Type: "root", Buckets: []string{"a", "b"}},
	}
	if got := topo.Spec().Buckets; !reflect.DeepEqual(got, want) {
		t.Errorf("the buckets are %+v", got)
	}
	if d, ok := topo.Device(2); !ok || d != (Device{ID: 2, Class: "ssd", Weight: 7, Key: 2}) {
		t.Errorf("osd.2 is %+v", d)
	}
	if d, ok := topo.Device(3); ok {
		t.Errorf("osd.3 is %+v", d)
	}
	_, err := topo.WithOSD(1, "c", "", 1)
	wantError(t, err, "osd.1 is already in the topology")
	_, err = topo.WithOSD(3, "default", "", 1)
	wantError(t, err, `"default" is a root, not a host`)
	_, err = topo.WithOSD(3, "my host", "", 1)
	wantError(t, err, `host name "my host" contains ' '`)
}

func TestWeightOf(t *testing.T) {
	for size, want := range map[int64]Weight{-1: 1, 0: 1, 256 << 20: 256, 1 << 40: tib, math.MaxInt64: math.MaxUint32} {
		if got := WeightOf(size); got != want {
			t.Errorf("WeightOf(%d) = %d, want %d", size, got, want)
		}
	}
}

func TestPlacerRefuses(t *testing.T) {
	_, err := tight(t).Placer("hybird", 3, nil)
	wantError(t, err, `there is no rule "hybird"; the rules are: hybrid, replicated_rule`)
	_, err = new(Topology).Placer(DefaultRule, 3, nil)
	wantError(t, err, "the topology has no rules")
	for _, copies := range []int{0, MaxCopies + 1} {
		_, err = Default().Placer(DefaultRule, copies, nil)
		wantError(t, err, "the range is 1 to 32")
	}
}

func TestEncodingIsCanonical(t *testing.T) {
	for seed := range seeds(200) {
		spec := randomSpec(rand.New(rand.NewPCG(seed, 5)), 2)
		topo := mustNew(t, spec)
		slices.Reverse(spec.Devices)
		slices.Reverse(spec.Buckets)
		for _, b := range spec.Buckets {
			slices.Reverse(b.Buckets)
			slices.Reverse(b.OSDs)
		}
		var decoded Topology
		if err := decoded.UnmarshalBinary(mustMarshal(t, mustNew(t, spec))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if !reflect.DeepEqual(&decoded, topo) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, decoded.spec, topo.spec)
		}
	}
}

func TestDecodingRefuses(t *testing.T) {
	data := mustMarshal(t, tight(t))
	var topo Topology
	for n := range data {
		wantError(t, topo.UnmarshalBinary(data[:n]), "cut short")
	}
	wantError(t, topo.UnmarshalBinary(append(slices.Clone(data), 0)), "malformed")
	wantError(t, topo.UnmarshalBinary([]byte{formatVersion, 0xff, 0xff, 0xff, 0xff, 0x0f}), "past a limit")
	wantError(t, topo.UnmarshalBinary([]byte{2, 0, 0, 0}), "has format 2")
	cyclic := Topology{spec: Spec{Buckets: []Bucket{{Name: "a", Type: "root", Buckets: []string{"a"}}}}}
	wantError(t, topo.UnmarshalBinary(mustMarshal(t, &cyclic)), "contains itself")
	if !reflect.DeepEqual(topo, Topology{}) {
		t.Error("a failed decoding changed the topology")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(mustMarshal(f, tight(f)), uint8(2))
	for seed := range uint64(8) {
		f.Add(mustMarshal(f, mustNew(f, randomSpec(rand.New(rand.NewPCG(seed, 6)), 3))), uint8(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte, n uint8) {
		var topo, again Topology
		if topo.UnmarshalBinary(data) != nil {
			return
		}
		if err := again.UnmarshalBinary(mustMarshal(t, &topo)); err != nil || !reflect.DeepEqual(topo, again) {
			t.Fatalf("it does not survive another round: %v", err)
		}
		copies := 1 + int(n)%MaxCopies
		for _, rule := range topo.spec.Rules {
			p := mustPlacer(t, &topo, rule.Name, copies)
			for _, osds := range placeAll(p, 1, 2) {
				slices.Sort(osds)
				if len(osds) > copies || p.Check() == nil && len(osds) < copies || len(slices.Compact(osds)) != len(osds) {
					t.Fatalf("rule %s puts %d copies on %v", rule.Name, copies, osds)
				}
			}
		}
	})
}
