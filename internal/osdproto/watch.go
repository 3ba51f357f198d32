package osdproto

import (
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// Watches live in the memory of a PG's primary, and need no object. A watcher
// keeps one Poll out at all times. Each registration has a token, so a reply with
// another token than was sent tells the watcher that it may have missed notices.
const (
	// PollTime is about the longest that a Poll is held.
	PollTime = 4 * time.Second
	// WatchLife is how long a watch outlives the answer to its last Poll.
	WatchLife = 10 * time.Second

	MaxNotice     = 64 << 10 // Bytes in a notice.
	MaxResponse   = 4 << 10  // Bytes in a watcher's response.
	MaxWatchers   = 1024     // Of one name.
	MaxNotifyTime = 5 * time.Minute
)

// Talk is the part of an op that concerns watches.
type Talk struct {
	Watcher uint64 // Random, not zero. In all but Notify.
	Token   uint64 // Poll: of the last reply, or zero.
	Seen    uint64 // Poll: the highest Note.Seq received under that token.
	// Notice is random and not zero, in Notify and Respond. A notice may be
	// delivered again after a failure, under the same number.
	Notice  uint64
	Timeout time.Duration // Notify.
	Payload string        // Notify and Respond.
}

// Note is a notice in the reply to a Poll, or one watcher's response in the reply to a Notify.
type Note struct {
	ID      uint64 // Of the notice, or of the watcher.
	Seq     uint64 // Poll: ascending.
	Silent  bool   // Notify: the watcher did not respond in time, or its watch ended.
	Payload string
}

// Talks reports whether ops of this kind have a Talk.
func (k OpKind) Talks() bool { return Poll <= k && k <= Respond }

func (t *Talk) check(kind OpKind) error {
	switch {
	case t == nil || kind != Notify && t.Watcher == 0 || (kind == Notify || kind == Respond) && t.Notice == 0:
		return rados.Errorf(rados.Invalid, "the watcher or notice has no id")
	case t.Timeout < 0 || t.Timeout > MaxNotifyTime:
		return rados.Errorf(rados.Invalid, "the notice's timeout, %v, is not between 0 and 5 minutes", t.Timeout)
	case len(t.Payload) > MaxNotice:
		return tooLarge("the notice has", len(t.Payload), "64 KiB")
	case kind != Notify && len(t.Payload) > MaxResponse:
		return tooLarge("the response has", len(t.Payload), "4 KiB")
	}
	return nil
}

func (t *Talk) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, t.Watcher), t.Token), t.Seen), t.Notice)
	return codec.Bytes(codec.Uint(b, t.Timeout), t.Payload)
}

func readTalk(r *codec.Reader) *Talk {
	return &Talk{r.Uint(), r.Uint(), r.Uint(), r.Uint(), time.Duration(r.Int()), r.String(MaxNotice)}
}

func (n *Note) append(b []byte) []byte {
	return codec.Bytes(codec.Bool(codec.Uint(codec.Uint(b, n.ID), n.Seq), n.Silent), n.Payload)
}

func readNote(r *codec.Reader) Note { return Note{r.Uint(), r.Uint(), r.Bool(), r.String(MaxNotice)} }
