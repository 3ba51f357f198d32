//go:build soak && linux && amd64

package vmlab

import (
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// patience only keeps a broken test from hanging.
const patience = 10 * time.Minute

// testLab is a lab that lasts as long as its test.
type testLab struct {
	*Lab
	t     *testing.T
	ctx   context.Context
	began time.Time
}

// newLab has an image, and starts nothing.
func newLab(t *testing.T) *testLab {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	lab, err := Open(t.TempDir())
	l := &testLab{lab, t, ctx, time.Now()}
	l.must(err)
	l.Tied = true
	t.Cleanup(l.end)
	l.must(l.Build(ctx, os.Getenv(KernelEnv)))
	return l
}

func (l *testLab) end() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), time.Minute)
	defer cancel()
	for _, vm := range l.VMs {
		if l.t.Failed() {
			console, _ := vm.ConsoleLog()
			logs, _ := vm.Run(ctx, "tail -n 25 /var/lib/shoal/log/* /run/shoal/*.log || journalctl -n 60 --no-pager")
			l.t.Logf("%s's console ends:\n%s\n%s", vm.Name, console[max(0, len(console)-1000):], logs)
		} else if crash, _ := vm.Run(ctx, "grep -r -A 30 -E '^(panic|fatal error): ' /var/lib/shoal/log"); crash != "" {
			l.t.Errorf("a daemon of %s crashed:\n%s", vm.Name, crash)
		}
		if err := vm.PowerOff(context.WithoutCancel(ctx)); err != nil {
			l.t.Error(err)
		}
	}
}

func (l *testLab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *testLab) step(what string) {
	l.t.Helper()
	l.t.Logf("== %s (at %.0f s)", what, time.Since(l.began).Seconds())
}

func (l *testLab) powerOn() {
	l.t.Helper()
	l.must(l.Each(func(vm *VM) error { return vm.PowerOn(l.ctx) }))
}

// form makes a cluster with a pool "p".
func (l *testLab) form() {
	l.t.Helper()
	l.powerOn()
	l.must(l.Form(l.ctx, l.t.Output()))
	l.sh(l.VMs[0], "shoal pool create p --pgs 8; shoal wait")
}

// sh runs a script that must succeed, in which shoal is patient.
func (l *testLab) sh(vm *VM, script string) string {
	l.t.Helper()
	out, err := vm.Run(l.ctx, `shoal() { command shoal`+patiently+` "$@"; }`+"\n"+script)
	if err != nil {
		l.t.Fatalf("%s\n%s%v", script, out, err)
	}
	return out
}

func (l *testLab) eventually(what string, done func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			l.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// problem returns the cause of a health check, or "" if it passes.
func (l *testLab) problem(from *VM, name string) string {
	l.t.Helper()
	var status rados.Status
	l.must(json.Unmarshal([]byte(l.sh(from, "shoal status --json")), &status))
	for _, c := range status.Checks {
		if c.Name == name {
			return c.Cause
		}
	}
	return ""
}
