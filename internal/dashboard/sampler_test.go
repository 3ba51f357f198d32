package dashboard

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func hang[T any](ctx context.Context) (*T, error) {
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

func TestSamplerIsSharedAndRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		s := newSampler(nil)
		defer s.close()
		s.load.ask, s.slow.ask, s.images.ask, s.events.ask = hang, hang, hang, hang
		s.cluster.ask = func(context.Context) (*cluster, error) {
			asked.Add(1)
			return new(cluster), nil
		}
		rests := func(when string) {
			asked.Store(0)
			if time.Sleep(time.Hour); asked.Load() != 0 || s.cluster.read(0).Data != nil {
				t.Errorf("%s, it asked %d times, and offers %+v", when, asked.Load(), s.cluster.read(0))
			}
		}
		rests("before any page was open")
		for range 2 {
			for range 60 * 50 { // Fifty tabs for a minute.
				s.want()
				time.Sleep(time.Second / 50)
			}
			if n := asked.Load(); n < 60 || n > 61 {
				t.Errorf("it asked %d times in a minute", n)
			}
			if got := s.load.read(0); got.Error != "no answer for 4s" {
				t.Errorf("a feed that hangs reads %+v", got)
			}
			time.Sleep(linger)
			rests("after the last page was closed")
		}
	})
}
