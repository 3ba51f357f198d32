package osd_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/osdproto"
)

// Only a tick ends a poll that has no news.
func TestQuietPGsAreTickedWhileAnotherKeepsStirring(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	k := r.dial(0)
	var polls []*osdproto.Op
	for i := range 20 {
		op := r.op(osdproto.Poll, fmt.Sprint(i))
		op.Talk = &osdproto.Talk{Watcher: 1}
		op.Talk.Token = k.call(op).Token
		polls = append(polls, op)
	}
	for _, op := range polls {
		k.send(op)
	}
	other := r.dial(0)
	for left := len(polls); left > 0; {
		select {
		case <-k.replies:
			left--
		case <-time.After(300 * time.Millisecond):
			other.call(r.op(osdproto.Read, "other"))
		case <-r.ctx.Done():
			t.Fatalf("%d polls are still held", left)
		}
	}
}
