//go:build linux && system

package chaos

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/rados"
)

// With -v it tells how soon. TCP alone would try next some 11 s after the cut has healed.
func TestSystemWritesResumeAfterACut(t *testing.T) {
	const cutFor, writes = 15 * time.Second, 16
	tr := &trial{cluster: newCluster(t, clusterSpec{osds: trialOSDs, network: newNetwork(t)}), rng: rand.New(rand.NewPCG(1, 0))}
	tr.prepare(PoolSpec{Ack: rados.AckAll, PGs: trialPGs, OSDs: trialOSDs})
	client, lastID := tr.clients[0], uint64(0)
	startWrites := func() (wait func() error) {
		var group errgroup.Group
		for range writes {
			lastID++
			r := Request{Kind: opCreate, ID: lastID, Object: fmt.Sprint("object-", lastID), Timeout: patience}
			group.Go(func() error {
				var response Response
				if err := client.rpc.Call("Client.Do", r, &response); err != nil || response.Outcome == done {
					return err
				}
				return fmt.Errorf("the creation of %s ended as %v", r.Object, response.Outcome)
			})
		}
		return group.Wait
	}
	var everyone cut
	for _, name := range tr.others(nil) {
		everyone.block(tr.others([]string{name}), []string{name})
	}
	must(t, startWrites()())
	for _, c := range []struct {
		who string
		cut
	}{{"the client", tr.isolate(client.name)}, {"every host", everyone}} {
		var wait func() error
		tr.partition(c.cut, func() {
			wait = startWrites()
			time.Sleep(cutFor)
		})
		healed := time.Now()
		must(t, wait())
		t.Logf("%s was cut off, and the writes ended %v after that healed", c.who, time.Since(healed).Round(time.Millisecond))
	}
}
