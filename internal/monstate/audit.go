package monstate

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
)

// maxAudit is how many of the latest entries are kept.
const maxAudit = 4096

// Audit returns the audit log, oldest first.
func (s *State) Audit() []monproto.AuditEntry { return slices.Clone(s.audit) }

// runAudited runs the method that c names. If somebody asked for it, the audit log
// gets an entry, even if the method refuses.
func (s *State) runAudited(c Command) Result {
	if c.By == "" || c.routine() {
		return s.run(c)
	}
	e := monproto.AuditEntry{Seq: 1, Time: c.Now, By: c.By, Change: shorten(describe(s.m, c)), Count: 1}
	r := s.run(c)
	e.Failed, e.Result = r.Err != nil, shorten(outcome(c, &r))
	if n := len(s.audit); n > 0 {
		last := s.audit[n-1]
		// Neither retries nor a program in a loop push the history out.
		if e.Seq = last.Seq + 1; last.By == e.By && last.Change == e.Change && last.Result == e.Result {
			e.Seq, e.Count, s.audit = last.Seq, last.Count+1, s.audit[:n-1]
		}
	}
	s.audit = append(s.audit[max(0, len(s.audit)-maxAudit+1):], e)
	r.Audit = &e
	return r
}

// routine is true of what clients do in the course of reading and writing.
func (c Command) routine() bool {
	return c.Fence != nil || c.CreateSnapshot != nil && c.CreateSnapshot.Set != 0 || c.RemoveSnapshots != nil && c.RemoveSnapshots.Set != 0
}

func outcome(c Command, r *Result) string {
	switch {
	case r.Err != nil:
		return r.Err.Error()
	case c.AddOSD != nil:
		return fmt.Sprintf("ok: osd.%d", r.OSD)
	case c.AddMon != nil:
		return fmt.Sprintf("ok: mon.%d", r.Mon)
	case c.Join != nil:
		return "ok: " + string(r.Key.Role)
	}
	return "ok"
}
