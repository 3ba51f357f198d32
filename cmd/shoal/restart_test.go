//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

func TestRollingRestartFailsNoOp(t *testing.T) {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	l := startLab(t)
	client, p := l.connect("p")
	before := clustermap.Of(client)

	// Appends show an op that was lost, or ran twice.
	load, stop := context.WithCancel(l.ctx)
	var writers errgroup.Group
	for w := range 4 {
		writers.Go(func() error {
			name, want := fmt.Sprint("log", w), ""
			for i := 0; load.Err() == nil && i < 100_000; i++ {
				if i%200 == 0 {
					name, want = fmt.Sprint("log", w, "-", i/200), ""
				}
				line := fmt.Sprintln(i)
				want += line
				if err := p.Append(l.ctx, name, []byte(line)); err != nil {
					return err
				}
				if got, err := p.Get(l.ctx, name); err != nil || string(got) != want {
					return fmt.Errorf("%s has %d of %d bytes: %w", name, len(got), len(want), err)
				}
			}
			return nil
		})
	}
	l.run("cluster", "restart")
	stop()
	must(t, writers.Wait())

	l.run("wait")
	var daemons []struct{ Name, Version string }
	must(t, json.Unmarshal([]byte(l.run("cluster", "versions", "--json")), &daemons))
	for _, d := range daemons {
		if n := strings.Count(l.log(d.Name), "msg=restarting"); n != 1 || d.Version == "" || !running(l.pid(d.Name)) {
			t.Errorf("%s was restarted %d times, and runs %q", d.Name, n, d.Version)
		}
	}
	for _, osd := range clustermap.Of(client).OSDs {
		if osd.UpFrom <= before.Epoch || len(daemons) != 6 {
			t.Errorf("osd.%d of %d daemons is up from epoch %d", osd.ID, len(daemons), osd.UpFrom)
		}
	}

	// It waits rather than stop what is needed.
	l.run("lab", "stop", l.dir, "osd.2")
	l.run("lab", "stop", l.dir, "mon.2")
	for daemon, reason := range map[string]string{"osd.0": "not ok to stop", "mon.0": "mon.2 is out of the quorum", "osd.9": "no running daemon"} {
		eventually(t, "the monitors miss mon.2", func() bool { return strings.Contains(l.run("mon", "ls"), "out of quorum") })
		cmd := l.command("cluster", "restart", daemon, "--timeout=3s")
		l.start(cmd)
		l.exits(cmd, 1, reason)
	}
	if n := strings.Count(l.log("osd.0")+l.log("mon.0"), "msg=restarting"); n != 2 {
		t.Errorf("a daemon that was needed was restarted")
	}
}
