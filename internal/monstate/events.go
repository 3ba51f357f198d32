package monstate

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// maxEvents is how many of the latest are kept.
	maxEvents = 4096

	// A topic that can flap may have eventBurst events at once, and earns another
	// every eventEvery milliseconds.
	eventBurst = 12
	eventEvery = int64(time.Minute / time.Millisecond)

	// eventMargin is how far the numbers leap in a recovery, so that no reader is ahead of them.
	eventMargin = 1 << 20
)

// eventLog is the cluster's log. Most events are derived from the command that
// causes them, so they cost no commit of their own.
type eventLog struct {
	Events  []monproto.Event
	Dampers []damper // Of the topics that have not earned their whole burst back.
	Seen    Observed // The leaders' last word.
}

// damper keeps one topic from flooding the log. While the topic has no event to
// spend, only its latest is held, so that the log ends up telling how things stand.
type damper struct {
	Topic  string
	FullAt int64           // When it has its whole burst again.
	Held   *monproto.Event `msgpack:",omitempty"`
	Warned bool            `msgpack:",omitempty"` // The log says that it is being held back.
}

// ready is true too of a debt that only a wrong clock can have run up.
func (d *damper) ready(now int64) bool {
	debt := d.FullAt - now
	return debt <= (eventBurst-1)*eventEvery || debt > 2*eventBurst*eventEvery
}

func (d *damper) spend(now int64) {
	d.FullAt, d.Held = min(max(d.FullAt, now)+eventEvery, now+eventBurst*eventEvery), nil
}

// Events returns the events that follow a number, or the last few of them if
// last is not negative.
func (s *State) Events(after uint64, last int) []monproto.Event {
	all := s.log.Events
	from := sort.Search(len(all), func(i int) bool { return all[i].Seq > after })
	if last >= 0 {
		from = max(from, len(all)-last)
	}
	return slices.Clone(all[from:])
}

// LastEvent is the number of the newest event, or zero.
func (s *State) LastEvent() uint64 {
	if n := len(s.log.Events); n > 0 {
		return s.log.Events[n-1].Seq
	}
	return 0
}

// eventKind is what scripts go by. Each is a constant, which api/events.txt records.
type eventKind string

func (s *State) event(severity rados.Health, kind eventKind, subject, message string) monproto.Event {
	return monproto.Event{Time: s.now, Severity: severity, Kind: string(kind), Subject: Printable(subject), Message: shorten(message)}
}

func (s *State) record(e monproto.Event) {
	e.Seq = s.LastEvent() + 1
	s.log.Events = append(s.log.Events[max(0, len(s.log.Events)-maxEvents+1):], e)
}

// recordDamped is record for a topic that can flap. The topic reads as the subject of a sentence.
func (s *State) recordDamped(topic string, e monproto.Event) {
	s.releaseHeld()
	i := slices.IndexFunc(s.log.Dampers, func(d damper) bool { return d.Topic == topic })
	if i < 0 {
		i, s.log.Dampers = len(s.log.Dampers), append(s.log.Dampers, damper{Topic: topic})
	}
	d := &s.log.Dampers[i]
	if d.ready(s.now) {
		d.spend(s.now)
		s.record(e)
		return
	}
	if d.Held != nil {
		e.Skipped = d.Held.Skipped + 1
	}
	if d.Held = &e; !d.Warned {
		d.Warned = true
		s.record(s.event(rados.HealthWarn, "flapping", e.Subject, fmt.Sprintf("%s changes often: only its latest event of each minute is logged", topic)))
	}
}

// releaseHeld logs the events whose turn has come, and forgets the topics that have calmed down.
func (s *State) releaseHeld() {
	for i := range s.log.Dampers {
		if d := &s.log.Dampers[i]; d.Held != nil && d.ready(s.now) {
			s.record(*d.Held)
			d.spend(s.now)
		}
	}
	if s.log.Dampers = slices.DeleteFunc(s.log.Dampers, func(d damper) bool { return d.FullAt <= s.now }); len(s.log.Dampers) == 0 {
		s.log.Dampers = nil // As a restored state has it.
	}
}

// HoldsEvents reports whether any Observed would let an event out that is held back.
func (s *State) HoldsEvents(now int64) bool {
	return slices.ContainsFunc(s.log.Dampers, func(d damper) bool { return d.Held != nil && d.ready(now) })
}

// recordRecovery opens the log of recovered monitors. Their terms start again.
func (s *State) recordRecovery(mon rados.MonID) {
	s.log.Dampers, s.log.Seen.Term = nil, 0
	if n := len(s.log.Events); n > 0 {
		s.now = s.log.Events[n-1].Time // A recovery has no clock.
	}
	name := fmt.Sprintf("mon.%d", mon)
	s.record(s.event(rados.HealthWarn, "mon_recovered", name, "the monitors were recovered as "+name+"; events after the one before this are lost"))
	s.log.Events[len(s.log.Events)-1].Seq += eventMargin
}
