package monstate

import (
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// evidenceLife is how long a report or a failed probe counts. Both are
	// repeated about every second while they hold.
	evidenceLife = 3 * time.Second

	// A slow OSD is cleared once nobody has called it slow for firstQuiet. That
	// doubles with each relapse.
	firstQuiet = 5 * time.Second
	maxQuiet   = 160 * time.Second

	// An OSD that is marked down while it runs comes back at once the first
	// time. After that it must stay sound for firstHold, which doubles too.
	firstHold = 1500 * time.Millisecond
	maxHold   = 6 * time.Second

	// forgiveAfter without trouble, an OSD's flaps or relapses are forgotten.
	forgiveAfter = 10 * time.Minute
)

// Judge weighs what a leader hears of OSDs. Time is an input, and nothing in it
// is stored: each leader starts with a new one. Its verdicts are hints, on which
// safety never rests. It is not safe for concurrent use.
type Judge struct {
	reports map[rados.OSDID]testimony
	probes  map[rados.OSDID]failedProbe
	slow    map[rados.OSDID]slowness
	flaps   map[rados.OSDID]flapping
}

type testimony struct {
	monproto.Witness
	at time.Time
}

// cutOff reports whether the witness misses most of its peers, which makes it
// the likelier culprit.
func (t testimony) cutOff() bool { return 2*max(t.Unheard, len(t.Suspects)) > t.Watched }

type failedProbe struct {
	upFrom rados.Epoch
	at     time.Time
}

type slowness struct {
	marked  bool
	quiet   time.Duration // That will clear it.
	accused time.Time     // When it last was, while marked.
}

type flapping struct {
	upFrom     rados.Epoch // Of the last boot that was counted.
	at         time.Time
	hold       time.Duration
	soundSince time.Time
}

// NewJudge returns a Judge that has heard nothing.
func NewJudge() *Judge {
	return &Judge{
		reports: map[rados.OSDID]testimony{}, probes: map[rados.OSDID]failedProbe{},
		slow: map[rados.OSDID]slowness{}, flaps: map[rados.OSDID]flapping{},
	}
}

func current(m *clustermap.Map, id rados.OSDID, upFrom rados.Epoch) bool {
	return m.Up(id) && m.OSD(id).UpFrom == upFrom
}

// Hear takes an OSD's report in place of its last, and returns the OSDs that
// the leader should probe.
func (j *Judge) Hear(m *clustermap.Map, from rados.OSDID, w monproto.Witness, now time.Time) (probe []rados.OSDID) {
	if !current(m, from, w.UpFrom) {
		return nil
	}
	j.reports[from] = testimony{w, now}
	for _, s := range w.Suspects {
		if s.Symptom != monproto.Slow && current(m, s.OSD, s.UpFrom) {
			probe = append(probe, s.OSD)
		}
	}
	return probe
}

// Probed takes the outcome of the leader's own probe.
func (j *Judge) Probed(osd clustermap.OSD, answered bool, now time.Time) {
	if answered {
		delete(j.probes, osd.ID)
	} else {
		j.probes[osd.ID] = failedProbe{osd.UpFrom, now}
	}
}

func (j *Judge) probeFails(osd *clustermap.OSD, now time.Time) bool {
	p, ok := j.probes[osd.ID]
	return ok && p.upFrom == osd.UpFrom && now.Sub(p.at) < evidenceLife
}

// accusations lists each OSD's accusers, in order.
type accusations map[rados.OSDID][]rados.OSDID

func (j *Judge) gather(m *clustermap.Map, now time.Time) (gone, slow accusations) {
	maps.DeleteFunc(j.reports, func(id rados.OSDID, t testimony) bool {
		return len(t.Suspects) == 0 || now.Sub(t.at) >= evidenceLife || !current(m, id, t.UpFrom)
	})
	gone, slow = accusations{}, accusations{}
	for _, from := range slices.Sorted(maps.Keys(j.reports)) {
		for _, s := range j.reports[from].Suspects {
			list := gone
			if s.Symptom == monproto.Slow {
				list = slow
			}
			if s.OSD != from && current(m, s.OSD, s.UpFrom) && !slices.Contains(list[s.OSD], from) {
				list[s.OSD] = append(list[s.OSD], from)
			}
		}
	}
	return gone, slow
}

// credible leaves out the accusers of id that are cut off, or are accused in
// turn by a third OSD that is not. What id says of them does not count, or it
// could silence its witnesses.
func (j *Judge) credible(a accusations, id rados.OSDID) []rados.OSDID {
	return slices.DeleteFunc(slices.Clone(a[id]), func(witness rados.OSDID) bool {
		return j.reports[witness].cutOff() ||
			slices.ContainsFunc(a[witness], func(third rados.OSDID) bool { return third != id && !j.reports[third].cutOff() })
	})
}

