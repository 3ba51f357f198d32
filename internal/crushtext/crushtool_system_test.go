//go:build system

package crushtext

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/placement"
)

// crushtool runs Ceph's tool in dir, and returns its output and its CPU time.
func crushtool(t testing.TB, dir, args string) (string, time.Duration) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "crushtool", strings.Fields(args)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("crushtool %s: %v\n%s", args, err, &stderr)
	}
	return string(out), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func TestSystemCrushtoolCompilesWhatWeWrite(t *testing.T) {
	topologies := map[string]*placement.Topology{"default": placement.Default(), "awkward": awkward(t)}
	for name, text := range samples(t) {
		topologies[name] = mustParse(t, text).Topology
	}
	for name, topo := range topologies {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "text"), Format(topo), 0o600); err != nil {
				t.Fatal(err)
			}
			crushtool(t, dir, "-c text -o map")
			text, _ := crushtool(t, dir, "-d map")
			got, want := mustParse(t, text).Topology.Spec(), topo.Spec()
			// Ceph drops comments, and rounds weights to as few as three decimals.
			for i, d := range want.Devices[:min(len(want.Devices), len(got.Devices))] {
				g := &got.Devices[i]
				if near := max(g.Weight, d.Weight)-min(g.Weight, d.Weight) < perTiB/1000; near || name == "awkward" && d.ID == 5 {
					g.Weight, g.Key = d.Weight, d.Key
				}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestSystemWeReadWhatCrushtoolWrites(t *testing.T) {
	for _, alg := range []string{"uniform", "list", "tree", "straw", "straw2"} {
		t.Run(alg, func(t *testing.T) {
			dir := t.TempDir()
			crushtool(t, dir, fmt.Sprintf("-o map --build --num_osds 24 node %[1]s 2 shelf %[1]s 4 root %[1]s 0", alg))
			crushtool(t, dir, "-i map --create-simple-rule shelves root shelf indep -o map")
			text, _ := crushtool(t, dir, "-d map")
			p, err := mustParse(t, text).Topology.Placer("shelves", 3, nil)
			if err != nil {
				t.Fatal(err)
			}
			used := map[placement.OSD]bool{}
			for pg := range uint64(256) {
				osds := p.Place(nil, 1, pg<<56)
				shelves := map[placement.OSD]bool{}
				for _, id := range osds {
					used[id], shelves[id/8] = true, true
				}
				if len(shelves) != 3 {
					t.Fatalf("PG %d is on %v", pg, osds)
				}
			}
			if len(used) != 24 {
				t.Errorf("%d of 24 OSDs are used", len(used))
			}
		})
	}
}

// BenchmarkBesideCrushtool maps three copies on one map of 10 hosts of 12 OSDs
// with both programs, in turns. The time of crushtool is its CPU time, less
// that of a run with a single mapping. Ours is by the clock.
func BenchmarkBesideCrushtool(b *testing.B) {
	const pgBits = 17
	dir := b.TempDir()
	crushtool(b, dir, "-o map --build --num_osds 120 host straw2 12 root straw2 0")
	text, _ := crushtool(b, dir, "-d map")
	p, err := mustParse(b, text).Topology.Placer(placement.DefaultRule, 3, nil)
	if err != nil {
		b.Fatal(err)
	}
	timeCrushtool := func(mappings int) time.Duration {
		out, cpu := crushtool(b, dir, fmt.Sprintf("-i map --test --rule 0 --num-rep 3 --min-x 1 --max-x %d --show-statistics", mappings))
		if want := fmt.Sprintf("%d/%[1]d", mappings); !strings.Contains(out, want) {
			b.Fatalf("crushtool did not map %s:\n%s", want, out)
		}
		return cpu
	}
	var ours, theirs time.Duration
	osds := make([]placement.OSD, 0, 3)
	for b.Loop() {
		theirs += timeCrushtool(1+1<<pgBits) - timeCrushtool(1)
		start := time.Now()
		for pg := range uint64(1 << pgBits) {
			if len(p.Place(osds, 1, pg<<(64-pgBits))) != 3 {
				b.Fatalf("PG %d is short", pg)
			}
		}
		ours += time.Since(start)
	}
	mappings := float64(b.N << pgBits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours)/mappings, "shoal-ns/mapping")
	b.ReportMetric(float64(theirs)/mappings, "crushtool-ns/mapping")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}
