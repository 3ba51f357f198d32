package monstate

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// court is a leader on a fake clock. Every OSD watches all the others.
type court struct {
	*State
	t     *testing.T
	judge *Judge
	now   time.Time
}

func newCourt(t *testing.T, osds int) *court {
	return &court{State: cluster(t, osds), t: t, judge: NewJudge(), now: time.Unix(1e9, 0)}
}

func (c *court) wait(d time.Duration) { c.now = c.now.Add(d) }

func (c *court) report(symptom monproto.Symptom, accused ...rados.OSDID) monproto.Witness {
	w := monproto.Witness{Watched: len(c.m.OSDs) - 1}
	for _, id := range accused {
		w.Suspects = append(w.Suspects, monproto.Suspect{OSD: id, UpFrom: c.m.OSD(id).UpFrom, Symptom: symptom})
	}
	return w
}

func (c *court) hear(from rados.OSDID, w monproto.Witness) []rados.OSDID {
	w.UpFrom = c.m.OSD(from).UpFrom
	return c.judge.Hear(c.m, from, w, c.now)
}

func (c *court) accuse(from rados.OSDID, symptom monproto.Symptom, accused ...rados.OSDID) {
	c.hear(from, c.report(symptom, accused...))
}

// rules passes the verdicts that are due, which must read as want does.
func (c *court) rules(want string) {
	c.t.Helper()
	var got []string
	for _, v := range c.judge.Verdicts(c.m, c.now) {
		got = append(got, fmt.Sprint(v.OSD, " ", v.Finding))
		ok(0, c.Apply(Command{Verdict: &v}).Err)(c.t)
	}
	if strings.Join(got, ", ") != want {
		c.t.Fatalf("the verdicts are %q, want %q", got, want)
	}
}

func (c *court) admit(id rados.OSDID, req monproto.Admit) monproto.Admission {
	a, v := c.judge.Admit(c.State, id, req, c.now)
	if v != nil {
		ok(c.Pass(*v))(c.t)
	}
	return a
}

func (c *court) reboot(id rados.OSDID) { ok(c.Boot(id, bootOf(id, uint64(c.m.Epoch)+1)))(c.t) }

func (c *court) voteDown(id rados.OSDID) {
	c.t.Helper()
	c.accuse(0, monproto.Silent, id)
	c.accuse(1, monproto.Silent, id)
	c.rules(fmt.Sprint(id, " down"))
}

func TestDownTakesTwoFreshWitnesses(t *testing.T) {
	c := newCourt(t, 3)
	if probe := c.hear(0, c.report(monproto.Silent, 2, 2)); !slices.Contains(probe, 2) {
		t.Errorf("the leader is to probe %v", probe)
	}
	c.rules("")
	c.accuse(0, monproto.Silent, 2)
	c.wait(evidenceLife)
	c.accuse(1, monproto.Silent, 2)
	c.rules("") // The first has expired.
	c.accuse(1, monproto.Silent)
	c.accuse(0, monproto.Refusing, 2)
	c.rules("") // The second has taken it back.
	c.accuse(1, monproto.Silent, 2)
	c.rules("2 down")
	if got := c.m.OSD(2).Reason; got != "it does not answer osd.0, osd.1" {
		t.Errorf("the reason is %q", got)
	}
	c.reboot(2)
	c.rules("") // The reports are of the boot before.
}

func TestTheLeadersProbeIsOneWitness(t *testing.T) {
	c := newCourt(t, 3)
	c.judge.Probed(*c.m.OSD(1), false, c.now)
	c.judge.Probed(*c.m.OSD(2), false, c.now)
	c.rules("")
	c.judge.Probed(*c.m.OSD(1), true, c.now)
	c.accuse(0, monproto.Silent, 1, 2)
	c.rules("2 down")
	c.judge.Probed(*c.m.OSD(1), false, c.now)
	c.wait(evidenceLife)
	c.accuse(0, monproto.Silent, 1)
	c.rules("")
	c.judge.Probed(*c.m.OSD(1), false, c.now)
	c.rules("1 down")
}

func TestSuspectsCannotVoteOthersDown(t *testing.T) {
	t.Run("two that are cut off together", func(t *testing.T) {
		c := newCourt(t, 5)
		early := c.report(monproto.Silent, 0)
		early.Unheard = 3
		c.hear(3, early)
		c.hear(4, early)
		c.rules("")
		c.accuse(3, monproto.Silent, 0, 1, 2)
		c.accuse(4, monproto.Silent, 0, 1, 2)
		c.rules("")
		c.accuse(0, monproto.Silent, 3, 4)
		c.accuse(1, monproto.Silent, 3, 4)
		c.rules("3 down, 4 down")
	})
	t.Run("one that is accused", func(t *testing.T) {
		c := newCourt(t, 5)
		c.accuse(2, monproto.Silent, 4)
		c.accuse(3, monproto.Silent, 0)
		c.accuse(4, monproto.Silent, 0)
		c.rules("")
	})
	t.Run("one that accuses its witness", func(t *testing.T) {
		c := newCourt(t, 3)
		c.accuse(2, monproto.Silent, 0)
		c.voteDown(2)
	})
}

