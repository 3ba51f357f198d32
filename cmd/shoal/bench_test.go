//go:build linux

package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/librados"
)

// benchLab is a pool of one test's own, in the lab that all tests of bench share.
type benchLab struct {
	*testLab
	name    string
	client  *librados.Client
	objects *librados.Pool // In the benchmarks' namespace.
	tmp     string
}

func TestHeavyBench(t *testing.T) {
	t.Parallel()
	lab := startLab(t, "--mons", "1")
	client, _ := lab.connect("p")
	in := func(t *testing.T, name string) *benchLab {
		l := &benchLab{testLab: &testLab{t, testContext(t), lab.dir}, name: name, client: client, tmp: t.TempDir()}
		pool, err := client.CreatePool(l.ctx, name, librados.PoolPGs(4))
		must(t, err)
		l.objects, err = pool.With(librados.InNamespace(bench.Namespace))
		must(t, err)
		return l
	}
	// These mostly wait, so they start first and are looked at last, in this order: the last cleans every pool.
	var pending []func()
	if !testing.Short() {
		pending = append(pending, startUntilStable(in(t, "stable")), startOrphanedGenerator(in(t, "orphan")),
			startKilledRun(in(t, "killed")), startKilledSpeedtest(in(t, "spare")))
	}
	for _, test := range []struct {
		name  string
		short bool
		run   func(*benchLab)
	}{
		{"loads", false, testBenchLoads},
		{"files", true, testBenchFiles},
		{"team", true, testBenchTeam},
		{"faults", false, testBenchFaults},
		{"terminal", true, testBenchOnATerminal},
		{"called-off", false, testBenchCalledOff},
		{"lost", false, testBenchLostGenerators},
		{"speedtest", false, testSpeedtest},
		{"room", false, testBenchLeavesRoom},
		{"spares", false, testCleanSparesUsersPools},
	} {
		if test.short || !testing.Short() {
			t.Run(test.name, func(t *testing.T) {
				l := in(t, test.name)
				test.run(l)
				l.holds(0)
			})
		}
	}
	for _, finish := range pending {
		finish()
	}
}

func (l *benchLab) path(name string) string { return filepath.Join(l.tmp, name) }

func (l *benchLab) read(name string) string {
	l.t.Helper()
	data, err := os.ReadFile(l.path(name))
	must(l.t, err)
	return string(data)
}

// args gives the words of "bench VERB POOL FLAGS...". A word such as @x is the file x.
func (l *benchLab) args(line string) []string {
	verb, flags, _ := strings.Cut(line, " ")
	words := []string{"bench", verb, l.name}
	for word := range strings.FieldsSeq(flags) {
		if name, isFile := strings.CutPrefix(word, "@"); isFile {
			word = l.path(name)
		}
		words = append(words, word)
	}
	return words
}

func (l *benchLab) launch(line string) *exec.Cmd {
	cmd := l.command(l.args(line)...)
	cmd.Stdout = new(bytes.Buffer)
	l.start(cmd)
	return cmd
}

// report waits for a command that was launched with --json.
func (l *benchLab) report(cmd *exec.Cmd, status int, message string) *bench.Report {
	l.t.Helper()
	l.exits(cmd, status, message)
	r, err := bench.ReadReport(cmd.Stdout.(*bytes.Buffer))
	must(l.t, err)
	return r
}

func (l *benchLab) measure(line string) *bench.Report {
	l.t.Helper()
	return l.report(l.launch(line+" --json"), 0, "")
}

func (l *benchLab) names() (names []string) {
	l.t.Helper()
	for name, err := range l.objects.List(l.ctx) {
		must(l.t, err)
		names = append(names, name)
	}
	return names
}

func (l *benchLab) holds(want int) []string {
	l.t.Helper()
	names := l.names()
	if len(names) != want {
		l.t.Fatalf("pool %s holds %d objects, want %d: %.5q", l.name, len(names), want, names[:min(5, len(names))])
	}
	return names
}

// awaitObjects waits until a generator has written something.
func (l *benchLab) awaitObjects(generator int) {
	l.t.Helper()
	eventually(l.t, "a generator's objects", func() bool {
		return slices.ContainsFunc(l.names(), func(name string) bool { return strings.Contains(name, fmt.Sprintf(".%d.", generator)) })
	})
}

