package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Watcher polls a name as the library does, until the cluster is healed.
type Watcher struct {
	// Silent keeps it from responding, and Idle from polling again.
	Silent, Idle bool
	// Spells has one for each token that it was given.
	Spells []Spell

	client *Client
	name   string
	id     uint64
}

// Spell is a time in which a watcher was told of no loss.
type Spell struct {
	Notices []uint64

	token, seen uint64
	from, to    int64
}

// Watch starts a watcher.
func (cl *Client) Watch(name string) *Watcher {
	c := cl.c
	w := &Watcher{client: cl, name: name, id: uint64(len(c.watchers) + 1)}
	c.watchers = append(c.watchers, w)
	w.Poll()
	return w
}

// Poll asks for notices.
func (w *Watcher) Poll() {
	talk := &osdproto.Talk{Watcher: w.id}
	if n := len(w.Spells); n > 0 {
		talk.Token, talk.Seen = w.Spells[n-1].token, w.Spells[n-1].seen
	}
	call := w.client.Start(w.name, osdproto.Op{Kind: osdproto.Poll, Talk: talk})
	call.then = func() {
		switch r := &call.Reply; {
		case r.Code != rados.OK:
		case r.Token != talk.Token:
			w.Spells = append(w.Spells, Spell{token: r.Token, from: call.to})
		default:
			w.hear(&w.Spells[len(w.Spells)-1], call)
		}
		if !w.Idle {
			w.Poll()
		}
	}
}

func (w *Watcher) hear(spell *Spell, call *Call) {
	spell.to = call.from
	for _, note := range call.Reply.Notes {
		if spell.Notices, spell.seen = append(spell.Notices, note.ID), note.Seq; !w.Silent {
			w.client.Start(w.name, osdproto.Op{Kind: osdproto.Respond, Talk: &osdproto.Talk{Watcher: w.id, Notice: note.ID, Payload: "re " + note.Payload}})
		}
	}
}

// Notify sends a notice, whose payload is its number.
func (cl *Client) Notify(name string, timeout time.Duration) *Call {
	id := uint64(len(cl.c.talks) + 1)
	return cl.Start(name, osdproto.Op{Kind: osdproto.Notify, Talk: &osdproto.Talk{Notice: id, Timeout: timeout, Payload: fmt.Sprint(id)}})
}

// checkNotices holds each finished notice against the watchers that were told of
// no loss from before its start until after its end.
func (c *Cluster) checkNotices() error {
	for _, call := range c.talks {
		if call.request.Kind != osdproto.Notify || !call.Done || call.Reply.Code != rados.OK {
			continue
		}
		talk := call.request.Talk
		for _, note := range call.Reply.Notes {
			if !note.Silent && note.Payload != "re "+talk.Payload {
				return fmt.Errorf("notice %d got the response %q", talk.Notice, note.Payload)
			}
		}
		for _, w := range c.watchers {
			for _, spell := range w.Spells {
				if w.name != call.request.Key.Name || spell.from > call.from || spell.to < call.to {
					continue
				}
				listed := slices.ContainsFunc(call.Reply.Notes, func(n osdproto.Note) bool { return n.ID == w.id })
				if !listed || !slices.Contains(spell.Notices, talk.Notice) {
					return fmt.Errorf("watcher %d missed notice %d, and was not told", w.id, talk.Notice)
				}
			}
		}
	}
	return nil
}
