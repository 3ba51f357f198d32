package mon

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
)

func TestOnlyAThirdClockOutvotesTheFirst(t *testing.T) {
	first, later := time.Unix(60, 0), time.Now()
	c := newClocks(auth.MonIdentity(0), func() time.Time { return first })
	c.pair.Store(true)
	c.note(auth.MonIdentity(1), later.UnixMilli())
	if got := c.now(); got != first.UnixMilli() {
		t.Errorf("with two monitors it is %v; want the leader's time", time.UnixMilli(got))
	}
	c.pair.Store(false)
	c.note(auth.MonIdentity(2), later.UnixMilli())
	if got := c.now(); got < later.UnixMilli() {
		t.Errorf("with three it is %v; want the time of the other two", time.UnixMilli(got))
	}
}
