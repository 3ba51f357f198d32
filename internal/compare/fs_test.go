//go:build linux

package main

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// printed is a tool that prints one text each second, and ends a second after the last.
func printed(cut bool, texts ...string) *transcript {
	t := &transcript{cut: cut, took: time.Duration(len(texts)+1) * time.Second}
	for i, text := range texts {
		t.add(text, time.Duration(i+1)*time.Second)
	}
	return t
}

func wantPace(t *testing.T, what string, got pace, err error, want pace) {
	t.Helper()
	if got != want || (err != nil) != (want == pace{}) {
		t.Errorf("%s gave %v, %v; want %v", what, got, err, want)
	}
}

const postmarkReport = "Deleting files...Done\nTime:\n\t1 seconds total\n\nFiles:\n\t764 created (764 per second)\n"

func TestParsePostmark(t *testing.T) {
	for want, runs := range map[pace][]*transcript{
		{rate: 50}: {printed(false, postmarkReport)},
		{50, true}: {printed(true, "Creating files...")},
		{}: {
			printed(false, "Creating files..."),
			printed(false, strings.Replace(postmarkReport, "764 created", "499 created", 1)),
			printed(false, "Error: cannot open '7' for writing\n", postmarkReport),
			printed(true, "Error: Cannot delete '7'\n"),
			printed(false, "out of files!\n", postmarkReport),
		},
	} {
		for _, run := range runs {
			got, err := parsePostmark(run, 500, 100)
			wantPace(t, run.String(), got, err, want)
		}
	}
}

func TestParseListing(t *testing.T) {
	const first, second = "total 0\n-rw-r--r-- 1 root root 0 Jan  1 00:00 file-00000\n", "-rw-r--r-- 1 root root 0 Jan  1 00:00 file-00001\n"
	for want, runs := range map[pace][]*transcript{
		{rate: 1}: {printed(false, first+second)},
		{2, true}: {printed(true)},
		{}: {
			printed(false), printed(false, first), printed(false, first, second, second),
			printed(false, first, "-????????? ? ? ? ? ? file-00001\n"), printed(false, first, strings.Replace(second, "01", "02", 1)),
		},
	} {
		for _, run := range runs {
			got, err := parseListing(run, 2)
			wantPace(t, run.String(), got, err, want)
		}
	}
}

const bonnieLine = "\n1.98,2.00a,bench,1,1798595000,256M,,8192,5,0,20,102400,11,51200,9,900,99,+++++,+++,812.5,30,,,,,,,,,,,,,,,,,,1ms,2ms,3ms,4ms,5ms,6ms,,,,,,\n"

func TestParseBonnie(t *testing.T) {
	progress := []string{
		"Writing a byte at a time...", "done\nWriting intelligently...", "done\nRewriting...", "", "done\nReading a byte at a time...",
		"done\nReading intelli", "gently...", "", "do", "ne\nstart 'em...", "done...done...\n",
	}
	for _, c := range []struct {
		run  *transcript
		want []pace
	}{
		{printed(false, append(progress, bonnieLine)...), []pace{{rate: 100}, {rate: 50}, {rate: 80}, {rate: 812.5}}},
		{printed(false, append(progress, strings.Replace(bonnieLine, "812.5", "0", 1))...), []pace{{rate: 100}, {rate: 50}, {rate: 80}, {1, true}}},
		{printed(true, progress[:4]...), []pace{{rate: 240}, {120, true}, notReached, notReached}},
		{printed(false, progress...), make([]pace, 4)},
		{printed(false, strings.Replace(bonnieLine, ",,,\n", "\n", 1)), make([]pace, 4)},
		{printed(false, "\n1.98"+strings.Repeat(",NaN", bonnieColumns-1)), make([]pace, 4)},
	} {
		for i, phase := range bonnieDataPhases(240) {
			got, err := parseBonnie(c.run, phase)
			wantPace(t, phase.begin+" in "+c.run.String(), got, err, c.want[i])
		}
	}
}

func TestParseSeconds(t *testing.T) {
	for out, want := range map[string]float64{"0.25\n": 0.25, "0": 0, "nan": 0, "inf": 0, "Traceback": 0} {
		if got, err := parseSeconds(out); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q gave %v, %v", out, got, err)
		}
	}
}

func FuzzFileParsers(f *testing.F) {
	f.Add("Rewriting...", "done"+bonnieLine, false)
	f.Add("Creating files...", postmarkReport, true)
	f.Add("total 0\n", "-rw- file-00000\n", false)
	f.Fuzz(func(t *testing.T, first, second string, cut bool) {
		check := func(p pace, err error) {
			if err == nil && (!(p.rate > 0) || math.IsInf(p.rate, 0) && !p.bound) {
				t.Errorf("accepted %v", p)
			}
		}
		run := printed(cut, first, second)
		check(parsePostmark(run, 500, 100))
		check(parseListing(run, 1))
		for _, phase := range bonnieDataPhases(256) {
			check(parseBonnie(run, phase))
		}
	})
}