// loggedOps reads a CSV of ops, less its header.
func (l *benchLab) loggedOps(name string) [][]string {
	l.t.Helper()
	plain, err := zstd.NewReader(strings.NewReader(l.read(name)))
	must(l.t, err)
	defer plain.Close()
	rows, err := csv.NewReader(plain).ReadAll()
	must(l.t, err)
	if head := strings.Join(rows[0], " "); head != "generator worker op target bytes start_ns latency_ns error" {
		l.t.Fatalf("the header is %q", head)
	}
	return rows[1:]
}

func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func testBenchLoads(l *benchLab) {
	for load, op := range map[string]string{"write": "put", "delete": "delete", "read": "get", "stat": "stat", "list": "list"} {
		duration, stop := "50ms", bench.StopDuration
		if load == "write" || load == "delete" {
			duration, stop = "1h", bench.StopObjects
		}
		r := l.measure(load + " --objects 20 --size 1k-64k --concurrency 3 --duration " + duration)
		at := r.Latency
		if len(r.ByOp) != 1 || r.ByOp[0].Op != op || r.Stop != stop || r.Ops == 0 || stop == bench.StopObjects && r.Ops != 20 ||
			at.P50 <= 0 || !slices.IsSorted([]float64{at.P50, at.P95, at.P99, at.Max}) || math.Abs(r.OpsPerSecond*r.Seconds-float64(r.Ops)) > 0.01 {
			l.t.Errorf("%s: %+v", load, r)
		}
		l.holds(0)
	}
	// With so few objects, most reads race with a change.
	if r := l.measure("mixed --mix get=3,stat=2,put=3,delete=2,list=1 --size 100-20k --objects 8 --concurrency 8 --duration 500ms"); r.Ops == 0 {
		l.t.Errorf("mixed: %+v", r)
	}
	if r := l.measure("mixed --mix stat=1 --objects 2 --concurrency 2 --duration 10ms"); len(r.ByOp) != 1 || r.ByOp[0].Op != "stat" {
		l.t.Errorf("a mix of stats: %+v", r)
	}
}

func testBenchFiles(l *benchLab) {
	t := l.t
	table := l.run(l.args("mixed --objects 16 --concurrency 4 --duration 300ms --save @a.json --csv @a.zst --html @a.html")...)
	wantMatches(t, table, `get=45,stat=30,put=15,delete=10`, `^OP +OPS +OPS/S +BYTES/S +ERRORS +P50 MS +P95 MS +P99 MS +MAX MS$`)
	if again := l.run("bench", "report", l.path("a.json")); again != table {
		t.Errorf("the saved run shows as\n%s\nand not as\n%s", again, table)
	}
	r, err := bench.ReadReport(strings.NewReader(l.read("a.json")))
	must(t, err)
	logged := map[string]int64{}
	for _, row := range l.loggedOps("a.zst") {
		logged[row[2]]++
	}
	for _, o := range r.ByOp {
		if logged[o.Op] != o.Ops {
			t.Errorf("the CSV has %d of %d %ss", logged[o.Op], o.Ops, o.Op)
		}
	}
	wantMatches(t, l.read("a.html"), `Ops a second`, `Latency, ms`, `<polyline points="[0-9., ]+"`)

	// The same run at twice the rate, with odd text, as an editor on Windows saves it.
	for i := range r.ByOp {
		r.ByOp[i].OpsPerSecond *= 2
	}
	r.Pool = "<script>\x1b]0;title\a"
	text, err := json.MarshalIndent(r, "", " ")
	must(t, err)
	must(t, os.WriteFile(l.path("b.json"), append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...), 0o644))
	changes := l.run("bench", "compare", l.path("a.json"), l.path("b.json"), "--html", l.path("c.html"))
	wantMatches(t, changes, `ops/s .* \+100\.0%$`, `p99 ms .* \+0\.0%$`, `"<script>\\x1b]0;title\\a"`)
	wantMatches(t, l.read("c.html"), `&lt;script&gt;`, `stroke-dasharray`, `100\.0%`)
	if found := regexp.MustCompile(`<script|<link|src=|href=|url\(|://`).FindString(l.read("a.html") + l.read("c.html")); found != "" {
		t.Errorf("a page has %q", found)
	}
	if testing.Short() {
		return
	}
	wantMatches(t, l.feed(bytes.NewReader(text), "bench", "compare", l.path("a.json"), "-", "--json"), `"percent": 100$`)
	must(t, os.WriteFile(l.path("cut.json"), text[:len(text)/2], 0o644))
	l.fails("cut short", "bench", "compare", l.path("a.json"), l.path("cut.json"))
	l.fails("CSV of ops", "bench", "report", l.path("a.zst"))
	l.exits(l.launch("read --until-stable 5%"), 2, "--until-stable=5%")
	l.fails("cannot write", l.args("write --duration 1h --csv @absent/x")...)

	// Neither a disk that fills up nor a reader that leaves keeps it from cleaning up.
	l.fails("no space left", l.args("stat --objects 4 --duration 10ms --csv /dev/full")...)
	closed, pipe, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	must(t, closed.Close())
	cmd := l.command(l.args("write --objects 4")...)
	cmd.Stdout = pipe
	l.start(cmd)
	l.exits(cmd, 1, "broken pipe")
}