func TestSlowOSDLosesItsPrimariesForEverLonger(t *testing.T) {
	c := newCourt(t, 3)
	pg := firstPG(t, c.State)
	id := c.m.Primary(pg)
	a, b := (id+1)%3, (id+2)%3
	for _, quiet := range []time.Duration{firstQuiet, 2 * firstQuiet, 4 * firstQuiet, firstQuiet} {
		if quiet == firstQuiet {
			c.wait(forgiveAfter + time.Second)
			c.rules("")
		}
		c.accuse(a, monproto.Slow, id)
		c.rules("")
		c.accuse(b, monproto.Slow, id)
		epoch := c.m.Epoch
		c.rules(fmt.Sprint(id, " slow"))
		if osd := c.m.OSD(id); !osd.Up || !osd.Slow || osd.Reason == "" || c.m.Primary(pg) == id || c.m.Epoch != epoch+1 {
			t.Fatalf("%+v, and osd.%d leads in epoch %d", osd, c.m.Primary(pg), c.m.Epoch)
		}
		c.rules("")
		c.wait(time.Minute)
		c.accuse(a, monproto.Slow, id) // One keeps it slow.
		c.rules("")
		c.wait(quiet - time.Millisecond)
		c.rules("")
		c.wait(time.Millisecond)
		c.rules(fmt.Sprint(id, " no longer slow"))
		c.rules("")
		if c.m.Primary(pg) != id || c.m.OSD(id).Reason != "" {
			t.Fatalf("%+v does not lead again", c.m.OSD(id))
		}
	}
}

func TestAtMostAThirdAreSlow(t *testing.T) {
	c := newCourt(t, 7)
	c.accuse(0, monproto.Slow, 4, 5, 6)
	c.accuse(1, monproto.Slow, 4, 5, 6)
	c.rules("4 slow, 5 slow")
	c.rules("")
}

func TestFlappingIsHeldBackUnlessAPGNeedsIt(t *testing.T) {
	c := newCourt(t, 3)
	firstPG(t, c.State)
	running := monproto.Admit{Running: true}
	for _, want := range []time.Duration{0, firstHold, 2 * firstHold, maxHold, maxHold} {
		c.voteDown(2)
		c.wait(time.Minute)
		c.admit(2, monproto.Admit{Running: true, Obstacle: "its disk is stuck"})
		if got := c.m.OSD(2).Reason; got != "its disk is stuck" {
			t.Errorf("the reason is %q", got)
		}
		c.wait(time.Minute)
		began := c.now
		for c.admit(2, running).Hold && c.now.Sub(began) < time.Minute {
			c.wait(100 * time.Millisecond)
		}
		if got := c.now.Sub(began); got != want {
			t.Errorf("held for %v, want %v", got, want)
		}
		c.reboot(2)
	}
	c.voteDown(2)
	if a := c.admit(2, running); !a.Hold || a.Needed || !strings.Contains(c.m.OSD(2).Reason, "keeps failing") {
		t.Errorf("%+v for %+v", a, c.m.OSD(2))
	}
	if c.admit(2, monproto.Admit{}).Hold {
		t.Error("an OSD that was restarted is held")
	}
	down(t, c.State, 0)
	if a := c.admit(2, running); a.Hold || !a.Needed {
		t.Errorf("with one of three copies up: %+v", a)
	}
}

func TestWitnessesOutliveTheLeaderButNotTheirOwnDeath(t *testing.T) {
	c := newCourt(t, 3)
	c.voteDown(2)
	c.State, c.judge = ok(Restore(ok(c.Snapshot())(t)))(t), NewJudge()
	asks := func(want ...rados.OSDID) {
		t.Helper()
		got := c.admit(2, monproto.Admit{}).Witnesses
		if !slices.EqualFunc(got, want, func(o clustermap.OSD, id rados.OSDID) bool { return o.ID == id }) {
			t.Errorf("it must reach %+v, want %v", got, want)
		}
	}
	asks(0, 1)
	down(t, c.State, 0)
	asks(1)
	c.judge.Probed(*c.m.OSD(1), false, c.now)
	asks()
	c.reboot(0)
	asks(0)
	c.reboot(2)
	down(t, c.State, 2)
	asks()
}

func TestVerdictsOnOtherBootsChangeNothing(t *testing.T) {
	s := cluster(t, 2)
	down(t, s, 1)
	before := ok(s.Snapshot())(t)
	for _, v := range []Verdict{
		{OSD: 9, Finding: FoundDown},
		{OSD: 0, UpFrom: 1, Finding: FoundDown},
		{OSD: 0, UpFrom: s.m.OSD(0).UpFrom, Finding: StillDown, Reason: "late"},
		{OSD: 0, UpFrom: s.m.OSD(0).UpFrom, Finding: FoundSound},
		{OSD: 1, UpFrom: s.m.OSD(1).UpFrom, Finding: FoundSlow},
	} {
		if ok(s.Pass(v))(t); !bytes.Equal(before, ok(s.Snapshot())(t)) {
			t.Fatalf("%+v changed the state", v)
		}
	}
}
