package mon

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

const childEnv = "SHOAL_TEST_MON_DIR"

// TestMain lets the test binary stand in for a monitor's process.
func TestMain(m *testing.M) {
	dir := os.Getenv(childEnv)
	if dir == "" {
		os.Exit(m.Run())
	}
	d, err := Start(context.Background(), Config{Dir: dir, compactEvery: 64})
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // Ends with the parent.
			d.Close()
		}()
		<-d.Done()
		err = d.Err()
	}
	fmt.Fprintln(os.Stderr, "the monitor stopped:", err)
	os.Exit(1)
}

// spawn runs a monitor in a process of its own, and returns what kills it.
func (c *cluster) spawn(id rados.MonID) (kill func()) {
	cmd := exec.Command(ok(os.Executable())(c.t))
	cmd.Env, cmd.Stderr = append(os.Environ(), childEnv+"="+c.MonDir(id)), c.t.Output()
	ok(cmd.StdinPipe())(c.t)
	check(c.t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			c.t.Errorf("mon.%d stopped by itself", id)
		}
	})
	c.t.Cleanup(kill)
	return kill
}

func TestKilledMonitorsKeepWhatTheyAcknowledged(t *testing.T) {
	c := layOut(t, 3)
	kills := make([]func(), 3)
	for id := range rados.MonID(3) {
		check(t, Format(Config{Dir: c.MonDir(id)}))
		kills[id] = c.spawn(id)
	}
	admin, osd := c.client(adminKey), c.bootOSD(0)
	pool := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1, PGs: 4}))(t)

	// Every Begin must return the record that was last acknowledged.
	ctx, stop := context.WithCancel(c.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	var rounds atomic.Int64
	for i := range pool.PGs() {
		wg.Go(func() {
			for pg, last := pool.PG(i), rados.Ballot(0); ; rounds.Add(1) {
				reply, err := osd.Begin(ctx, monproto.Begin{PGs: []rados.PGID{pg}})
				if err != nil {
					if ctx.Err() == nil {
						t.Errorf("begin: %v", err)
					}
					return
				}
				begun := reply.PGs[0]
				if begun.Record.Ballot != last || begun.Ballot <= last {
					t.Errorf("after ballot %d was activated, Begin gives %+v", last, begun)
					return
				}
				r := pgrecord.Record{Ballot: begun.Ballot, Primary: osd.id, Members: []rados.OSDID{osd.id}, W: 1}
				done, err := osd.Activate(ctx, monproto.Activate{PGs: []monproto.Proposal{{PG: pg, Record: r}}})
				if err == nil && done.Codes[0] == rados.OK {
					last = r.Ballot
				}
			}
		})
	}
	progress := func() {
		goal := rounds.Load() + 50
		c.eventually("peering goes on", func() bool { return rounds.Load() >= goal || t.Failed() })
	}
	for range 2 {
		progress()
		leader := slices.IndexFunc(ok(admin.Status(c.ctx))(t).Monitors, func(m rados.MonStatus) bool { return m.Leader })
		kills[leader]()
		progress()
		for _, kill := range kills {
			kill()
		}
		for id := range rados.MonID(3) {
			kills[id] = c.spawn(id)
		}
	}
	progress()
}