func testBenchFaults(l *benchLab) {
	t := l.t
	const set = " --name set --objects 1 --concurrency 1 --duration 10ms"
	l.measure("write" + set)
	name := l.holds(1)[0]
	before, err := l.objects.Stat(l.ctx, name)
	must(t, err)
	l.measure("read" + set)
	if after, err := l.objects.Stat(l.ctx, name); err != nil || after.Version != before.Version {
		t.Fatalf("the named set was not reused: %+v, %v", after, err)
	}
	must(t, l.objects.Put(l.ctx, name, []byte("other")))
	r := l.report(l.launch("read --json --csv @ops.zst"+set), 1, "other than what was written")
	if rows := l.loggedOps("ops.zst"); r.Ops != 0 || r.Mismatches != r.Errors || int64(len(rows)) != r.Errors || !strings.Contains(rows[0][7], "not the 4096 bytes") {
		t.Errorf("%+v, with the CSV %q", r, rows)
	}
	stat := l.launch("stat" + set)
	l.exits(stat, 1, "other than what was written")
	wantMatches(t, fmt.Sprint(stat.Stdout), `errors? of stat, starting with`, `its size is 5`)
	l.run(l.args("clean")...)

	write := l.launch("write --concurrency 2 --objects 1000000 --size 1 --duration 1h --json")
	l.awaitObjects(0)
	must(t, l.client.RemovePool(l.ctx, l.name))
	if r := l.report(write, 1, "of the ops failed"); r.Stop != bench.StopErrors || r.Mismatches != 0 || !strings.Contains(r.ByOp[0].Messages[0], "pool") {
		t.Errorf("%+v", r)
	}
	l.objects, err = l.client.CreatePool(l.ctx, l.name, librados.PoolPGs(1))
	must(t, err)
}

func testBenchOnATerminal(l *benchLab) {
	must(l.t, os.WriteFile(l.path("old"), []byte("precious"), 0o644))
	cmd := l.command(l.args("mixed --objects 8 --concurrency 4 --duration 1h --csv @old")...)
	term := l.onTerminal(cmd)
	term.await(" ops/s, ")
	term.press("\x03")
	l.exits(cmd, 1, "")
	term.await("shoal: interrupted\r\n")
	wantMatches(l.t, term.shown(), `\r\x1b\[K\d+ s: \d+ ops/s, .*, 0 errors`, `until it was interrupted`)
	if files, _ := os.ReadDir(l.tmp); len(files) != 1 || l.read("old") != "precious" {
		l.t.Errorf("it left %v", files)
	}

	cmd = l.command(l.args("stat --objects 1 --duration 1ms --csv -")...)
	term = l.onTerminal(cmd)
	l.exits(cmd, 2, "")
	term.await("compressed data to the terminal")
}

func startKilledRun(l *benchLab) (finish func()) {
	t := l.t
	l.measure("write --objects 3 --duration 1h --keep")
	kept := l.holds(3)
	_, users := l.connect(l.name)
	must(t, users.Put(l.ctx, kept[0], []byte("the same name in another namespace")))
	must(t, l.objects.Put(l.ctx, kept[0]+".notes", []byte("another name in the same namespace")))

	running := l.launch("stat --objects 5 --concurrency 1 --duration 1h")
	eventually(t, "the run's objects", func() bool { return len(l.names()) == 9 })
	clean := l.launch("clean")
	l.exits(clean, 0, "is still going")
	l.holds(6)
	must(t, running.Process.Kill())
	l.exits(running, -1, "")
	return func() {
		wantMatches(t, l.run(l.args("clean --json")...), `"objects": 5,`)
		must(t, l.objects.Remove(l.ctx, kept[0]+".notes"))
		must(t, users.Remove(l.ctx, kept[0]))
		l.holds(0)
	}
}

