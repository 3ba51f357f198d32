//go:build linux

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

const (
	trialOSDs    = 5
	trialPGs     = 16
	trialClients = 3
)

// trial is a cluster under a recorded load.
type trial struct {
	*cluster
	clients []*client
	rng     *rand.Rand // Only the test's goroutine draws from it, so a seed fixes the faults.
	in      int        // How many OSDs are to be up and in at the end.
	still   []string   // Objects that the load leaves alone.
}

// An episode brings about faults, and has ended them all when it returns.
type episode struct {
	name string
	play func(*trial)
}

// inBothModes runs a trial for each ack mode, side by side.
func inBothModes(t *testing.T, duration time.Duration, episodes []episode, newNetwork func(testing.TB) *network) {
	for _, ack := range []rados.AckMode{rados.AckQuorum, rados.AckAll} {
		t.Run(string(ack), func(t *testing.T) {
			t.Parallel()
			runTrial(t, PoolSpec{Ack: ack, PGs: trialPGs, OSDs: trialOSDs}, duration, episodes, newNetwork)
		})
	}
}

// codedPool leaves two OSDs to rebuild onto.
var codedPool = PoolSpec{Coded: true, PGs: trialPGs, OSDs: 8}

func runTrial(t *testing.T, pool PoolSpec, duration time.Duration, episodes []episode, newNetwork func(testing.TB) *network) {
	spec := clusterSpec{osds: pool.OSDs}
	if newNetwork != nil {
		spec.network = newNetwork(t)
	}
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	tr := &trial{cluster: newCluster(t, spec), rng: rand.New(rand.NewPCG(seed, 0))}
	tr.prepare(pool)
	l := newLoad(tr.cluster, tr.clients)
	played := tr.play(l, seed, episodes, cmp.Or(*durationFlag, duration))
	t.Logf("%d episodes; %v", played, l)
	tr.judge(l, played)
}

func (tr *trial) prepare(spec PoolSpec) {
	tr.in = spec.OSDs
	tr.start()
	for i := range trialClients {
		tr.clients = append(tr.clients, tr.startClient(fmt.Sprintf("client.%d", i)))
	}
	must(tr.t, tr.clients[0].rpc.Call("Client.Prepare", spec, nil))
	for _, c := range tr.clients {
		must(tr.t, c.rpc.Call("Client.Open", poolName, nil))
	}
}

// writesPerEpisode is how many writes must succeed from one episode's start to the next one's.
const writesPerEpisode = 100

// play deals episodes like cards from a shuffled deck, until the time is up and
// each has been played. However slow the machine, the run is then a full one.
func (tr *trial) play(l *load, seed uint64, deck []episode, duration time.Duration) (played int) {
	defer l.start(seed)()
	var order []int
	for began := time.Now(); !tr.t.Failed() && (played < len(deck) || time.Since(began) < duration); played++ {
		if len(order) == 0 {
			order = tr.rng.Perm(len(deck))
		}
		e := deck[order[0]]
		order = order[1:]
		tr.events.Printf("episode %d: %s", played, e.name)
		enough := l.acknowledged() + writesPerEpisode
		e.play(tr)
		// Often too short for the cluster to heal.
		time.Sleep(tr.upTo(3 * time.Second))
		tr.awaitWrites(l, enough, fmt.Sprintf("episode %d, %q", played, e.name))
	}
	tr.events.Print("the faults are over")
	return played
}

func (tr *trial) awaitWrites(l *load, enough int, after string) {
	for ended := time.Now(); l.acknowledged() < enough && !tr.t.Failed(); time.Sleep(10 * time.Millisecond) {
		if time.Since(ended) > patience {
			tr.t.Errorf("writes have not resumed %v after %s", patience, after)
		}
	}
}

func (tr *trial) upTo(most time.Duration) time.Duration {
	return time.Duration(tr.rng.Int64N(int64(most)))
}

// holdTime is how long a fault lasts: too briefly to be noticed, about as long
// as that takes, or until an OSD has been marked out.
func (tr *trial) holdTime() time.Duration {
	switch tr.rng.IntN(4) {
	case 0:
		return tr.upTo(500 * time.Millisecond)
	case 1:
		return outAfter + 2*time.Second + tr.upTo(2*time.Second)
	}
	return 500*time.Millisecond + tr.upTo(3*time.Second)
}

// pick draws n different daemons.
func (tr *trial) pick(n int, from []*daemon) (picked []*daemon) {
	for _, i := range tr.rng.Perm(len(from))[:n] {
		picked = append(picked, from[i])
	}
	return picked
}

// judge returns what fsck found, unless the trial had failed by then.
func (tr *trial) judge(l *load, played int) map[*daemon]*osd.CheckReport {
	t, admin := tr.t, tr.clients[0].rpc
	defer l.checkHistories() // Also if the cluster never recovers.
	var status rados.Status
	must(t, admin.Call("Client.Settle", tr.in, &status))
	l.readAll()
	l.checkBreadth(played)

	stored := slices.Clone(tr.still)
	for _, o := range l.objects {
		if o.seen.Data != "" {
			stored = append(stored, o.name)
		}
	}
	var listed []string
	must(t, admin.Call("Client.List", struct{}{}, &listed))
	if err := checkListing(listed, stored); err != nil || len(listed) != len(stored) {
		t.Errorf("%d objects are listed, and %d stored (error: %v)", len(listed), len(stored), err)
	}
	var scrub rados.ScrubReport
	must(t, admin.Call("Client.Scrub", poolName, &scrub))
	t.Logf("the map is at epoch %d; the scrub saw %d objects and %d bytes", status.Epoch, scrub.Objects, scrub.Bytes)
	if scrub.Repaired != 0 || scrub.Damaged != 0 || scrub.Done != scrub.PGs || scrub.Objects != int64(len(stored)) {
		t.Errorf("the scrub should have found identical copies of %d objects: %+v", len(stored), scrub)
	}
	// A rebuild would mend what it found, and so hide it from the scrub.
	var rebuilt []rados.OSDID
	must(t, admin.Call("Client.Rebuilt", struct{}{}, &rebuilt))
	if len(rebuilt) > 0 {
		t.Errorf("no disk was harmed, and yet OSDs %v were rebuilt", rebuilt)
	}
	if t.Failed() {
		return nil
	}
	return tr.checkStores()
}

// checkStores stops the OSDs and examines what they leave.
func (tr *trial) checkStores() map[*daemon]*osd.CheckReport {
	reports := map[*daemon]*osd.CheckReport{}
	for _, d := range tr.osds {
		d.end(syscall.SIGTERM)
		report, err := osd.Check(tr.t.Context(), osd.Config{Dir: d.Dir(tr.layout)})
		must(tr.t, err)
		if reports[d] = report; len(report.Problems) > 0 {
			tr.t.Errorf("%v has problems: %q", d, report.Problems)
		}
	}
	return reports
}
