package heartbeat

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// Reach is how far a Check came.
type Reach uint8

// The outcomes, from worst to best.
const (
	Unreached Reach = iota
	SmallOnly       // Small pings pass, and padded ones do not.
	OneWay          // The peer cannot do the same on a connection of its own.
	Reached
)

// Check exchanges padded pings with peer, and has it do so in return with this
// OSD, which listens at own.
func (s *Service) Check(ctx context.Context, peer clustermap.OSD, own string) Reach {
	return s.exchange(ctx, peer.ID, peer.Addr, own)
}

// exchange asks for no call back if own is empty.
func (s *Service) exchange(ctx context.Context, id rados.OSDID, addr, own string) Reach {
	answers := make(chan uint8, 1)
	dialing, cancel := context.WithTimeout(ctx, silentAfter)
	defer cancel()
	c, err := s.dial(dialing, id, addr, func(typ uint8) {
		select {
		case answers <- typ:
		default:
		}
	})
	if err != nil {
		return Unreached
	}
	defer func() { c.Close(); <-c.Done() }()
	ask := func(typ uint8, data []byte, want uint8, patience time.Duration) bool {
		s.send(c, typ, buf.Buf{B: data})
		select {
		case got := <-answers:
			return got == want
		case <-time.After(patience):
		case <-c.Done():
		case <-ctx.Done():
		}
		return false
	}
	switch {
	case !ask(pingFrame, nil, pongFrame, silentAfter):
		return Unreached
	case !ask(pingFrame, padding, pongFrame, silentAfter):
		return SmallOnly
	case own != "" && !ask(callBackFrame, []byte(own), calledFrame, 2*silentAfter):
		return OneWay
	}
	return Reached
}
