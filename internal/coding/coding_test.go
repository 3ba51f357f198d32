package coding

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func poolOf(data, parity int, rule string) *clustermap.Pool {
	return &clustermap.Pool{ID: 1, Name: "p", Size: data + parity, MinSize: data + 1, Rule: rule, Erasure: rados.Erasure{Data: data, Parity: parity, Unit: 4096}}
}

// hosts gives a map whose hosts have so many SSDs.
func hosts(t *testing.T, osds []int, rules ...placement.Rule) *clustermap.Map {
	t.Helper()
	m, spec := new(clustermap.Map), placement.Default().Spec()
	for i, n := range osds {
		host := placement.Bucket{Name: fmt.Sprint("host", i), Type: hierarchy.TypeHost}
		for range n {
			id := rados.OSDID(len(m.OSDs))
			m.OSDs, host.OSDs = append(m.OSDs, clustermap.OSD{ID: id, In: true}), append(host.OSDs, id)
			spec.Devices = append(spec.Devices, placement.Device{ID: id, Class: "ssd", Weight: 1, Key: uint32(id)})
		}
		rack := placement.Bucket{Name: fmt.Sprint("rack", i/4), Type: "rack"}
		if i%4 == 0 {
			spec.Buckets[0].Buckets = append(spec.Buckets[0].Buckets, rack.Name)
			for j := i; j < min(i+4, len(osds)); j++ {
				rack.Buckets = append(rack.Buckets, fmt.Sprint("host", j))
			}
			spec.Buckets = append(spec.Buckets, rack)
		}
		spec.Buckets = append(spec.Buckets, host)
	}
	spec.Rules = append(spec.Rules, rules...)
	var err error
	if m.Topology, err = placement.New(spec); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestWarningsCoverTheDomainsThatARuleNames(t *testing.T) {
	osds := slices.Repeat([]int{1}, 24)
	for most, want := range map[int]string{1: "[]", 2: "not served while a rack is down", 3: "one rack LOSES DATA"} {
		m := hosts(t, osds, spread{placement.Take{Root: placement.DefaultRoot}, "rack", most}.rule("r"))
		if got := fmt.Sprint(Warnings(m, nil, poolOf(4, 2, "r"))); !strings.Contains(got, want) {
			t.Errorf("%d shards on a rack gave %s, want %q", most, got, want)
		}
	}
}

func TestRefusalNamesARule(t *testing.T) {
	root := placement.Take{Root: placement.DefaultRoot}
	racks := spread{placement.Take{Root: placement.DefaultRoot, Class: "ssd"}, "rack", 1}.rule("r")
	for _, c := range []struct {
		osds  []int
		rule  string
		rules []placement.Rule
		want  []string
	}{
		{[]int{2, 2, 2}, placement.DefaultRule, nil, []string{"places for 3 of the 6 shards",
			"`shoal rule create 2-per-host --across host --at-most 2 && shoal pool create p --ec 4+2 --rule 2-per-host`", "survives the loss of 1 host or any 2 OSDs", "not served"}},
		{[]int{2, 2, 2}, placement.DefaultRule, []placement.Rule{spread{root, "host", 2}.rule("mine")}, []string{"`shoal pool create p --ec 4+2 --rule mine`"}},
		{[]int{2, 2, 2}, placement.DefaultRule, []placement.Rule{spread{root, "osd", 1}.rule("2-per-host")}, []string{"create 2-per-host.2 "}},
		{[]int{3, 3}, placement.DefaultRule, nil, []string{"--at-most 3", "one host LOSES DATA"}},
		{[]int{6}, placement.DefaultRule, nil, []string{"1-per-osd --across osd &&", "one host LOSES DATA"}},
		{[]int{2, 2, 1}, placement.DefaultRule, nil, []string{`5 OSDs under "default" are in`, "such as 3+2"}},
		{nil, placement.DefaultRule, nil, []string{"0 OSDs", "a replicated pool"}},
		{[]int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, "r", []placement.Rule{racks}, []string{"--across rack --at-most 2 --class ssd", "1 rack"}},
		{[]int{1, 1, 1, 1, 1, 1}, "r", []placement.Rule{racks}, []string{"--across host --class ssd", "2 hosts", "one rack may lose data"}},
	} {
		text := fmt.Sprint(CheckNew(hosts(t, c.osds, c.rules...), poolOf(4, 2, c.rule), 0))
		for _, want := range c.want {
			if !strings.Contains(text, want) {
				t.Errorf("hosts of %v: %q lacks %q", c.osds, text, want)
			}
		}
	}
}

// On every small cluster, a rule is found if there are enough OSDs, and its words match what it does.
func TestSuggestedRulesDoWhatTheySay(t *testing.T) {
	for _, osds := range [][]int{{3}, {7}, {1, 2}, {1, 5}, {2, 2}, {4, 4}, {1, 1, 4}, {1, 2, 3}, {2, 2, 2}, {4, 4, 4}, {1, 1, 2, 2}, {3, 3, 3, 3}, {1, 1, 1, 1, 9}} {
		for _, code := range [][2]int{{2, 1}, {2, 2}, {4, 2}, {3, 3}, {8, 3}} {
			m, p := hosts(t, osds), poolOf(code[0], code[1], "new")
			s, found := fittest(m, p, m.Topology.Spec().Rules[0].Takes[0])
			if found != (len(m.OSDs) >= p.Size) {
				t.Fatalf("%v on hosts of %v: found is %v", code, osds, found)
			} else if !found {
				continue
			}
			m = hosts(t, osds, s.rule(p.Rule))
			loses, warnings := mostOnOne(m, p, hierarchy.TypeHost) > p.Erasure.Parity, fmt.Sprint(Warnings(m, nil, p))
			if err := CheckNew(m, p, 0); err != nil || loses != strings.Contains(s.describe(p), "LOSES") || loses != strings.Contains(warnings, "LOSES") {
				t.Errorf("%v on hosts of %v: %v; %s; %s", code, osds, err, s.describe(p), warnings)
			}
		}
	}
}

func TestShare(t *testing.T) {
	for _, c := range []struct{ objects, bytes, raw int64 }{{0, 0, 0}, {10, 40 << 20, 60 << 20}, {10, 10 << 10, 30 << 10}, {3, 48 << 10, 72 << 10}} {
		if got := 6 * Share(poolOf(4, 2, ""), c.objects, c.bytes); got != c.raw {
			t.Errorf("%+v: all shards have %d bytes", c, got)
		}
	}
}
