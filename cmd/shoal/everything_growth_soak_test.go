//go:build linux && soak

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// soakMeasures is what must stay flat. The median of a run's last third may pass
// that of its middle third by a tenth, and by the slack.
var soakMeasures = [...]struct {
	name        string
	unit, slack float64
}{
	{"live heap MiB", 1 << 20, 3},
	{"resident MiB", 1 << 20, 16},
	{"goroutines", 1, 5},
	{"sockets", 1, 5},
}

// warmRun is the shortest run in whose first third the caches and logs fill.
// In a shorter one, memory may still double.
const warmRun = 20 * time.Minute

type soakSample [len(soakMeasures)]float64

// soakGauge samples one process.
type soakGauge struct {
	name     string
	proc     string // Its folder in a /proc.
	profiles string // Their URL.
	client   *http.Client
	evidence string
	samples  []soakSample
}

// clientGauge has start run a process that serves its profiles. Any port of this network is free.
func (c *soakCluster) clientGauge(name string, port int, start func() (pid int)) *soakGauge {
	addr := fmt.Sprint("127.0.0.1:", port)
	c.t.Setenv("SHOAL_PPROF", addr)
	defer c.t.Setenv("SHOAL_PPROF", "")
	return &soakGauge{
		name: name, proc: fmt.Sprint("/proc/", start()), profiles: "http://" + addr + "/debug/pprof",
		client: &http.Client{Transport: &http.Transport{}, Timeout: patience}, evidence: c.evidence,
	}
}

func (c *soakCluster) daemonGauge(d *soakDaemon) *soakGauge {
	box := "/proc/" + d.host.box.pid()
	dial := func(_ context.Context, _, addr string) (net.Conn, error) { return dialIn(box+"/ns/net", addr) }
	return &soakGauge{
		name: d.name, proc: box + "/root/proc/" + d.pid(),
		profiles: strings.TrimSpace(d.host.sh("cat " + filepath.Join(nodeDir, d.folder(), "pprof.url"))),
		client:   &http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: patience}, evidence: c.evidence,
	}
}

// dialIn connects from within another network namespace. The thread is handed back,
// since its end would kill the children that it has started.
func dialIn(namespace, addr string) (conn net.Conn, err error) {
	enter := func(f *os.File) error { return unix.Setns(int(f.Fd()), unix.CLONE_NEWNET) }
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = withFile("/proc/thread-self/ns/net", os.O_RDONLY, func(own *os.File) (err error) {
		if err = withFile(namespace, os.O_RDONLY, enter); err == nil {
			conn, err = net.Dial("tcp", addr)
		}
		return errors.Join(err, enter(own))
	})
	return conn, err
}

func (g *soakGauge) run(enough context.Context) error {
	for {
		select {
		case <-enough.Done():
			return nil
		case <-time.After(max(time.Second, *soakDuration/180)):
		}
		if err := g.sample(); err != nil {
			return fmt.Errorf("sample %s: %w", g.name, err)
		}
	}
}

// profile keeps the latest one of its kind as evidence.
func (g *soakGauge) profile(kind string) ([]byte, error) {
	rep, err := g.client.Get(g.profiles + "/" + kind + "?debug=1&gc=1")
	if err != nil {
		return nil, err
	}
	defer rep.Body.Close()
	text, err := io.ReadAll(rep.Body)
	return text, errors.Join(err, os.WriteFile(filepath.Join(g.evidence, g.name+"."+kind), text, 0o600))
}

func (g *soakGauge) sample() error {
	var errs []error
	number := func(label string, text []byte, err error) (n float64) {
		if err == nil {
			_, rest, _ := strings.Cut(string(text), label)
			if _, err = fmt.Sscan(rest, &n); err != nil {
				err = fmt.Errorf("find %q: %w", label, err)
			}
		}
		errs = append(errs, err)
		return n
	}
	status, statusErr := os.ReadFile(g.proc + "/status")
	files, filesErr := os.ReadDir(g.proc + "/fd")
	files = slices.DeleteFunc(files, func(f os.DirEntry) bool {
		target, _ := os.Readlink(g.proc + "/fd/" + f.Name()) // It may have been closed since.
		return !strings.HasPrefix(target, "socket:")
	})
	stacks, stacksErr := g.profile("goroutine")
	_, poolsErr := g.profile("heap") // It takes two collections to empty the pools of buffers.
	heap, heapErr := g.profile("heap")
	g.samples = append(g.samples, soakSample{
		number("# HeapAlloc =", heap, heapErr),
		number("VmRSS:", status, statusErr) * 1024,
		number("goroutine profile: total", stacks, stacksErr),
		float64(len(files)),
	})
	return errors.Join(append(errs, filesErr, poolsErr)...)
}

// checkFlat takes medians, which the bursts of a fault do not move.
func (g *soakGauge) checkFlat(t *testing.T) {
	third := len(g.samples) / 3
	if third < 5 {
		t.Fatalf("%s was sampled only %d times", g.name, len(g.samples))
	}
	var figures []string
	for i, m := range soakMeasures {
		var medians [3]float64
		for part := range medians {
			var values []float64
			for _, s := range g.samples[len(g.samples)-(3-part)*third:][:third] {
				values = append(values, s[i]/m.unit)
			}
			slices.Sort(values)
			medians[part] = values[third/2]
		}
		figures = append(figures, fmt.Sprintf("%s %.4g", m.name, medians))
		factor := 1.1
		if m.unit > 1 && *soakDuration < warmRun {
			factor = 2
		}
		if limit := medians[1]*factor + m.slack; medians[2] > limit {
			t.Errorf("%s grows: %s went from %.1f to %.1f, past %.1f", g.name, m.name, medians[1], medians[2], limit)
		}
	}
	fmt.Printf("%-10s by thirds: %s\n", g.name, strings.Join(figures, ", "))
}