// Verdicts returns what should change in m. It repeats a verdict for as long as
// the evidence holds and the map does not show it.
func (j *Judge) Verdicts(m *clustermap.Map, now time.Time) (verdicts []Verdict) {
	gone, slow := j.gather(m, now)
	room := slowRoom(m)
	for i := range m.OSDs {
		osd := &m.OSDs[i]
		v := Verdict{OSD: osd.ID, UpFrom: osd.UpFrom}
		missing, waiting := j.credible(gone, osd.ID), j.credible(slow, osd.ID)
		recovered := j.trackSlow(osd, len(waiting) > 0, now)
		switch {
		case len(missing) >= 2:
			v.Finding, v.Witnesses, v.Reason = FoundDown, missing, "it does not answer "+NameOSDs(missing)
		case len(gone[osd.ID]) > 0 && j.probeFails(osd, now):
			// Any accuser will do: one that misses most of its peers may be right.
			v.Finding, v.Witnesses = FoundDown, gone[osd.ID]
			v.Reason = "it does not answer " + NameOSDs(v.Witnesses) + " or the leading monitor"
		case len(waiting) >= 2 && !osd.Slow && room > 0:
			room--
			v.Finding, v.Reason = FoundSlow, "it answers far more slowly than other OSDs, as seen by "+NameOSDs(waiting)
		case recovered:
			v.Finding = FoundSound
		default:
			continue
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// slowRoom is how many more OSDs may be marked slow. Past a third of them, it is
// the cluster that is slow, and moving primaries would only load the rest.
func slowRoom(m *clustermap.Map) int {
	up, slow := 0, 0
	for _, osd := range m.OSDs {
		if osd.Up {
			up++
		}
		if osd.Slow {
			slow++
		}
	}
	return max(1, up/3) - slow
}

// trackSlow reports whether osd is marked slow and has served its quiet period.
// It takes two witnesses to mark it, but one to keep it so.
func (j *Judge) trackSlow(osd *clustermap.OSD, accused bool, now time.Time) bool {
	s, known := j.slow[osd.ID]
	switch {
	case !osd.Slow && (!known || now.Sub(s.accused) > forgiveAfter):
		delete(j.slow, osd.ID)
		return false
	case osd.Slow && !s.marked:
		s.quiet, s.accused = min(max(2*s.quiet, firstQuiet), maxQuiet), now
	case osd.Slow && accused:
		s.accused = now
	}
	s.marked = osd.Slow
	j.slow[osd.ID] = s
	return osd.Slow && now.Sub(s.accused) >= s.quiet
}

// Admit says what stands between an OSD and its next boot. There is a verdict
// if the map should give another reason why it is down.
func (j *Judge) Admit(s *State, id rados.OSDID, req monproto.Admit, now time.Time) (a monproto.Admission, v *Verdict) {
	osd := s.m.OSD(id)
	if osd == nil || osd.Up {
		return a, nil
	}
	for _, witness := range s.witnesses(osd) {
		// One that the leader cannot reach either must not keep anyone out.
		if peer := s.m.OSD(witness); peer != nil && peer.Up && !j.probeFails(peer, now) && len(a.Witnesses) < monproto.MaxWatched {
			a.Witnesses = append(a.Witnesses, *peer)
		}
	}
	held := j.held(osd, req, now)
	a.Needed = (held || len(a.Witnesses) > 0) && s.needs(id)
	a.Hold = held && !a.Needed

	reason := Printable(req.Obstacle)
	if reason == "" && a.Hold {
		reason = "it keeps failing, so it has to stay sound for some seconds first"
	}
	if reason != "" && reason != osd.Reason {
		v = &Verdict{OSD: id, UpFrom: osd.UpFrom, Finding: StillDown, Reason: reason}
	}
	return a, v
}

// held counts a flap once for each boot, and reports whether its hold still runs.
func (j *Judge) held(osd *clustermap.OSD, req monproto.Admit, now time.Time) bool {
	if !req.Running {
		return false
	}
	f, known := j.flaps[osd.ID]
	if !known || f.upFrom != osd.UpFrom {
		hold := min(max(2*f.hold, firstHold), maxHold)
		if !known || now.Sub(f.at) > forgiveAfter {
			hold = 0
		}
		f = flapping{upFrom: osd.UpFrom, hold: hold}
	}
	if f.at = now; req.Obstacle != "" {
		f.soundSince = time.Time{}
	} else if f.soundSince.IsZero() {
		f.soundSince = now
	}
	j.flaps[osd.ID] = f
	return f.hold > 0 && (req.Obstacle != "" || now.Sub(f.soundSince) < f.hold)
}