func TestRecordStopsATool(t *testing.T) {
	const limit = 20 * time.Millisecond
	if run, err := record(t.Context(), limit, t.TempDir(), "sleep", "3600"); err != nil || !run.cut || run.took != limit {
		t.Errorf("got %+v, %v", run, err)
	}
	if run, err := record(t.Context(), time.Hour, "/", "sh", "-c", "pwd; echo note >&2"); err != nil || run.cut || run.String() != "/\nnote\n" {
		t.Errorf("got %+v, %v", run, err)
	}
	if _, err := record(t.Context(), time.Hour, "/", "false"); err == nil {
		t.Error("a tool that fails gives no error")
	}
}

func TestFileVerdicts(t *testing.T) {
	both, ls := postmark("", 1, 1, 1).rows[0], listing(100).rows[0]
	for _, c := range []struct {
		row                   fileRow
		shoal, s3fs, ssd, hdd []pace
		want                  string
	}{
		{both, []pace{{rate: 300}}, []pace{{20, true}}, []pace{{rate: 200}}, []pace{{rate: 299}}, "300 | under 20.0 | 299 (hdd) | ahead of s3fs and CephFS | met"},
		{both, []pace{{rate: 300}}, []pace{{rate: 20}}, []pace{{rate: 300}}, []pace{{rate: 200}}, "300 | 20.0 | 300 (ssd) | ahead of s3fs and CephFS | **short**"},
		{both, []pace{{rate: 300}}, []pace{{400, true}}, []pace{{rate: 200}}, nil, "300 | under 400 | 200 (ssd) | ahead of s3fs and CephFS | undecided"},
		{both, []pace{{300, true}}, []pace{{rate: 200}}, []pace{{rate: 200}}, nil, "under 300 | 200 | 200 (ssd) | ahead of s3fs and CephFS | undecided"},
		{both, []pace{{rate: 300}}, []pace{notReached}, nil, nil, "300 | not measured | **failed** | ahead of s3fs and CephFS | undecided"},
		{ls, []pace{{rate: 400}, {rate: 200}, {rate: 50}}, []pace{{10, true}}, nil, nil, "0.50 (0.25 to 2.00) | over 10.00 | **failed** | under 1 s, and ahead of s3fs | met"},
		{ls, []pace{{rate: 100}}, []pace{{rate: 10}}, nil, nil, "1.00 | 10.00 | **failed** | under 1 s, and ahead of s3fs | **short**"},
	} {
		label := c.row.label
		table := fileTable{
			tools: []fileTool{{rows: []fileRow{c.row}}}, systems: allFileSystems, media: []string{"ssd", "hdd"},
			figures: map[fileCell][]pace{
				{shoalName, "", label}: c.shoal, {s3fsName, "", label}: c.s3fs, {cephFSName, "ssd", label}: c.ssd, {cephFSName, "hdd", label}: c.hdd,
			},
		}
		if got := strings.Join(strings.Fields(table.markdown()), " "); !strings.HasSuffix(got, label+" | "+c.want+" |") {
			t.Errorf("want %s in:\n%s", c.want, table.markdown())
		}
	}
	if f := takesAtMost("", 11, 10, 1.1); !f.met || f.measured != "1.10 times as long: 11 s against 10 s" {
		t.Errorf("got %+v", f)
	}
	if f := takesAtMost("", 11.001, 10, 1.1); f.met || !strings.HasPrefix(f.measured, "1.11") {
		t.Errorf("got %+v", f)
	}
}

func TestFileNames(t *testing.T) {
	type selection struct {
		tools, checks, systems, media int
		mounts                        bool
	}
	for args, want := range map[string]selection{
		"fs": {6, 3, 3, 2, true}, "fs-tools -alone": {6, 0, 1, 0, true}, "fs-checks": {0, 3, 3, 0, true}, "fs-ceiling": {0, 1, 3, 0, false},
		"fs-postmark -systems s3fs": {2, 0, 1, 0, true}, "fs-bonnie fs-ls -systems cephfs -media hdd": {4, 0, 1, 1, true},
		"table checks": {0, len(allChecks) - 3, 3, 2, false},
	} {
		o, err := parseOptions(strings.Fields(args), io.Discard)
		if got := (selection{len(o.fileTools), len(o.checks), len(o.fileSystems), len(o.media), o.mounts()}); got != want || err != nil {
			t.Errorf("%s selects %+v, want %+v: %v", args, got, want, err)
		}
	}
	for _, bad := range [][]string{{"-systems=nfs"}, {"-systems="}, {"-systems=cephfs", "-media="}, {"-limit=0"}, {"-bonnie-files=0"}} {
		if _, err := parseOptions(slices.Clone(bad), io.Discard); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}
