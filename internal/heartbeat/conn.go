package heartbeat

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Lane is the wire lane of heartbeats, which carries nothing else.
const Lane = 2

// The frames. Every head starts with the sender's map epoch.
const (
	pingFrame     = wire.FirstType     // Its data is padding, or empty.
	pongFrame     = wire.FirstType + 1 // It returns the ping's data.
	mapFrame      = wire.FirstType + 2 // Its data is the sender's map.
	callBackFrame = wire.FirstType + 3 // Its data is the sender's address, to be pinged on a new connection.
	calledFrame   = wire.FirstType + 4 // That worked.
)

const (
	// padded is past two jumbo frames, so a path that drops large packets drops this.
	padded  = 20 << 10
	maxHead = 10
	maxAddr = 255
	maxMap  = 32 << 20

	// mapPatience leaves it to the monitors to bring a new map, if they can.
	mapPatience = 500 * time.Millisecond
)

var padding = make([]byte, padded)

// end is either end of a connection.
type end struct {
	s *Service
	// answer gets each pongFrame and calledFrame. It is nil where the peer dialled.
	answer func(typ uint8)
	lag    lag

	askedBack bool
	callBack  sync.WaitGroup
}

// Accept returns the handler for a connection that an OSD has made on Lane.
func (s *Service) Accept() wire.Handler { return &end{s: s} }

func (s *Service) dial(ctx context.Context, id rados.OSDID, addr string, answer func(uint8)) (*wire.Conn, error) {
	if s.Route != nil {
		addr = s.Route(id, addr)
	}
	return wire.Dial(ctx, addr, wire.DialOptions{Keys: s.Keys, Want: auth.OSDIdentity(id), Lane: Lane}, &end{s: s, answer: answer})
}

func (s *Service) send(c *wire.Conn, typ uint8, data buf.Buf) {
	var epoch rados.Epoch
	if m := s.Maps.Map(); m != nil {
		epoch = m.Epoch
	}
	var head [maxHead]byte
	c.Send(wire.Frame{Type: typ, Head: codec.Uint(head[:0], epoch), Data: data})
	c.Flush()
}

func (e *end) Admit(c *wire.Conn, typ uint8, size int) error {
	limit := -1
	switch dialled := e.answer != nil; {
	case typ == mapFrame:
		limit = maxHead + maxMap
	case typ == pingFrame && !dialled, typ == pongFrame && dialled:
		limit = maxHead + padded
	case typ == callBackFrame && !dialled && !e.askedBack:
		limit = maxHead + maxAddr
	case typ == calledFrame && dialled:
		limit = maxHead
	}
	if size > limit {
		return fmt.Errorf("%w: type %d with %d bytes among heartbeats", wire.ErrBadFrame, typ, size)
	}
	return c.WaitQueued(c.Context(), maxMap+2*padded)
}

// Frame takes no lock that the data path holds, so a busy OSD still answers.
func (e *end) Frame(c *wire.Conn, f wire.Frame) error {
	defer f.Data.Release()
	r := codec.NewReader(f.Head)
	epoch := rados.Epoch(r.Uint())
	if r.End() != nil {
		return fmt.Errorf("%w: a malformed heartbeat", wire.ErrBadFrame)
	}
	switch f.Type {
	case pingFrame:
		e.s.send(c, pongFrame, f.Data)
	case pongFrame, calledFrame:
		e.answer(f.Type)
	case mapFrame:
		return e.takeMap(f.Data.B)
	case callBackFrame:
		e.askedBack = true
		addr := string(f.Data.B)
		e.callBack.Go(func() {
			if e.s.exchange(c.Context(), rados.OSDID(c.Peer().ID), addr, "") != Reached {
				c.Close()
			}
			e.s.send(c, calledFrame, buf.Buf{})
		})
	}
	if m := e.s.Maps.Map(); m != nil && e.lag.due(epoch, m.Epoch, time.Now()) {
		if data, err := codec.Marshal(m); err == nil && len(data) <= maxMap {
			e.s.send(c, mapFrame, buf.Buf{B: data})
		}
	}
	return nil
}

func (e *end) takeMap(data []byte) error {
	m := new(clustermap.Map)
	err := codec.Unmarshal(data, m)
	if err == nil {
		err = e.s.Maps.Offer(m)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
	}
	return nil
}

func (e *end) Idle(*wire.Conn)          {}
func (e *end) Closed(*wire.Conn, error) { e.callBack.Wait() }

// lag notices a peer that stays behind.
type lag struct {
	want  rados.Epoch // What it was seen to lack,
	since time.Time   // and when.
	sent  rados.Epoch
}

// due reports whether to send the map now.
func (l *lag) due(theirs, ours rados.Epoch, now time.Time) bool {
	if max(theirs, l.sent) >= l.want {
		l.want, l.since = ours, now
		return false
	}
	if now.Sub(l.since) < mapPatience {
		return false
	}
	l.sent = ours
	return true
}
