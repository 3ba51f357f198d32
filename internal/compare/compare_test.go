//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParseBenchOutput(t *testing.T) {
	for _, c := range []struct {
		parse func(string) (work, error)
		out   string
		want  work // Zero for an error.
	}{
		{parseRadosBench, "  sec Cur ops\nTotal time run:         8.25\nTotal writes made:      1650\nWrite size: 4096\n", work{1650, 8.25}},
		{parseRadosBench, "Total time run:       2\nTotal reads made:     40\n", work{40, 2}},
		{parseRadosBench, "Total time run:       2\n", work{}},
		{parseRadosBench, "Total time run:       0\nTotal reads made:     40\n", work{}},
		{parseShoalBench, `{"ops": 10, "seconds": 2.5, "per_op": {"ops": 1}}`, work{10, 2.5}},
		{parseShoalBench, `{"ops": 0, "seconds": 2.5}`, work{}},
		{parseShoalBench, "no such pool", work{}},
	} {
		if got, err := c.parse(c.out); got != c.want || (err == nil) != c.want.valid() {
			t.Errorf("%q gave %v, %v; want %v", c.out, got, err, c.want)
		}
	}
}

func fioReport(job string) string { return "{\n  \"jobs\" : [\n    {\n" + job + "\n    }\n  ]\n}\n" }

