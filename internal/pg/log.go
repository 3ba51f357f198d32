package pg

import (
	"cmp"

	"github.com/shoal-storage/shoal/internal/object"
)

// log is a copy's disk, with its ends at hand and a record of which of them a
// crash would keep.
type log struct {
	disk     object.Disk
	standing object.Standing
	tail     object.Seq
	ends

	// No pending entry after this makes a clone or follows one.
	lastLineage object.Seq

	safe   ends
	marks  []mark
	waits  []wait
	logged object.Ticket // The latest Append.
	copied object.Ticket // The latest Copy or Rewrite, before which nothing may be read.
}

type ends struct{ applied, last object.Seq }

type mark struct {
	ticket object.Ticket
	ends
}

type wait struct {
	ticket object.Ticket
	then   func(*Step)
}

func openLog(disk object.Disk) log {
	l := log{disk: disk}
	l.reload()
	l.safe = l.ends
	return l
}

func (l *log) reload() {
	st := l.disk.State()
	l.standing, l.tail, l.ends = st.Standing, st.Tail.Seq, ends{st.Applied.Seq, st.Last.Seq}
	l.lastLineage = l.last
}

// after calls then from a later step, once t is durable. Tickets are awaited in
// the order in which they were given out.
func (l *log) after(t object.Ticket, then func(*Step)) {
	l.waits = append(l.waits, wait{t, then})
}

// Awaited returns the ticket on which the PG needs Wake, if there is one. It
// may be durable already.
func (l *log) Awaited() (t object.Ticket, ok bool) {
	if len(l.marks) > 0 && l.marks[0].ticket <= l.logged {
		t, ok = l.marks[0].ticket, true
	}
	if len(l.waits) > 0 && (!ok || l.waits[0].ticket < t) {
		t, ok = l.waits[0].ticket, true
	}
	return t, ok
}

func (l *log) settle(s *Step) {
	n := 0
	for ; n < len(l.marks) && l.marks[n].ticket <= s.Durable; n++ {
		l.safe = l.marks[n].ends
	}
	l.marks = l.marks[:copy(l.marks, l.marks[n:])]
	for len(l.waits) > 0 && l.waits[0].ticket <= s.Durable {
		then := l.waits[0].then
		l.waits = l.waits[1:]
		then(s)
	}
}

func (l *log) append(e *object.Entry, reserve bool) error {
	t, err := l.disk.Append(e, reserve)
	if err != nil {
		return err
	}
	if l.last, l.logged = e.Seq, t; e.Pin != 0 || e.Follows != 0 {
		l.lastLineage = e.Seq
	}
	l.marks = append(l.marks, mark{t, l.ends})
	return nil
}

func (l *log) applyEntries(through object.Seq) {
	if through > l.applied {
		l.applied = through
		l.marks = append(l.marks, mark{l.disk.Apply(through), l.ends})
	}
}

func (l *log) trim(through object.Seq) {
	if through = min(through, l.applied); through > l.tail {
		l.tail = through
		l.disk.Trim(through)
	}
}

func (l *log) setStanding(st object.Standing) object.Ticket {
	st.Holed, st.Seat = max(st.Holed, l.standing.Holed), l.standing.Seat
	l.standing = st
	return l.disk.SetStanding(st)
}

// rewrite may shorten the log, so safe means nothing until its ticket is durable.
func (l *log) rewrite(w *object.Rewrite) (object.Ticket, error) {
	w.Standing.Holed, w.Standing.Seat = l.standing.Holed, cmp.Or(w.Standing.Seat, l.standing.Seat)
	t, err := l.disk.Rewrite(w)
	if err != nil {
		return 0, err
	}
	l.reload()
	l.copied = t
	l.marks = append(l.marks, mark{t, l.ends})
	return t, nil
}

// holds reports whether the log has the entry at pos, or ends its tail there.
func (l *log) holds(pos object.Pos) bool {
	switch seq := pos.Seq; {
	case seq < l.tail || seq > l.last:
		return false
	case seq == l.tail:
		return l.disk.State().Tail == pos
	case seq <= l.applied:
		return l.disk.History(seq-1, seq)[0].Pos == pos
	}
	return l.disk.Pending(pos.Seq).Pos == pos
}
