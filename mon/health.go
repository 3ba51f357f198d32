package mon

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/rados"
)

const (
	nearFullPercent = 85
	maxNamed        = 8 // Daemons that one check names.
)

// pgChecks describes the states other than clean, worst first.
var pgChecks = []struct {
	state      rados.PGState
	severity   rados.Health
	what, next string
}{
	{rados.PGDown, rados.HealthError, "down, with too few OSDs up", "start the OSDs that are down"},
	{rados.PGUnknown, rados.HealthWarn, "without a recent report", "wait a few seconds, then check that the OSDs are running"},
	{rados.PGPeering, rados.HealthWarn, "peering", "run `shoal wait`; if this lasts, read the primary's log"},
	{rados.PGDegraded, rados.HealthWarn, "short of copies", "start the OSDs that are down, or add OSDs"},
	{rados.PGRecovering, rados.HealthWarn, "recovering", "run `shoal wait`"},
}

// judge fills in the checks, the health and what is pending.
func (s *survey) judge() {
	st := &s.status
	s.checkMonitors()
	s.checkOSDs()
	s.checkPGs()
	var pending []string
	for _, c := range st.Checks {
		pending = append(pending, c.Cause)
	}
	st.Settled, st.Pending = len(pending) == 0, strings.Join(pending, "; ")
	s.checkCapacity() // Waiting does not help these.

	st.Health = rados.HealthOK
	slices.SortStableFunc(st.Checks, func(a, b rados.Check) int { return rank(b.Severity) - rank(a.Severity) })
	if len(st.Checks) > 0 {
		st.Health = st.Checks[0].Severity
	}
}

func rank(h rados.Health) int {
	return slices.Index([]rados.Health{rados.HealthOK, rados.HealthWarn, rados.HealthError}, h)
}

// warn adds a check if there are daemons to name.
func (s *survey) warn(name string, daemons []string, what, next string) {
	if len(daemons) == 0 {
		return
	}
	verb := " is "
	if len(daemons) > 1 {
		verb = " are "
	}
	s.status.Checks = append(s.status.Checks,
		rados.Check{Name: name, Severity: rados.HealthWarn, Cause: nameSome(daemons) + verb + what, Next: next})
}

func nameSome(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

func osdName(id rados.OSDID) string { return fmt.Sprintf("osd.%d", id) }

func (s *survey) osdsThat(match func(rados.OSDStatus) bool) (names []string) {
	for _, osd := range s.status.OSDs {
		if osd.In && match(osd) {
			names = append(names, osdName(osd.ID))
		}
	}
	return names
}

func (s *survey) checkMonitors() {
	var away []string
	for _, mon := range s.status.Monitors {
		if !mon.InQuorum {
			away = append(away, fmt.Sprintf("mon.%d", mon.ID))
		}
	}
	s.warn("mon_down", away, "out of the quorum", "start each one that is stopped, and read its log if it stays out")
}

func (s *survey) checkOSDs() {
	s.warn("osd_down", s.osdsThat(func(o rados.OSDStatus) bool { return !o.Up }),
		"down", "start each one, and read its log if it stays down")
	s.warn("osd_silent", s.osdsThat(func(o rados.OSDStatus) bool { return o.Up && !o.Reporting }),
		"not reporting", "wait a few seconds, then check that each one runs and can reach the monitors")
}

func (s *survey) checkPGs() {
	for _, c := range pgChecks {
		t := s.troubled[c.state]
		if t == nil {
			continue
		}
		cause := fmt.Sprintf("PG %s is %s", t.first, c.what)
		if n := s.status.PGs[c.state]; n > 1 {
			cause = fmt.Sprintf("%d PGs, such as %s, are %s", n, t.first, c.what)
		}
		var names []string
		for _, id := range slices.Sorted(maps.Keys(t.osds)) {
			names = append(names, osdName(id))
		}
		if len(names) > 0 {
			cause += " (waiting for " + nameSome(names) + ")"
		}
		s.status.Checks = append(s.status.Checks,
			rados.Check{Name: "pg_" + string(c.state), Severity: c.severity, Cause: cause, Next: c.next})
	}
}

func (s *survey) checkCapacity() {
	s.warn("osd_nearfull", s.osdsThat(func(o rados.OSDStatus) bool { return o.Size > 0 && o.Used >= o.Size/100*nearFullPercent }),
		fmt.Sprintf("over %d%% full", nearFullPercent), "remove data or add OSDs")
	if len(s.status.OSDs) == 0 {
		s.status.Checks = append(s.status.Checks,
			rados.Check{Name: "no_osds", Severity: rados.HealthWarn, Cause: "no OSD has joined the cluster", Next: "start an OSD"})
	}
}
