//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/bench"
)

// listens reports whether a process has a TCP socket that listens, or any UDP socket.
func listens(t *testing.T, pid int) bool {
	own := map[string]bool{}
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must(t, err)
	for _, fd := range fds {
		link, _ := os.Readlink(fd) // It may have been closed since.
		own[link] = true
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		text, _ := os.ReadFile("/proc/net/" + table) // A kernel without IPv6 lacks two.
		for line := range strings.Lines(string(text)) {
			const state, inode, listening = 3, 9, "0A"
			if f := strings.Fields(line); own["socket:["+f[inode]+"]"] && (f[state] == listening || table[0] == 'u') {
				return true
			}
		}
	}
	return false
}

func testBenchTeam(l *benchLab) {
	early := l.launch("join --json --lost-after 2m")
	coordinator := l.launch("write --generators 3 --objects 10 --concurrency 2 --duration 1h --lost-after 2m --json --csv @ops.zst")
	late := l.launch("join --json --lost-after 2m")
	r := l.report(coordinator, 0, "has joined")
	if r.Ops != 30 || len(r.Generators) != 3 {
		l.t.Fatalf("%+v", r)
	}
	for _, helper := range []*exec.Cmd{early, late} {
		if own := l.report(helper, 0, ""); own.Ops != 10 || own.Run != r.Run || own.Latency.Max > r.Latency.Max {
			l.t.Errorf("a helper has %+v of %+v", own, r)
		}
	}
	targets := map[string]bool{}
	for _, row := range l.loggedOps("ops.zst") {
		targets[row[3]] = true
	}
	if len(targets) != 30 {
		l.t.Errorf("the CSV has %v", targets)
	}
}

func testBenchCalledOff(l *benchLab) {
	l.fails("There were 1 of 2", l.args("read --generators 2 --wait 50ms")...)
	l.fails("waiting for a run to start", l.args("join --wait 50ms")...)

	helper := l.launch("join --lost-after 2m")
	coordinator := l.launch("write --generators 2 --size 1 --objects 1000000 --concurrency 1 --duration 1h --lost-after 2m")
	l.awaitObjects(1)
	if listens(l.t, helper.Process.Pid) || listens(l.t, coordinator.Process.Pid) || !listens(l.t, l.pid("osd.0")) {
		l.t.Error("the OSD should have an open port, and the generators none")
	}
	must(l.t, coordinator.Process.Signal(os.Interrupt))
	l.exits(coordinator, 1, "interrupted")
	l.exits(helper, 1, "called the run off")
}

// loseHelper signals a helper in the midst of a run, which goes on without it.
func loseHelper(l *benchLab, signal os.Signal, lostAfter, cause string) {
	helper := l.launch("join --lost-after 2m")
	coordinator := l.command(l.args("stat --generators 2 --objects 1 --concurrency 1 --duration 1h --json --lost-after " + lostAfter)...)
	coordinator.Stdout = new(bytes.Buffer)
	notes, err := os.Create(l.path("notes"))
	must(l.t, err)
	defer notes.Close()
	coordinator.Stderr = notes
	l.start(coordinator)
	noted := func() bool { return strings.Contains(l.read("notes"), "is lost: ") }
	eventually(l.t, "the generators' objects", func() bool { return len(l.names()) == 2 || noted() })
	must(l.t, helper.Process.Signal(signal))
	if helper.Wait() == nil {
		l.t.Error("the helper succeeded")
	}
	eventually(l.t, "the loss to be noted", noted)

	// Errors end the coordinator's own part, at a time that the test chooses.
	l.awaitObjects(0)
	for _, name := range l.names() {
		if strings.Contains(name, ".0.") {
			must(l.t, l.objects.Put(l.ctx, name, nil))
		}
	}
	r := l.report(coordinator, 1, "")
	if len(r.Generators) != 2 || r.Generators[0].Lost != "" || !strings.Contains(r.Generators[1].Lost, cause) || r.Stop != bench.StopErrors {
		l.t.Errorf("%+v", r)
	}
	wantMatches(l.t, l.read("notes"), "is missing from the figures: .*"+cause)
	l.holds(0)
}

func testBenchLostGenerators(l *benchLab) {
	loseHelper(l, os.Interrupt, "2m", "interrupted")
	loseHelper(l, os.Kill, "3s", "has not answered")
}

func startOrphanedGenerator(l *benchLab) (finish func()) {
	helper := l.launch("join --lost-after 8s")
	coordinator := l.launch("stat --generators 2 --objects 1 --concurrency 1 --duration 1h --lost-after 2m")
	l.awaitObjects(0)
	l.awaitObjects(1)
	must(l.t, coordinator.Process.Kill())
	return func() {
		l.exits(helper, 1, "the coordinator has been silent")
		if names := l.names(); slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, ".1.") }) {
			l.t.Errorf("the helper left some of %q", names)
		}
	}
}
