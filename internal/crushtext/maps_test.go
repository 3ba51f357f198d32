package crushtext

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/placement"
)

// An outline is a sample's hierarchy, read without Parse.
type outline struct{ parent, kind map[string]string }

func outlineOf(text string) outline {
	o := outline{map[string]string{}, map[string]string{}}
	var bucket string
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) == 3 && words[2] == "{" && words[0] != "rule":
			bucket = words[1]
			o.kind[bucket] = words[0]
		case len(words) == 5 && words[0] == "device":
			o.kind[words[2]] = words[4]
		case len(words) > 0 && words[0] == "item":
			o.parent[words[1]] = bucket
		}
	}
	return o
}

// above returns the bucket of a type over an OSD.
func (o outline) above(id placement.OSD, typ string) string {
	name := fmt.Sprint("osd.", id)
	for name != "" && o.kind[name] != typ {
		name = o.parent[name]
	}
	return name
}

// shape gives the copies in each domain of a type, most first, such as "2 2 1".
func (o outline) shape(osds []placement.OSD, typ string) string {
	perDomain := map[string]int{}
	for _, id := range osds {
		perDomain[o.above(id, typ)]++
	}
	if perDomain[""] > 0 {
		return "outside any " + typ
	}
	var counts []int
	for _, n := range perDomain {
		counts = append(counts, n)
	}
	slices.SortFunc(counts, func(a, b int) int { return b - a })
	return strings.Trim(fmt.Sprint(counts), "[]")
}

func TestEveryRuleOfTheSamplesIsMet(t *testing.T) {
	type shapes = map[string]string
	cases := []struct {
		file, rule string
		size       int
		root       string
		classes    string // By position, the last for all that follow. Empty for any.
		shapes     shapes // Hosts, unless given, have one copy each.
	}{
		{"homelab.txt", "replicated_rule", 3, "default", "", nil},
		{"homelab.txt", "replicated_hdd", 3, "default", "hdd", nil},
		{"homelab.txt", "replicated_ssd", 3, "default", "ssd", nil},
		{"homelab.txt", "media_ec42", 6, "default", "hdd", shapes{"host": "2 2 2"}},
		{"lopsided.txt", "replicated_rule", 3, "default", "", nil},
		{"oldstyle.txt", "replicated_ruleset", 3, "default", "", nil},
		{"oldstyle.txt", "ssd", 3, "ssd", "", nil},
		{"oldstyle.txt", "erasure-code", 4, "default", "", nil},
		{"racks.txt", "replicated_rule", 3, "default", "", nil},
		{"racks.txt", "replicated_rack", 3, "default", "", shapes{"rack": "1 1 1"}},
		{"racks.txt", "replicated_rack", 4, "default", "", shapes{"rack": "1 1 1 1"}},
		{"racks.txt", "ec42_host", 6, "default", "hdd", nil},
		{"racks.txt", "two_racks_two_hosts", 3, "default", "", shapes{"rack": "2 1"}},
		{"racks.txt", "two_racks_two_hosts", 4, "default", "", shapes{"rack": "2 2"}},
		{"racks.txt", "ec62_rack", 8, "default", "", shapes{"rack": "2 2 2 2"}},
		{"stretch.txt", "replicated_rule", 3, "default", "", nil},
		{"stretch.txt", "stretch_rule", 4, "default", "", shapes{"datacenter": "2 2"}},
		{"stretch.txt", "hybrid", 3, "default", "ssd hdd", nil},
		{"stretch.txt", "hybrid", 7, "default", "ssd hdd", nil},
		{"stretch.txt", "stretch_any", 4, "default", "hdd", shapes{"datacenter": "2 2"}},
		{"firefly.txt", "data", 3, "default", "", nil},
		{"firefly.txt", "spread", 4, "default", "", shapes{"host": ".*"}},
		{"squid.txt", "replicated_rule", 3, "default", "", nil},
		{"squid.txt", "ec_msr", 5, "default", "hdd", shapes{"host": "2 2 1"}},
	}
	pgs := uint64(4096)
	if testing.Short() {
		pgs = 128
	}
	texts, untested := samples(t), map[string]bool{}
	for file, text := range texts {
		for _, rule := range regexp.MustCompile(`(?m)^rule (\S+)`).FindAllStringSubmatch(text, -1) {
			untested[file+" "+rule[1]] = true
		}
	}
	for _, c := range cases {
		delete(untested, c.file+" "+c.rule)
		t.Run(fmt.Sprint(c.file, " ", c.rule, " ", c.size), func(t *testing.T) {
			p, err := mustParse(t, texts[c.file]).Topology.Placer(c.rule, c.size, nil)
			if err != nil || p.Check() != nil {
				t.Fatal(err, p.Check())
			}
			want := map[string]*regexp.Regexp{"host": regexp.MustCompile("^1( 1)*$")}
			for typ, shape := range c.shapes {
				want[typ] = regexp.MustCompile("^" + shape + "$")
			}
			o, classes := outlineOf(texts[c.file]), strings.Fields(c.classes)
			for pg := range pgs {
				osds := p.Place(nil, 1, pg<<52)
				ok := len(osds) == c.size
				for i, id := range osds {
					ok = ok && !slices.Contains(osds[:i], id) && o.above(id, "root") == c.root &&
						(c.classes == "" || o.kind[fmt.Sprint("osd.", id)] == classes[min(i, len(classes)-1)])
				}
				for typ, shape := range want {
					ok = ok && shape.MatchString(o.shape(osds, typ))
				}
				if !ok {
					t.Fatalf("PG %d is on %v", pg, osds)
				}
			}
		})
	}
	if len(untested) > 0 {
		t.Errorf("these rules have no case: %v", untested)
	}
}
