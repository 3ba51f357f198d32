package osd_test

import (
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestOpsForADownPGDoNotFillAClientsWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, librados.PoolMinSize(2), librados.PoolPGs(1))
	r.check(r.StopOSD(1))
	r.until("osd.1 is down", func(*rados.Status) bool { return !clustermap.Of(r.Client()).Up(1) })
	_, err := r.Client().CreatePool(r.ctx, "q", librados.PoolSize(1), librados.PoolPGs(8))
	r.check(err)
	m, sound := clustermap.Of(r.Client()), r.op(osdproto.Read, "o")
	q := m.PoolNamed("q")
	for sound.Pool = q.ID; m.Primary(q.PGOf(sound.Key.Hash)) != 0; {
		sound.Key = r.op(osdproto.Read, sound.Key.Name+"o").Key
	}
	shallow, deep := r.dial(0), r.dial(0)
	for shallow.call(sound).Code == rados.Again {
	}
	for range 100 { // Its claim is at its longest.
		shallow.call(sound)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer shallow.Close()
	wg.Go(func() {
		for {
			shallow.send(sound)
			select {
			case <-shallow.replies:
			case <-shallow.Done():
				return
			}
		}
	})

	for range 1024 {
		deep.send(r.op(osdproto.Read, "stuck"))
	}
	last := *sound
	last.Tag = 1
	if reply := deep.call(&last); reply.Tag != last.Tag {
		t.Errorf("an op for a sound PG waited until those before it were sent back with %v", reply.Code)
	}
}
