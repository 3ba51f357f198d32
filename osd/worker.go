package osd

import (
	"log/slog"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// worker runs PG steps on the goroutine that has their input: a connection's
// reader, the store's committer or a timer. Nothing is handed to another
// goroutine, and sockets and the disk are flushed once for a run of steps.
type worker struct {
	o     *daemon
	step  pg.Step
	head  []byte
	dirty []*wire.Conn
	reads []read    // Wait for the PG's lock to be dropped.
	loads []pg.Load // The same.
	wrote bool
	ticks bool // It is the ticker's.

	// The connection that the worker reads, if small answers to its peer may go back on it.
	back   *wire.Conn
	backTo rados.OSDID
}

// enter locks a PG for steps, unless it is gone. Each step sees a map at least
// as new as any that this OSD has shown to anyone.
func (w *worker) enter(g *group) bool {
	g.mu.Lock()
	if g.gone {
		g.mu.Unlock()
		return false
	}
	if g.quiet.Load() {
		if g.quiet.Store(false); !w.ticks {
			signal(w.o.groups.stirred)
		}
	}
	s := &w.step
	s.Now, s.Durable, s.Pressed = now(), object.Ticket(w.o.wakeups.durable.Load()), w.o.ops.exhausted()
	if m := w.o.view.Load().m; m != g.pg.Map() {
		g.pg.SetMap(s, m)
	}
	return true
}

// leave carries out the steps' effects and unlocks the PG. Frames are queued
// under the lock, which keeps entries in order.
func (w *worker) leave(g *group) {
	s := &w.step
	for {
		t, waits := g.pg.Awaited()
		if !waits {
			break
		}
		w.wrote = true
		if !g.waiting {
			g.waiting = true
			w.o.wakeups.add(g)
		}
		// The committer publishes a ticket before it takes the list, so either it
		// finds the PG there or the ticket is seen here.
		if s.Durable = object.Ticket(w.o.wakeups.durable.Load()); s.Durable < t {
			break
		}
		g.pg.Wake(s)
	}
	// After a failed lookup the step may have acted on a wrong answer. The OSD is stopping.
	if !s.Idle() && g.pg.Disk().Err() == nil {
		w.carryOut(g)
	}
	s.Reset()
	g.mu.Unlock()
	for i := range w.reads {
		w.fetch(&w.reads[i])
	}
	clear(w.reads)
	w.reads = w.reads[:0]
	for n := len(w.loads); n > 0; n = len(w.loads) { // Each may take further steps, on this PG.
		l := w.loads[n-1]
		w.loads[n-1], w.loads = pg.Load{}, w.loads[:n-1]
		w.loadSmall(g, l)
	}
}

func (w *worker) carryOut(g *group) {
	s, o := &w.step, w.o
	for i := range s.Sends {
		send := &s.Sends[i]
		if i == 0 || send.Msg != s.Sends[i-1].Msg {
			w.head = pg.Encode(w.head[:0], g.pg.ID(), send.Msg)
		}
		w.sendToPeer(send)
	}
	for i := range s.Answers {
		a := &s.Answers[i]
		r := requestOf(a.Op)
		r.accountAnswer(a, s.Now)
		if len(a.Parts) == 0 {
			w.reply(r.client.conn, &a.Reply)
			continue
		}
		// The op's share of memory stays taken until its data is on its way.
		w.reads = append(w.reads, read{request: r, group: g, reply: a.Reply, parts: a.Parts, cost: r.cost})
		r.cost = 0
	}
	for _, op := range s.Released {
		op.Data.Release()
		o.ops.give(requestOf(op).cost)
	}
	o.begins.add(s.Begins)
	o.proposals.add(s.Proposals)
	o.strays.add(s.Strays)
	o.seals.add(s.Seals)
	for _, l := range s.Loads {
		if l.Awaited && l.Parts.Len() <= smallRead {
			w.loads = append(w.loads, l)
		} else {
			o.load(g, l)
		}
	}
	for _, b := range s.Spent {
		b.Release()
	}
	for _, e := range s.Events {
		o.note(g.pg.ID(), e)
	}
}

func (w *worker) reply(c *wire.Conn, r *osdproto.Reply) {
	w.head = r.Append(w.head[:0])
	c.Send(wire.Frame{Type: osdproto.ReplyFrame, Head: w.head})
	w.touch(c)
}

func (w *worker) touch(c *wire.Conn) {
	if !slices.Contains(w.dirty, c) {
		w.dirty = append(w.dirty, c)
	}
}

// maxScratch is the largest encoding buffer that a worker keeps.
const maxScratch = 64 << 10

// flush ends a run of steps. The other copies get their entries first, so that
// their disks work beside this one.
func (w *worker) flush() {
	for _, c := range w.dirty {
		c.Flush()
	}
	clear(w.dirty)
	w.dirty = w.dirty[:0]
	if w.wrote {
		w.wrote = false
		w.o.store.Kick()
	}
	if cap(w.head) > maxScratch {
		w.head = nil
	}
}

func (o *daemon) note(id rados.PGID, e pg.Event) {
	level := slog.LevelInfo
	switch e.Kind {
	case pg.Peering, pg.Active, pg.Stopped, pg.Sealed, pg.Scrubbed, pg.Trimmed:
		level = slog.LevelDebug
	case pg.LeftOut, pg.ShortOfSpace, pg.Voided:
		level = slog.LevelWarn
	case pg.Repaired:
		level = slog.LevelWarn
		o.repaired.Add(1)
	case pg.Unrepairable, pg.BadEntry:
		level = slog.LevelError
	}
	attrs := []slog.Attr{slog.String("pg", id.String()), slog.Uint64("ballot", uint64(e.Ballot))}
	if e.OSD != rados.NoOSD {
		attrs = append(attrs, slog.Int("peer", int(e.OSD)))
	}
	if e.Key.Name != "" {
		attrs = append(attrs, slog.String("namespace", e.Key.Namespace), slog.String("object", e.Key.Name))
	}
	o.log.LogAttrs(o.ctx, level, string(e.Kind), attrs...)
	signal(o.changed)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
