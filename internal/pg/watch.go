package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Bounds for one PG.
const (
	maxWatchers = 4096
	maxNotices  = 256
)

// watches are a primary's watchers and the notices on their way to them. They
// outlive a ballot if this OSD leads the next one too.
//
// A watcher whose token has not changed has been sent every notice that came after
// it registered. Answers wait for the lease, so a deposed primary vouches for nothing.
type watches struct {
	ballot   rados.Ballot // The last under which they were served.
	tokens   uint32
	seq      uint64
	watchers []*watcher
	byKey    map[object.Key][]*watcher
	notices  []*notice
}

type watcher struct {
	key       object.Key
	id, token uint64
	seen      uint64 // It is known to have the notices up to here.
	poll      *Op
	ends      Time
}

type notice struct {
	key       object.Key
	note      osdproto.Note
	op        *Op // Nil between ballots.
	ends      Time
	awaited   []*watcher
	responses []osdproto.Note
}

func (t *watches) watcher(op *Op) *watcher {
	for _, w := range t.byKey[op.Key] {
		if w.id == op.Talk.Watcher {
			return w
		}
	}
	return nil
}

func (t *watches) notice(op *Op) *notice {
	for _, n := range t.notices {
		if n.note.ID == op.Talk.Notice && n.key == op.Key {
			return n
		}
	}
	return nil
}

func (t *watches) newToken() uint64 {
	t.tokens++
	return uint64(t.ballot)<<32 | uint64(t.tokens)
}

// takeOps returns the ops that wait here, to be run again.
func (t *watches) takeOps() (ops []*Op) {
	for _, w := range t.watchers {
		ops, w.poll = append(ops, w.poll), nil
	}
	for _, n := range t.notices {
		ops, n.op = append(ops, n.op), nil
	}
	return slices.DeleteFunc(ops, func(op *Op) bool { return op == nil })
}

// talk runs an op that concerns watches.
func (p *PG) talk(s *Step, op *Op) {
	t := &p.watches
	if code := p.barred(op); code != rados.OK {
		p.answerCode(s, op, code)
		return
	}
	switch w := t.watcher(op); op.Kind {
	case osdproto.Poll:
		p.poll(s, op, w)
	case osdproto.Notify:
		p.notify(s, op)
	case osdproto.Unwatch:
		if w != nil {
			p.unwatch(s, w)
		}
		p.answerCode(s, op, rados.OK)
	default:
		if n := t.notice(op); n != nil && w != nil {
			n.settle(w, osdproto.Note{ID: w.id, Payload: op.Talk.Payload})
			p.finishNotices(s)
		}
		p.answerCode(s, op, rados.OK)
	}
}

// vouch answers an op with what is true now, not as of its arrival.
func (p *PG) vouch(s *Step, op *Op, r osdproto.Reply) {
	op.arrived = p.stamp(s)
	p.answerRead(s, Answer{Op: op, Reply: r})
}

func (p *PG) poll(s *Step, op *Op, w *watcher) {
	t := &p.watches
	if w == nil {
		if len(t.watchers) == maxWatchers || len(t.byKey[op.Key]) == osdproto.MaxWatchers {
			p.answer(s, Answer{Op: op, Reply: osdproto.Reply{Code: rados.TooLarge, Detail: "a name has at most 1,024 watchers, and a PG 4,096"}})
			return
		}
		if t.byKey == nil {
			t.byKey = map[object.Key][]*watcher{}
		}
		w = &watcher{key: op.Key, id: op.Talk.Watcher, token: t.newToken()}
		t.watchers, t.byKey[op.Key] = append(t.watchers, w), append(t.byKey[op.Key], w)
	}
	if w.poll != nil { // One of the two is left over from a broken connection.
		p.answerCode(s, w.poll, rados.Again)
	}
	if w.poll = op; op.Talk.Token == w.token {
		w.seen = max(w.seen, op.Talk.Seen)
	}
	p.deliver(s, w, false)
}

// deliver answers w's poll if there is news, or anyway if it is due.
func (p *PG) deliver(s *Step, w *watcher, due bool) {
	op := w.poll
	if op == nil {
		return
	}
	r, size := osdproto.Reply{Token: w.token}, 0
	if op.Talk.Token == w.token {
		for _, n := range p.watches.notices {
			if n.note.Seq > op.Talk.Seen && size < osdproto.MaxNotice && slices.Contains(n.awaited, w) {
				r.Notes, size = append(r.Notes, n.note), size+len(n.note.Payload)
			}
		}
		if len(r.Notes) == 0 && !due {
			return
		}
	}
	w.poll, w.ends = nil, s.Now+osdproto.WatchLife
	p.vouch(s, op, r)
}

func (p *PG) notify(s *Step, op *Op) {
	t := &p.watches
	if n := t.notice(op); n != nil {
		if n.op != nil {
			p.answerCode(s, n.op, rados.Again)
		}
		n.op = op
		p.finishNotices(s)
		return
	}
	if len(t.notices) == maxNotices {
		p.answerCode(s, op, rados.Again)
		return
	}
	t.seq++
	t.notices = append(t.notices, &notice{
		key: op.Key, note: osdproto.Note{ID: op.Talk.Notice, Seq: t.seq, Payload: op.Talk.Payload},
		op: op, ends: s.Now + op.Talk.Timeout, awaited: slices.Clone(t.byKey[op.Key]),
	})
	for _, w := range t.byKey[op.Key] {
		p.deliver(s, w, false)
	}
	p.finishNotices(s)
}

// settle stops waiting for w.
func (n *notice) settle(w *watcher, response osdproto.Note) {
	if i := slices.Index(n.awaited, w); i >= 0 {
		n.awaited, n.responses = slices.Delete(n.awaited, i, i+1), append(n.responses, response)
	}
}

func (p *PG) finishNotices(s *Step) {
	t := &p.watches
	var missed []*watcher
	t.notices = slices.DeleteFunc(t.notices, func(n *notice) bool {
		if len(n.awaited) > 0 && s.Now < n.ends {
			return false
		}
		for _, w := range n.awaited {
			if n.responses = append(n.responses, osdproto.Note{ID: w.id, Silent: true}); w.seen < n.note.Seq {
				missed = append(missed, w)
			}
		}
		if n.op != nil {
			p.vouch(s, n.op, osdproto.Reply{Notes: n.responses})
		}
		return true
	})
	for _, w := range missed {
		w.token = t.newToken()
		p.deliver(s, w, true)
	}
}

func (p *PG) unwatch(s *Step, w *watcher) {
	t := &p.watches
	is := func(o *watcher) bool { return o == w }
	t.watchers = slices.DeleteFunc(t.watchers, is)
	if t.byKey[w.key] = slices.DeleteFunc(t.byKey[w.key], is); len(t.byKey[w.key]) == 0 {
		delete(t.byKey, w.key)
	}
	if w.poll != nil {
		// Not Again: a client that has just left would register anew with the resend.
		p.answerCode(s, w.poll, rados.Cancelled)
	}
	for _, n := range t.notices {
		n.settle(w, osdproto.Note{ID: w.id, Silent: true})
	}
	p.finishNotices(s)
}

func (p *PG) tendWatches(s *Step) {
	var gone []*watcher
	for _, w := range p.watches.watchers {
		switch {
		case w.poll != nil:
			p.deliver(s, w, s.Now >= w.poll.arrived+osdproto.PollTime)
		case s.Now >= w.ends:
			gone = append(gone, w)
		}
	}
	for _, w := range gone {
		p.unwatch(s, w)
	}
	p.finishNotices(s)
}