func TestReadFio(t *testing.T) {
	out := "fio: connected to NBD server\n" +
		fioReport(`"read": {"total_ios": 0, "runtime": 0}, "write": {"total_ios": 300, "runtime": 1500}`) + "a note\n" +
		fioReport(`"read": {"total_ios": 70, "runtime": 2000}`)
	var got []work
	if err := readFio(strings.NewReader(out), func(w work) { got = append(got, w) }); err != nil {
		t.Fatal(err)
	}
	if want := []work{{300, 1.5}, {70, 2}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, bad := range []string{fioReport(`"error": 5`), fioReport(`}, {`), fioReport(`"read"`)} {
		if readFio(strings.NewReader(bad), func(w work) { t.Errorf("reported %v", w) }) == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(fioReport(`"write": {"total_ios": 3, "runtime": 1}`))
	f.Add("Total time run: 2\nTotal reads made: 40\n")
	f.Add(`{"ops": 1, "seconds": 1}`)
	f.Fuzz(func(t *testing.T, out string) {
		_ = readFio(strings.NewReader(out), func(work) {})
		for _, parse := range []func(string) (work, error){parseRadosBench, parseShoalBench} {
			if w, err := parse(out); err == nil && !w.valid() {
				t.Errorf("accepted %v", w)
			}
		}
	})
}

func TestAllClean(t *testing.T) {
	for stat, want := range map[string]bool{
		"33 pgs: 33 active+clean; 19 B data":           true,
		"33 pgs: 32 active+clean, 1 peering; 0 B data": false,
		"33 pgs: 1 unknown, 32 active+clean; 0 B data": false,
		"1 pgs: 1 active+clean; 0 B data":              false,
	} {
		if allClean(stat, pgs) != want {
			t.Errorf("allClean(%q) is not %v", stat, want)
		}
	}
	if allClean("33 pgs: 33 active+clean; 19 B data", 2*pgs) {
		t.Error("clean before the second pool is counted")
	}
}

func TestProcessFigures(t *testing.T) {
	if got, err := parsePeak("VmPeak:\t 999999 kB\nVmHWM:\t  262656 kB\nVmRSS:\t 4 kB\n"); got != 256.5 || err != nil {
		t.Errorf("peak is %v, %v", got, err)
	}
	if _, err := parsePeak("State:\tZ (zombie)\n"); err == nil {
		t.Error("a dead process has a peak")
	}
	if used, err := cpuTime(os.Getpid()); used <= 0 || err != nil {
		t.Errorf("CPU time is %v, %v", used, err)
	}
}

func TestMedian(t *testing.T) {
	for want, s := range map[float64]sample{7: {7}, 3: {9, 1, 3}, 2.5: {4, 1, 3, 2}} {
		if got := s.median(); got != want {
			t.Errorf("the median of %v is %v, want %v", s, got, want)
		}
	}
}

func TestTable(t *testing.T) {
	tab := &table{
		rows:  []row{{name: "a", load: smallWrites, target: 5}, {name: "b", load: load{size: 4 * mib, depth: 16}, target: 1.1}, {name: "c"}},
		media: []string{"ssd", "hdd"},
		figures: map[cell]sample{
			{"ssd", "a"}: {900, 5000, 800}, {"hdd", "a"}: {1000, 990, 1010}, {shoalName, "a"}: {4999, 9000, 100},
			{"ssd", "b"}: {1000}, {"hdd", "b"}: {999}, {shoalName, "b"}: {1100},
		},
		memory: map[string]sample{"ssd": {700, 840}, "hdd": {600, 900}, shoalName: {100, 100, 513}},
	}
	for _, c := range []struct {
		media []string
		want  []string
	}{
		{tab.media, []string{
			"| 4 KiB object writes/s, 64 in flight | 1,000 (hdd) | 4,999 | 4.99 | 5 | **short** | 990 to 1,010 | 100 to 9,000 |",
			"| 4 MiB object reads, MiB/s, 16 in flight | 1,000 (ssd) | 1,100 | 1.10 | 1.1 | met | 1,000 | 1,100 |",
			"| Peak resident memory of an OSD, MiB | 840 (ssd) | 513 | | 512 MiB | **short** | 700 to 840 | 100 to 513 |",
		}},
		{nil, []string{
			"| 4 KiB object writes/s, 64 in flight | 4,999 | 100 to 9,000 |",
			"| 4 MiB object reads, MiB/s, 16 in flight | 1,100 | 1,100 |",
			"| Peak resident memory of an OSD, MiB | 513 | 100 to 513 |",
		}},
	} {
		tab.media = c.media
		var got []string
		for line := range strings.Lines(tab.markdown()) {
			got = append(got, strings.Join(strings.Fields(line), " "))
		}
		if !slices.Equal(got[2:], c.want) {
			t.Errorf("with media %v:\n%s", c.media, tab.markdown())
		}
	}
}

func TestEachOSDsPeak(t *testing.T) {
	tab := &table{
		shape: shape{layout: erasureCoded}, media: []string{"ssd", "hdd"},
		memory: map[string]sample{"ssd": {1, 2, 3, 4, 5, 6}, shoalName: {10, 20, 30, 40, 50, 60, 61, 51, 41, 31, 21, 11}},
	}
	var got []string
	for line := range strings.Lines(tab.peaksMarkdown()) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	want := []string{"| Ceph (ssd) | 1 | 2 | 3 | 4 | 5 | 6 |", "| Shoal | 61 | 51 | 41 | 40 | 50 | 60 |"}
	if !slices.Equal(got[2:], want) {
		t.Errorf("got:\n%s", tab.peaksMarkdown())
	}
}

func TestCodedRowsFit(t *testing.T) {
	// Neither a long row nor the other table's OSDs may add to the data.
	o, err := parseOptions(strings.Fields("ec -seconds 600 -osd-size 100G"), io.Discard)
	tables := o.tables()
	if err != nil || len(tables) != 1 || len(tables[0].rows) != 3 || len(o.checks) != 0 {
		t.Fatalf("got %+v, %v", o, err)
	}
	s := tables[0].shape
	var stored int64
	for _, r := range tables[0].rows {
		if r.images > 0 {
			stored += o.imageSize(r.images)
		} else {
			stored += o.objects(s, r.load) * r.size
		}
	}
	if s.layout.osds() != 6 || s.room() > 40e9 || stored/dataShards > s.osdSize/2 {
		t.Errorf("%d OSDs of %d bytes take %d and store %d", s.layout.osds(), s.osdSize, s.room(), stored)
	}
}

func TestKeeps(t *testing.T) {
	if f := keeps("", 7000, 10000); !f.met || f.measured != "70%: 7,000 against 10,000" {
		t.Errorf("got %+v", f)
	}
	if f := keeps("", 6999, 10000); f.met || !strings.HasPrefix(f.measured, "69%") {
		t.Errorf("got %+v", f)
	}
}

func TestWindows(t *testing.T) {
	w := windows{length: time.Minute}
	for _, total := range []work{{6000, 60}, {6000, 120}, {9000, 180}, {9128, 180.01}} {
		w.add(total)
	}
	if want := (sample{100, 0, 50}); !slices.Equal(w.rates, want) {
		t.Errorf("got %v, want %v", w.rates, want)
	}
}

func TestOptions(t *testing.T) {
	o, err := parseOptions(strings.Fields("idle ten -alone read-4k-1 -runs 2"), io.Discard)
	if err != nil || len(o.rows) != 5 || o.rows[0].name != "read-4k-1" || len(o.checks) != 1 || o.media != nil || o.runs != 2 {
		t.Errorf("got %+v, %v", o, err)
	}
	o, err = parseOptions(nil, io.Discard)
	if err != nil || len(o.rows) != len(allRows) || len(o.checks) != len(allChecks) || len(o.media) != 2 {
		t.Errorf("got %+v, %v", o, err)
	}
	for _, bad := range []string{"table nonsense", "-runs 0", "-seconds 0", "-media nvme", "-shrink 0", "-osd-size 4", "-what"} {
		if _, err := parseOptions(strings.Fields(bad), io.Discard); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestCancelEndsATool(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := stream(ctx, func(r io.Reader) error {
		if _, err := r.Read(make([]byte, 1)); err != nil {
			return err
		}
		cancel()
		// The pipe ends only when the shell's child has gone too.
		_, err := io.Copy(io.Discard, r)
		return err
	}, "sh", "-c", "sleep 3600 & echo; wait")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestS3Names(t *testing.T) {
	for name, want := range map[string][2]int{"s3": {4, 5}, "s3-rows": {4, 0}, "s3-uploaders": {0, 3}, "s3-uploaders-60m": {0, 1}, "s3-get-4k": {1, 0}} {
		o, err := parseOptions([]string{name}, io.Discard)
		if got := [2]int{len(o.rows), len(o.checks)}; got != want || err != nil {
			t.Errorf("%s selects %v rows and checks, want %v: %v", name, got, want, err)
		}
	}
}

func TestS3Verdicts(t *testing.T) {
	if !judgeMultipart(gib, 85, 100, 500).met || !judgeMultipart(gib, 85, 500, 100).met || judgeMultipart(gib, 84, 100, 500).met {
		t.Error("an upload is not held to 85% of the lower rate")
	}
	for space, want := range map[spaceReturn]bool{
		{peak: 100, left: 9, slack: 10, after: time.Second}:  true,
		{peak: 100, left: 10, slack: 10, after: time.Second}: false,
		{peak: 100, left: 0, slack: 10, after: time.Minute}:  false,
		{peak: 0, left: 0, slack: 10}:                        false,
	} {
		if space.met() != want {
			t.Errorf("%+v is not %v", space, want)
		}
	}
	var page []byte
	for i := range int64(pageKeys) {
		page = append(page, "<Key>"+listedKey(7+i)+"</Key>"...)
	}
	if checkPage(page, 7) != nil || checkPage(page, 8) == nil || checkPage(page[:len(page)/2], 7) == nil {
		t.Error("a page is not held to its keys")
	}
}
