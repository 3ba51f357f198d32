//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type placementReport struct {
	Mappings [][]int
	Moved    struct{ PGs, Copies, Least int }
}

func tryPlacement(t *testing.T, args ...string) (r placementReport) {
	t.Helper()
	out := newLab(t).run(append([]string{"placement", "test", "--size", "3", "--pgs", "4096", "--json"}, args...)...)
	must(t, json.Unmarshal([]byte(out), &r))
	if len(r.Mappings) != 4096 {
		t.Fatalf("there are %d mappings", len(r.Mappings))
	}
	return r
}

// In both samples, OSDs are numbered host by host.
func TestF3PlacementIsCompleteWhereCrushIsNot(t *testing.T) {
	variation(t)
	for _, balance := range []string{"--balance=false", "--balance"} {
		for pg, osds := range tryPlacement(t, "../../maps/lopsided.txt", "--rule", "replicated_rule", balance).Mappings {
			if slices.Sort(osds); len(osds) != 3 || osds[0]/4 != 0 || osds[1]/4 != 1 || osds[2] != 8 {
				t.Fatalf("lopsided, %s: PG %d is on %v", balance, pg, osds)
			}
		}
		for pg, osds := range tryPlacement(t, "../../maps/stretch.txt", "--rule", "hybrid", balance).Mappings {
			hosts := map[int]bool{}
			for i, id := range osds {
				if ssd := id%5 == 4; ssd == (i == 0) {
					hosts[id/5] = true
				}
			}
			if len(osds) != 3 || len(hosts) != 3 {
				t.Fatalf("hybrid, %s: PG %d is on %v", balance, pg, osds)
			}
		}
	}
}

// evenMap writes a map of 10 hosts, in which osd.i is in host i%10.
func evenMap(t *testing.T, osds int) string {
	var text strings.Builder
	for id := range osds {
		fmt.Fprintf(&text, "device %d osd.%[1]d\n", id)
	}
	root := "root default {\n"
	for host := range 10 {
		root += fmt.Sprintf("item h%d\n", host)
		fmt.Fprintf(&text, "host h%d {\n", host)
		for id := host; id < osds; id += 10 {
			fmt.Fprintf(&text, "item osd.%d weight 3.638\n", id)
		}
		text.WriteString("}\n")
	}
	text.WriteString(root + "}\nrule r {\nstep take default\nstep chooseleaf firstn 0 type host\nstep emit\n}\n")
	path := filepath.Join(t.TempDir(), "map.txt")
	must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

func TestPlacementFromReportsWhatMoves(t *testing.T) {
	for _, c := range []struct {
		from, to int
		balance  bool
	}{{120, 121, false}, {120, 121, true}, {120, 119, true}, {120, 120, true}} {
		from, balance := evenMap(t, c.from), fmt.Sprint("--balance=", c.balance)
		before, after := tryPlacement(t, from, balance), tryPlacement(t, evenMap(t, c.to), "--from", from, balance)
		var want placementReport
		pgsOf, gain := map[int]int{}, map[int]int{}
		for pg, osds := range after.Mappings {
			hosts, made := map[int]bool{}, 0
			for i, id := range osds {
				hosts[id%10] = true
				pgsOf[id]++
				gain[id]++
				gain[before.Mappings[pg][i]]--
				if !slices.Contains(before.Mappings[pg], id) {
					made++
				}
			}
			if len(hosts) != 3 {
				t.Fatalf("%+v: PG %d is on %v", c, pg, osds)
			}
			want.Moved.Copies += made
			want.Moved.PGs += min(made, 1)
		}
		for _, n := range gain {
			want.Moved.Least += max(n, 0)
		}
		if m := after.Moved; m != want.Moved || 2*m.Copies > 3*m.Least || (m.Least == 0) != (c.from == c.to) || len(pgsOf) != c.to {
			t.Errorf("%+v: it reports %+v, and the mappings show %+v on %d OSDs", c, m, want.Moved, len(pgsOf))
		}
		for id, n := range pgsOf {
			if off := n*c.to - 3*4096; c.balance && max(off, -off) > c.to {
				t.Errorf("%+v: osd.%d has %d PGs", c, id, n)
			}
		}
	}
}
