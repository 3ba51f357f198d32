//go:build linux && soak

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// soakFaults deals one fault at a time, each to a clean cluster. None takes more than one
// OSD and one monitor, so both pools must serve throughout. The first host's daemons are never killed.
type soakFaults struct {
	*soak
	random *rand.Rand
	counts map[string]int
}

type soakFault struct {
	name string
	deal func(*soakFaults)
}

var soakRound = []soakFault{
	{"kill an OSD", func(f *soakFaults) { f.kill(f.pick(f.osds[1:])) }},
	{"kill a monitor", func(f *soakFaults) { f.kill(f.pick(f.mons[1:])) }},
	{"kill a gateway", (*soakFaults).killGateway},
	{"freeze an OSD", func(f *soakFaults) { f.freeze(f.pick(f.osds)) }},
	{"freeze a monitor", func(f *soakFaults) { f.freeze(f.pick(f.mons)) }},
	{"split the network", (*soakFaults).splitNetwork},
	{"replace a disk", (*soakFaults).replaceDisk},
}

// pgSplit comes only in the first round, since an OSD's memory rightly grows with its PGs.
var pgSplit = soakFault{"split the PGs", (*soakFaults).splitPGs}

func newSoakFaults(s *soak) *soakFaults {
	return &soakFaults{s, rand.New(rand.NewPCG(*soakSeed, 0)), map[string]int{}}
}

// dealRounds shuffles each round. Only a short run may end within the first.
func (f *soakFaults) dealRounds() {
	end := time.Now().Add(*soakDuration)
	f.hold()
	for round := append(slices.Clone(soakRound), pgSplit); time.Now().Before(end); round = slices.Clone(soakRound) {
		f.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, fault := range round {
			if time.Now().Before(end) {
				f.note("%s", fault.name)
				fault.deal(f)
				f.settle()
				f.counts[fault.name]++
			}
		}
	}
	if *soakDuration >= warmRun && len(f.counts) <= len(soakRound) {
		f.t.Errorf("there was time only for these faults: %s", tally(f.counts))
	}
}

func (f *soakFaults) pick(from []*soakDaemon) *soakDaemon { return from[f.random.IntN(len(from))] }

// await is eventually, but gives up as soon as the run has failed.
func (f *soakFaults) await(what string, done func() bool) {
	f.t.Helper()
	eventually(f.t, what, func() bool {
		must(f.t, f.ctx.Err())
		return done()
	})
}

// hold lasts some seconds, and until each load has shown that it goes on meanwhile.
func (f *soakFaults) hold() {
	f.t.Helper()
	var goals []int64
	for _, l := range f.loads {
		goals = append(goals, l.steps.Load()+3)
	}
	time.Sleep(2*time.Second + time.Duration(f.random.Int64N(int64(3*time.Second))))
	for i, l := range f.loads {
		if l.pause < time.Second {
			f.await(l.name+" to go on", func() bool { return l.steps.Load() >= goals[i] })
		}
	}
}

// awaitMissed shows that a fault has bitten.
func (f *soakFaults) awaitMissed(daemons ...*soakDaemon) {
	f.t.Helper()
	for _, d := range daemons {
		f.await("the cluster to miss "+d.name, func() bool {
			return slices.ContainsFunc(f.status().Checks, func(c rados.Check) bool {
				return c.Name == d.name[:3]+"_down" && strings.Contains(c.Cause, d.name)
			})
		})
	}
}

func (f *soakFaults) kill(d *soakDaemon) {
	f.note("  %s is killed", d.name)
	d.signal("KILL")
	f.hold()
	f.awaitMissed(d)
	d.start()
}

func (f *soakFaults) freeze(d *soakDaemon) {
	f.note("  %s is frozen", d.name)
	d.signal("STOP")
	f.hold()
	f.awaitMissed(d)
	d.signal("CONT")
}

// killGateway strikes soon after a write has begun.
func (f *soakFaults) killGateway() {
	select {
	case <-f.mortal.writing:
	case <-time.After(patience):
		f.t.Fatal("nothing is written through the gateway")
	}
	time.Sleep(time.Duration(f.random.Int64N(int64(30 * time.Millisecond))))
	old := f.mortal.current.Load()
	old.doomed.Store(true)
	must(f.t, old.cmd.Process.Signal(syscall.SIGKILL))
	f.exits(old.cmd, -1, "")
	f.mortal.use(f.startGateway(shortGrace...), f.key)
	f.hold()
}

var droppedPackets = regexp.MustCompile(`counter packets [1-9]`)

// splitNetwork has the switch drop all that passes between a host with a monitor and
// the others. Half the time the clients still reach both sides, and so its deposed primaries.
func (f *soakFaults) splitNetwork() {
	i := f.random.IntN(len(f.mons))
	mon, osd := f.mons[i], f.osds[i]
	spared, from := mon.addr, "everyone"
	if f.random.IntN(2) == 0 {
		spared, from = soakClientAddr, "the other hosts"
	}
	nft := func(script string) string {
		return f.tool("nsenter", "-t", mon.host.bridge.pid(), "-n", "nft", script)
	}
	f.note("  %s and %s are cut off from %s", mon.name, osd.name, from)
	nft(fmt.Sprintf(`add table bridge cut
		add chain bridge cut forward { type filter hook forward priority 0; }
		add rule bridge cut forward ip saddr %[1]s ip daddr != %[2]s counter drop
		add rule bridge cut forward ip daddr %[1]s ip saddr != %[2]s counter drop`, mon.addr, spared))
	f.hold()
	f.awaitMissed(mon, osd)
	if rules := nft("list table bridge cut"); len(droppedPackets.FindAllString(rules, -1)) != 2 {
		f.t.Errorf("the cut has not lost packets both ways:\n%s", rules)
	}
	nft("delete table bridge cut")
}

// replaceDisk destroys an OSD, and follows docs/operations.md.
func (f *soakFaults) replaceDisk() {
	d := f.pick(f.osds[1:])
	old := *d
	old.signal("KILL")
	must(f.t, os.Remove(old.host.path(old.disk)))
	f.awaitMissed(&old)
	d.addDisk("--replace", old.name)
	f.note("  %s takes the place of %s", d.name, old.name)
	f.run("osd", "drain", old.name)
	f.run("osd", "rm", old.name, "--yes")
}

// splitPGs kills an OSD while they split.
func (f *soakFaults) splitPGs() {
	const pgs = 32
	for _, pool := range soakPools {
		f.run("pool", "set", pool, "pgs", fmt.Sprint(pgs))
	}
	f.kill(f.pick(f.osds[1:]))
	f.settle()
	for _, pool := range soakPools {
		if got := len(f.pgs(pool)); got != pgs {
			f.t.Errorf("%s has %d PGs, want %d", pool, got, pgs)
		}
	}
}
