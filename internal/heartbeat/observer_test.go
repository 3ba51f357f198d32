package heartbeat

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	round = 200 * time.Millisecond
	quick = 200 * time.Microsecond
	never = time.Duration(-1)
)

// watch is an observer on a fake clock.
type watch struct {
	observer
	t   *testing.T
	now time.Time
}

func newWatch(t *testing.T, peers int) *watch {
	w := &watch{t: t, now: time.Unix(1e9, 0)}
	w.floor = rados.DefaultSettings().SlowPing
	w.advance(w.now)
	for id := range rados.OSDID(peers) {
		w.add(id, 1)
	}
	return w
}

// rounds has each peer answer n pings in its time, and returns the last findings.
func (w *watch) rounds(n int, trips ...time.Duration) (found monproto.Witness) {
	for range n {
		for id, trip := range trips {
			if trip != never {
				w.answered(w.peers[rados.OSDID(id)], trip)
			}
		}
		w.now = w.now.Add(round)
		w.advance(w.now)
		found = w.findings()
	}
	return found
}

// finds wants the symptom of peer 0, or none, and nothing of the others.
func (w *watch) finds(found monproto.Witness, symptom monproto.Symptom) {
	w.t.Helper()
	var want []monproto.Suspect
	if symptom != 0 {
		want = append(want, monproto.Suspect{UpFrom: 1, Symptom: symptom})
	}
	if fmt.Sprint(found.Suspects) != fmt.Sprint(want) {
		w.t.Errorf("found %+v, want %+v", found.Suspects, want)
	}
}

func TestSilenceAndRefusalLastUntilAnAnswer(t *testing.T) {
	w := newWatch(t, 2)
	w.rounds(1, quick, quick)
	found := w.rounds(6, never, quick)
	if w.finds(found, 0); found.Unheard != 1 || found.Watched != 2 {
		t.Errorf("after 1.4 s: %+v", found)
	}
	w.finds(w.rounds(1, never, quick), monproto.Silent)
	w.finds(w.rounds(1, 2*time.Second, quick), 0)
	w.peers[0].refused = true
	w.finds(w.findings(), monproto.Refusing)
	w.finds(w.rounds(1, quick, quick), 0)
}

func TestAFirstAnswerMayTakeLonger(t *testing.T) {
	w := newWatch(t, 2)
	w.finds(w.rounds(int(firstAnswer/round), never, quick), 0)
	w.finds(w.rounds(1, never, quick), monproto.Silent)
}

func TestTheObserversOwnPauseAccusesNobody(t *testing.T) {
	w := newWatch(t, 2)
	w.rounds(window, quick, quick)
	w.now = w.now.Add(time.Hour)
	w.finds(w.rounds(1, never, never), 0)
	w.finds(w.rounds(1, time.Hour, quick), 0)
}

func TestSlowIsRelativeAndHasHysteresis(t *testing.T) {
	const slow = 100 * time.Millisecond
	w := newWatch(t, 2)
	w.finds(w.rounds(window, w.floor-1, quick), 0)
	w.finds(w.rounds(window, 4*slow, slow), 0) // All are starved.
	w.rounds(window, quick, quick)
	w.finds(w.rounds(window/2-1, slow, quick), 0)
	w.finds(w.rounds(1, slow, quick), monproto.Slow)
	w.finds(w.rounds(window*3/4, quick, quick), monproto.Slow)
	w.finds(w.rounds(window/8, quick, quick), 0)

	alone := newWatch(t, 1)
	alone.finds(alone.rounds(window, time.Second), 0)
}

func TestAPeerFrozenFourFifthsOfTheTimeIsFoundSlow(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWatch(t, 2)
		w.rounds(window, quick, quick)
		var found monproto.Witness
		for range 30 {
			phase := time.Duration(random.Int64N(int64(250 * time.Millisecond)))
			found = w.rounds(1, max(quick, 200*time.Millisecond-phase), quick)
		}
		w.finds(found, monproto.Slow)
	}
}

func TestOnlyAPeerThatStaysBehindGetsTheMapAndOnlyOnce(t *testing.T) {
	var l lag
	now := time.Unix(1e9, 0)
	for i, step := range []struct {
		theirs, ours rados.Epoch
		due          bool
	}{
		{5, 5, false}, {5, 6, false}, {6, 7, false}, {7, 8, false}, // Behind, but keeping up.
		{7, 8, true}, {7, 8, false}, {7, 8, false},
		{7, 9, false}, {7, 10, true},
		{11, 10, false}, {11, 10, false},
	} {
		now = now.Add(mapPatience)
		if got := l.due(step.theirs, step.ours, now); got != step.due {
			t.Errorf("step %d: due is %v", i, got)
		}
	}
}

func TestTheSettingSaysHowSlowIsSlow(t *testing.T) {
	const trip = 50 * time.Millisecond
	for floor, want := range map[time.Duration]monproto.Symptom{trip: monproto.Slow, 2 * trip: 0, 0: 0} {
		w := newWatch(t, 3)
		w.floor = floor
		w.finds(w.rounds(window, trip, quick, quick), want)
	}
}
