package monstate

import (
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// Observed is what only the leader knows, since it comes from reports. It tells
// how things stand and not what changed, so a repeat logs nothing, and a new
// leader goes on where the last one stopped.
type Observed struct {
	Leader     rados.MonID
	Term       uint64
	Checks     []Raised // One for each name.
	Recovering int      // PGs.
	Since      int64    `msgpack:",omitempty"` // When that recovery began. The state fills it in.
}

// Raised is a health check that fails.
type Raised struct {
	Name     string
	Severity rados.Health
	Cause    string `msgpack:",omitempty"`
}

func (o *Observed) check(name string) *Raised {
	if i := slices.IndexFunc(o.Checks, func(c Raised) bool { return c.Name == name }); i >= 0 {
		return &o.Checks[i]
	}
	return nil
}

// Observed returns the last that was applied, without causes.
func (s *State) Observed() Observed { return s.log.Seen }

func (s *State) observe(now Observed) {
	s.releaseHeld()
	was := s.log.Seen
	if now.Term != was.Term {
		name := fmt.Sprintf("mon.%d", now.Leader)
		s.recordDamped("the leader", s.event(rados.HealthOK, "mon_leader", name, fmt.Sprintf("%s leads the monitors, in term %d", name, now.Term)))
	}
	seen := Observed{Leader: now.Leader, Term: now.Term, Recovering: now.Recovering}
	for _, c := range now.Checks {
		if old := was.check(c.Name); old == nil || old.Severity != c.Severity {
			s.recordDamped("the check "+c.Name, s.event(c.Severity, "check_raised", c.Name, "check "+c.Name+" fails: "+c.Cause))
		}
		seen.Checks = append(seen.Checks, Raised{Name: c.Name, Severity: c.Severity})
	}
	switch {
	case now.Recovering > 0 && was.Recovering > 0:
		seen.Since = was.Since
	case now.Recovering > 0:
		seen.Since = s.now
		s.recordDamped("recovery", s.event(rados.HealthOK, "recovery_begun", "cluster", fmt.Sprintf("recovery began, in %d of the PGs", now.Recovering)))
	case was.Recovering > 0:
		took := time.Duration(max(0, s.now-was.Since)) * time.Millisecond
		s.recordDamped("recovery", s.event(rados.HealthOK, "recovery_done", "cluster", fmt.Sprintf("recovery ended after %v", took.Round(time.Second))))
	}
	for _, c := range was.Checks {
		if now.check(c.Name) == nil {
			s.recordDamped("the check "+c.Name, s.event(rados.HealthOK, "check_cleared", c.Name, "check "+c.Name+" has cleared"))
		}
	}
	if len(now.Checks) == 0 && len(was.Checks) > 0 {
		s.recordDamped("health", s.event(rados.HealthOK, "health_ok", "cluster", "health is ok"))
	} else if len(now.Checks) > 0 { // A held word that all is well is no longer true.
		for i := range s.log.Dampers {
			if d := &s.log.Dampers[i]; d.Topic == "health" {
				d.Held = nil
			}
		}
	}
	s.log.Seen = seen
}
