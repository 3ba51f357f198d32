package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// Network carries the messages between OSDs, in their encoded form.
type Network struct {
	// The chances that a message is lost, sent twice, or held up for long
	// enough to be overtaken by whole ballots.
	Loss, Repeat, Straggle float64
	// Filter, if set, sees each message as it is sent, and returns false to take
	// it out. A script may Deliver it later, any number of times.
	Filter func(*Packet) bool
	// PulledBytes counts what was sent in answer to pulls.
	PulledBytes int64

	c       *Cluster
	cut     map[route]bool
	arrival map[lane]time.Duration
}

type route struct{ from, to rados.OSDID }

type lane struct {
	route
	bulky bool
}

// Packet is a message on its way.
type Packet struct {
	From, To   rados.OSDID
	PG         rados.PGID
	Msg        pg.Message
	head, data []byte
}

// Cut drops what goes from one OSD to another, but not what comes back.
func (n *Network) Cut(from, to rados.OSDID) { n.cut[route{from, to}] = true }

// Isolate cuts an OSD off from all others, but not from clients or monitors.
func (n *Network) Isolate(id rados.OSDID) {
	for _, o := range n.c.OSDs {
		n.Cut(id, o.ID)
		n.Cut(o.ID, id)
	}
}

// Mend undoes all cuts.
func (n *Network) Mend() { clear(n.cut) }

func (n *Network) send(from rados.OSDID, id rados.PGID, s *pg.Send) {
	c := n.c
	p := &Packet{From: from, To: s.To, PG: id, Msg: s.Msg, head: pg.Encode(make([]byte, 0, 96), id, s.Msg), data: slices.Clone(s.Data.B)}
	if _, ok := s.Msg.(*pg.Pulled); ok {
		n.PulledBytes += int64(len(p.head) + len(p.data))
	}
	r := route{from, s.To}
	if n.cut[r] || n.Filter != nil && !n.Filter(p) || c.chance(n.Loss) {
		return
	}
	for again := true; again; again = c.chance(n.Repeat) {
		delay := c.upTo(2 * ms)
		if c.chance(n.Straggle) {
			delay = c.upTo(3 * time.Second)
		} else {
			l := lane{r, pg.Bulky(s.Msg)}
			delay = max(delay, n.arrival[l]-c.now)
			n.arrival[l] = c.now + delay
		}
		c.After(delay, func() { n.Deliver(p) })
	}
}

// Deliver hands a packet to its OSD, if that is running.
func (n *Network) Deliver(p *Packet) {
	o := n.c.OSDs[p.To]
	o.input(func() {
		id, m, err := pg.Decode(p.head, buf.Buf{B: p.data})
		if err != nil {
			panic(err)
		}
		if n.c.options.Trace != nil {
			n.c.tracef("%v osd.%d <- osd.%d %T %s", id, p.To, p.From, m, show(m))
		}
		o.step(id, func(g *pg.PG, s *pg.Step) { g.Receive(s, p.From, m) })
	})
}

func read(parts pg.Parts) (data buf.Buf, err error) {
	data.B = make([]byte, parts.Len())
	parts.Fill(data, func(e error) { err = e })
	return data, err
}

// show prints a message without its pointers, which differ from run to run.
func show(m pg.Message) string {
	switch m := m.(type) {
	case *pg.Replicate:
		plain := *m
		if plain.Entry = nil; m.Entry != nil {
			return fmt.Sprintf("%+v %v %s %v", plain, m.Entry.Pos, m.Entry.Key.Name, m.Entry.Effects)
		}
	case *pg.Fetched:
		return fmt.Sprintf("%v %v gone=%v %v %q", m.Ballot, m.ID, m.Gone, m.Ranges, m.Data.B)
	case *pg.Offer:
		plain := *m
		plain.History, plain.Results = nil, nil
		return fmt.Sprintf("%+v", plain)
	case *pg.Pulled:
		plain := *m
		plain.Entries = nil
		return fmt.Sprintf("%+v and %d entries", plain, len(m.Entries))
	}
	return fmt.Sprintf("%+v", m)
}
