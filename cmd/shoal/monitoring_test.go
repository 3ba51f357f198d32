//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

const monitoringDir = "../../packaging/monitoring"

// fetch returns a status of zero if nothing answers.
func (l *testLab) fetch(url string) (status int, body string) {
	l.t.Helper()
	req, err := http.NewRequestWithContext(l.ctx, http.MethodGet, url, nil)
	must(l.t, err)
	rep, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer rep.Body.Close()
	text, err := io.ReadAll(rep.Body)
	must(l.t, err)
	return rep.StatusCode, string(text)
}

// discovery lists the monitors' target lists, by id.
func (l *testLab) discovery() []string {
	l.t.Helper()
	var out struct{ Discovery []string }
	must(l.t, json.Unmarshal([]byte(l.run("metrics", "--json")), &out))
	return out.Discovery
}

// targets gives each daemon's base URL.
func (l *testLab) targets(discovery string) map[string]string {
	l.t.Helper()
	var groups []struct {
		Targets []string
		Labels  map[string]string
	}
	_, body := l.fetch(discovery)
	must(l.t, json.Unmarshal([]byte(body), &groups))
	urls := map[string]string{}
	for _, g := range groups {
		if urls[g.Labels["daemon"]] = "http://" + g.Targets[0]; !strings.HasPrefix(g.Targets[0], "127.0.0.1:") {
			l.t.Fatalf("a target is not on loopback: %s", body)
		}
	}
	return urls
}

// samples maps a series to its sum over the daemons that answer.
type samples map[string]float64

func (l *testLab) scrape(targets map[string]string) samples {
	l.t.Helper()
	all := samples{}
	for _, url := range targets {
		status, body := l.fetch(url + "/metrics")
		for line := range strings.Lines(body) {
			if at := strings.LastIndex(line, " "); status == http.StatusOK && line[0] != '#' {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
				must(l.t, err)
				all[line[:at]] += value
			}
		}
	}
	return all
}

// sum adds up the series of a name that have all the labels. It is -1 if there is none.
func (s samples) sum(name string, labels ...string) (sum float64) {
	found := false
	for series, value := range s {
		base, rest, _ := strings.Cut(series, "{")
		if base == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(rest, label) }) {
			sum, found = sum+value, true
		}
	}
	if !found {
		return -1
	}
	return sum
}

func (l *testLab) scrapedLeader(targets map[string]string) string {
	l.t.Helper()
	var i int
	eventually(l.t, "a leader", func() bool {
		i = slices.IndexFunc(monitors, func(mon string) bool {
			return l.scrape(map[string]string{mon: targets[mon]}).sum("shoal_mon_raft_leading") == 1
		})
		return i >= 0
	})
	return monitors[i]
}