func testBenchLeavesRoom(l *benchLab) {
	r := l.measure("write --size 2M --concurrency 4 --duration 1h")
	if r.Stop != bench.StopObjects || r.Ops == 0 || r.Ops*(2<<20) > 128<<20 {
		l.t.Errorf("%+v", r)
	}
	l.fails("too little for this load", l.args("mixed --size 32M")...)
}

func startUntilStable(l *benchLab) (finish func()) {
	// Only a second at twice the mean rate is outside this tolerance, so even a starved machine meets it.
	const load = "stat --objects 2 --concurrency 1 --until-stable=100% --json"
	alone := l.launch(load)
	helper, coordinator := l.launch("join --lost-after 2m"), l.launch(load+" --generators 2 --lost-after 2m")
	return func() {
		for _, cmd := range []*exec.Cmd{alone, coordinator} {
			if r := l.report(cmd, 0, ""); r.Stop != bench.StopStable {
				l.t.Errorf("%+v", r)
			}
		}
		l.exits(helper, 0, "")
		l.holds(0)
	}
}

func (l *benchLab) scratchPools() (names []string) {
	pools, err := l.client.Pools(l.ctx)
	must(l.t, err)
	for _, p := range pools {
		if _, ok := bench.RunOfPool(p.Name); ok {
			names = append(names, p.Name)
		}
	}
	return names
}

// signalSpeedtest starts a speedtest with no arguments, and signals it once it has a pool.
func (l *benchLab) signalSpeedtest(signal os.Signal, status int, message string) {
	before := len(l.scratchPools())
	cmd := l.command("bench", "speedtest")
	l.start(cmd)
	eventually(l.t, "the speedtest's pool", func() bool { return len(l.scratchPools()) > before })
	must(l.t, cmd.Process.Signal(signal))
	l.exits(cmd, status, message)
}

func startKilledSpeedtest(l *benchLab) (finish func()) {
	l.signalSpeedtest(os.Kill, -1, "")
	return func() {
		l.fails("add --yes", "bench", "clean", l.scratchPools()[0])
		l.run("bench", "clean", "--yes")
		if left := l.scratchPools(); left != nil {
			l.t.Errorf("clean left %q", left)
		}
	}
}

func testCleanSparesUsersPools(l *benchLab) {
	const chosen = "speedtest-measurements"
	taken := bench.NewRunID().ScratchPool()
	for _, pool := range []string{chosen, taken} {
		l.run("pool", "create", pool, "--pgs", "1")
	}
	l.run("rbd", "create", taken+"/vm", "--size", "4M")
	for _, pool := range []string{chosen, taken} {
		l.run("bench", "clean", pool, "--yes")
		if err := l.client.RemovePool(l.ctx, pool); err != nil {
			l.t.Errorf("clean did not spare %s: %v", pool, err)
		}
	}
}

func testSpeedtest(l *benchLab) {
	t, before := l.t, l.scratchPools()
	l.signalSpeedtest(os.Interrupt, 1, "interrupted")
	var got struct{ Results []bench.Peak }
	must(t, json.Unmarshal([]byte(l.run("bench", "speedtest", "--size", "256k", "--step", "10ms", "--json")), &got))
	if left := l.scratchPools(); len(got.Results) != 2 || !slices.Equal(left, before) {
		t.Fatalf("%+v, leaving %q", got, left)
	}
	for _, p := range got.Results {
		var shares float64
		for _, o := range p.OSDs {
			shares += o.Share
		}
		better := slices.ContainsFunc(p.Levels, func(level bench.Level) bool { return level.OpsPerSecond > p.OpsPerSecond })
		if len(p.Levels) < 2 || p.Levels[1].Concurrency != 2 || better || len(p.OSDs) != 3 || math.Abs(shares-1) > 1e-9 {
			t.Errorf("%+v", p)
		}
	}
	wantMatches(t, l.run(l.args("speedtest --size 512k --step 1ms")...), `^put 512 KiB +\d+ +\d+ `, `^get 512 KiB +osd\.2 +[0-9.]+% `)
}
