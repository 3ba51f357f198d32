//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestHeavyF4DFShowsWhatCanBeWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "2", "--osd-size", "256M")
	l.addOSDOfSize("400MiB")
	l.run("config", "set", "slow_ping", "never")
	l.run("pool", "create", "p", "--size", "1", "--pgs", "4")
	client, pool := l.connect("p")
	for i := range 20 {
		other, err := client.CreatePool(l.ctx, fmt.Sprint("other", i), librados.PoolSize(1+i%2), librados.PoolPGs(8))
		must(t, err)
		l.store(other, "o", 32, (1+i*i/8)*4<<10)
	}
	l.run("df") // It waits for the data to be counted.
	l.run("wait")
	l.run("config", "set", "balancer", "off") // It would find more room as the pool fills.
	l.run("wait")

	usage := decode[rados.Usage](t, l.run("df", "--json"))
	p := usage.Pools[0]
	if !p.Counted || len(usage.Pools) != 21 || usage.Pools[1].Bytes != 32*4<<10 || usage.OSDs[2].Size < usage.OSDs[0].Size*3/2 {
		t.Fatalf("the usage is %+v", usage)
	}
	contains(t, l.run("df"), "USABLE", fmt.Sprint("osd.", int(p.LimitedBy)))
	contains(t, l.run("osd", "df"), "PRIMARIES", "osd.2", "The mean fill is")

	var (
		written, next atomic.Int64
		full          atomic.Bool
		group         errgroup.Group
	)
	data := content("data", 256<<10)
	for range 8 {
		group.Go(func() error {
			for !full.Load() {
				if err := pool.Put(l.ctx, fmt.Sprint(next.Add(1)), data); errors.Is(err, librados.ErrNoSpace) {
					full.Store(true)
				} else if err != nil {
					return err
				} else {
					written.Add(int64(len(data)))
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	t.Logf("%d bytes were usable, and %d were written; the OSDs had room for %d", p.Usable, written.Load(), usage.Room)
	if got := written.Load(); got < p.Usable*9/10 || got > p.Usable*11/10 {
		t.Error("want them within a tenth of each other")
	}
	osds := decode[[]rados.OSDUsage](t, l.run("osd", "df", "--json"))
	if !slices.ContainsFunc(osds, func(o rados.OSDUsage) bool { return o.Room < 4<<20 }) {
		t.Errorf("no OSD is full: %+v", osds)
	}
	l.refuses(1, "would overfill", "pool", "set", "p", "size", "3", "--dry-run")
	l.refuses(1, "would overfill", "pool", "set", "p", "size", "3")
	if size := l.poolStatus("p").Size; size != 1 {
		t.Errorf("the refused change left the size at %d", size)
	}
}