// shippedQueries returns the expressions of the alert rules and of the Grafana dashboard.
func shippedQueries(t *testing.T) (rules, panels []string) {
	text, err := os.ReadFile(filepath.Join(monitoringDir, "alerts.yml"))
	must(t, err)
	for _, m := range regexp.MustCompile(`(?s)expr: \|?(.*?)\n +(?:for|labels):`).FindAllStringSubmatch(string(text), -1) {
		rules = append(rules, m[1])
	}
	if len(rules) != strings.Count(string(text), "- alert:") {
		t.Fatalf("found only %d expressions", len(rules))
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err = os.ReadFile(filepath.Join(monitoringDir, "grafana.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	for _, p := range dashboard.Panels {
		for _, target := range p.Targets {
			panels = append(panels, target.Expr)
		}
	}
	if len(panels) != strings.Count(string(text), `"expr"`) {
		t.Fatalf("found only %d queries", len(panels))
	}
	return rules, panels
}

var (
	metricName = regexp.MustCompile(`\b(?:shoal|process|go)_[a-z0-9_]*[a-z0-9]\b`)
	// underMax is a series of the cluster that is counted once, even if two monitors have served it.
	underMax = regexp.MustCompile(`max by \([\w, ]+\) \((?:\w+\()?shoal_cluster_`)
)

func checkNames(t *testing.T, have samples) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	must(t, err)
	documented := metricName.FindAllString(string(manual), -1)
	rules, panels := shippedQueries(t)
	for _, query := range slices.Concat(rules, panels, documented) {
		for _, name := range metricName.FindAllString(query, -1) {
			if have.sum(name) < 0 && have.sum(name+"_count") < 0 {
				t.Errorf("no daemon serves %s, of %s", name, query)
			}
		}
	}
	for _, query := range slices.Concat(rules, panels) {
		if len(underMax.FindAllString(query, -1)) != strings.Count(query, "shoal_cluster_") {
			t.Errorf("this may count the cluster twice: %s", query)
		}
	}
	for series := range have {
		name := regexp.MustCompile(`(_bucket|_sum|_count)?(\{.*)?$`).ReplaceAllString(series, "")
		if strings.HasPrefix(name, "shoal_") && !slices.Contains(documented, name) {
			t.Fatalf("the manual lacks %s", name)
		}
	}
}

// follower reads "shoal log --follow --json".
type follower struct {
	t      *testing.T
	lines  *bufio.Scanner
	events []rados.Event
}

// await reads until the log has an event of a kind and subject, among those after seq.
func (f *follower) await(after uint64, kind, subject string) rados.Event {
	f.t.Helper()
	for i := 0; ; i++ {
		if i == len(f.events) {
			if !f.lines.Scan() {
				f.t.Fatalf("no %s of %s after %d: %+v", kind, subject, after, f.events)
			}
			f.events = append(f.events, rados.Event{})
			must(f.t, json.Unmarshal(f.lines.Bytes(), &f.events[i]))
		}
		if e := f.events[i]; e.Seq != uint64(i+1) {
			f.t.Fatalf("event %d is %+v", i+1, e)
		} else if e.Seq > after && e.Kind == kind && (subject == "" || e.Subject == subject) {
			return e
		}
	}
}

func TestMetricsAndEventsTellWhatHappens(t *testing.T) {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	l := startLab(t)
	follow := l.command("log", "--follow", "--json", "--last", "4096")
	stdout, err := follow.StdoutPipe()
	must(t, err)
	l.start(follow)
	log := &follower{t: t, lines: bufio.NewScanner(stdout)}
	log.await(0, "pool_created", "p")

	discovery := l.discovery()
	targets := l.targets(discovery[0])
	if got := slices.Sorted(maps.Keys(targets)); !slices.Equal(got, slices.Concat(monitors, osds)) || len(discovery) != 3 {
		t.Fatalf("%q lists %q", discovery, got)
	}
	for daemon, url := range targets {
		if status, body := l.fetch(url + "/healthz"); status != http.StatusOK {
			t.Errorf("%s: %d %s", daemon, status, body)
		}
		if status, _ := l.fetch(url + "/debug/pprof/"); status != http.StatusNotFound {
			t.Errorf("%s serves profiles: %d", daemon, status)
		}
	}
	const objects, size = 40, 8192
	checkCounters(l, targets, objects, size)
	log.await(0, "scrub_done", "p")

	// An OSD dies, and then the leader, whose successor goes on with the same log.
	l.signal(syscall.SIGKILL, "osd.1")
	down := log.await(0, "osd_down", "osd.1")
	raised := log.await(down.Seq, "check_raised", "osd_down")
	checkNames(t, l.scrape(targets))
	leader := l.scrapedLeader(targets)
	l.signal(syscall.SIGKILL, leader)
	for next := (rados.Event{Seq: raised.Seq, Subject: leader}); next.Subject == leader; {
		next = log.await(next.Seq, "mon_leader", "")
	}
	eventually(t, "the new leader's figures", func() bool {
		s := l.scrape(targets)
		return s.sum("shoal_cluster_osd_up") == 2 && s.sum("shoal_cluster_pool_objects") == objects &&
			s.sum("shoal_cluster_health_check", `check="osd_down"`) == 1 && s.sum("shoal_cluster_mon_in_quorum") == 2
	})

	l.run("lab", "start", l.dir, leader)
	l.run("lab", "start", l.dir, "osd.1")
	cleared := log.await(log.await(raised.Seq, "osd_up", "osd.1").Seq, "check_cleared", "osd_down")
	if again := slices.IndexFunc(log.events[raised.Seq:cleared.Seq], func(e rados.Event) bool { return e.Subject == "osd_down" }); uint64(again) != cleared.Seq-raised.Seq-1 {
		t.Errorf("the new leader repeated a check: %+v", log.events)
	}
	l.run("config", "set", "recovery_limit", "1k") // One that is over in a moment is no event.
	l.run("lab", "add", l.dir)
	begun := log.await(log.await(0, "osd_added", "osd.3").Seq, "check_raised", "pg_recovering")
	l.run("config", "reset", "recovery_limit")
	log.await(begun.Seq, "recovery_done", "cluster")
	log.await(raised.Seq, "recovery_begun", "cluster")
	l.run("pool", "set", "p", "pgs", "64")
	log.await(cleared.Seq, "pool_split", "p")
	l.run("wait")
	if got := l.discovery(); !slices.Equal(got, discovery) {
		t.Errorf("discovery moved from %q to %q", discovery, got)
	}
	for _, url := range discovery {
		eventually(t, "each list to follow the OSDs", func() bool {
			s := l.scrape(l.targets(url))
			return s.sum("shoal_healthy") == 7 && s.sum("shoal_osd_recovered_bytes_total") > 0
		})
	}
	l.run("osd", "out", "3")
	l.run("lab", "stop", l.dir, "osd.3")
	eventually(t, "a retired OSD to leave the list", func() bool { return l.targets(discovery[0])["osd.3"] == "" })

	if text := l.run("log"); !strings.Contains(text, "warn   osd.1 is down: ") || !strings.Contains(text, "info   osd.3 is out: admin.admin asked") {
		t.Errorf("the log is:\n%s", text)
	}
	var last []rados.Event
	if must(t, json.Unmarshal([]byte(l.run("log", "-n", "2", "--json")), &last)); len(last) != 2 || last[0].Seq <= cleared.Seq {
		t.Errorf("the last two are %+v", last)
	}
	key := filepath.Join(t.TempDir(), "key.conf")
	l.run("key", "create", "app", "--pool", "p", "--out", key)
	refused := l.command("log", "--conf", key)
	l.start(refused)
	l.exits(refused, 1, "needs an admin's key")
	must(t, follow.Process.Signal(syscall.SIGINT))
	l.exits(follow, 0, "")

	// The last monitor says that it is alone, and still lists the targets.
	l.signal(syscall.SIGKILL, "mon.1", "mon.2")
	eventually(t, "a monitor without a quorum to be unhealthy", func() bool {
		status, _ := l.fetch(l.targets(discovery[0])["mon.0"] + "/healthz")
		return status == http.StatusServiceUnavailable
	})
	if s := l.scrape(map[string]string{"": targets["mon.0"]}); s.sum("shoal_cluster_health") != -1 || s.sum("shoal_mon_raft_has_leader") != 0 {
		t.Error("a monitor without a quorum speaks for the cluster")
	}
}

func checkCounters(l *testLab, targets map[string]string, objects, size float64) {
	t := l.t
	_, pool := l.connect("p")
	for i := range int(objects) {
		must(t, pool.Put(l.ctx, fmt.Sprint(i), content("x", int(size))))
		_, err := pool.Get(l.ctx, fmt.Sprint(i))
		must(t, err)
	}
	l.run("scrub", "p")
	var s samples
	eventually(t, "the objects to be counted", func() bool {
		s = l.scrape(targets)
		return s.sum("shoal_cluster_pool_stored_bytes", `pool="p"`) == objects*size
	})
	for _, op := range []string{`op="write"`, `op="read"`} {
		ops, whole := s.sum("shoal_osd_ops_total", op), s.sum("shoal_osd_op_seconds_sum", op)
		if bytes := s.sum("shoal_osd_op_bytes_total", op); ops < objects || bytes < objects*size || s.sum("shoal_osd_op_seconds_count", op) != ops {
			t.Errorf("%s: %v ops of %v bytes", op, ops, bytes)
		}
		if parts := s.sum("shoal_osd_op_stage_seconds_sum", op); parts < whole*0.999 || parts > whole*1.001 {
			t.Errorf("%s: the stages take %v s, and the whole %v s", op, parts, whole)
		}
	}
	if s.sum("shoal_osd_op_stage_seconds_sum", `op="write"`, `stage="disk"`) <= 0 {
		t.Error("writes took no time at the disk")
	}
	for _, name := range []string{"shoal_osd_scrubbed_bytes_total", "shoal_osd_used_bytes", "shoal_osd_pebble_size_bytes", "shoal_mon_raft_flush_seconds_count"} {
		if s.sum(name) <= 0 {
			t.Errorf("%s is %v", name, s.sum(name))
		}
	}
	if pgs := s.sum("shoal_cluster_pgs"); s.sum("shoal_cluster_osd_up") != 3 || pgs <= 0 || pgs != s.sum("shoal_cluster_pool_pgs") {
		t.Errorf("the monitors together count %v OSDs and %v PGs", s.sum("shoal_cluster_osd_up"), pgs)
	}
}
