package librados

import (
	"context"
	"iter"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// An EventsOption changes what Events yields.
type EventsOption func(*eventsSettings)

type eventsSettings struct {
	req    monproto.Events
	follow bool
}

// EventsAfter leaves out the events up to seq.
func EventsAfter(seq uint64) EventsOption { return func(s *eventsSettings) { s.req.After = seq } }

// EventsLast starts with at most n of the events that have happened already.
func EventsLast(n int) EventsOption { return func(s *eventsSettings) { s.req.Last = max(n, 0) } }

// EventsFollow goes on with each new event, across changes of the leading
// monitor and losses of the quorum, until the context ends.
func EventsFollow() EventsOption { return func(s *eventsSettings) { s.follow = true } }

// Events yields the cluster's log, oldest first. The monitors keep the latest
// 4,096 events, so a gap in Seq shows what a reader has missed. It needs an
// admin's key. An error is the last thing yielded.
func (c *Client) Events(ctx context.Context, opts ...EventsOption) iter.Seq2[rados.Event, error] {
	s := eventsSettings{req: monproto.Events{Last: -1}}
	for _, opt := range opts {
		opt(&s)
	}
	return func(yield func(rados.Event, error) bool) {
		for req := s.req; ; {
			rep, err := c.mons.Events(ctx, req)
			if err != nil {
				yield(rados.Event{}, adminError(err, "read the cluster's log"))
				return
			}
			for _, e := range rep.Events {
				event := rados.Event{
					Seq: e.Seq, Time: time.UnixMilli(e.Time), Severity: e.Severity,
					Kind: e.Kind, Subject: e.Subject, Message: e.Message, Skipped: e.Skipped,
				}
				if !yield(event, nil) {
					return
				}
			}
			if !s.follow {
				return
			}
			req = monproto.Events{After: max(req.After, rep.Newest), Last: -1, Wait: true}
		}
	}
}
