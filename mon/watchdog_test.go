package mon

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4/table"

	"github.com/shoal-storage/shoal/rados"
)

// blockTables takes the names of the tables to come, so that none can be written.
func blockTables(t *testing.T, dir string) (unblock func()) {
	var blocked []string
	for id := range uint64(300) {
		if name := table.NewFilename(id, dir); os.Mkdir(name, 0o700) == nil {
			blocked = append(blocked, name)
		}
	}
	return func() {
		for _, name := range blocked {
			check(t, os.Remove(name))
		}
	}
}

func fillMemtable(d *disk) (err error) {
	for i := 0; i <= memtableBytes/maxValue && err == nil; i++ {
		err = d.write(keyValue{[]byte("filler"), make([]byte, maxValue)})
	}
	return err
}

func TestAMonitorWhoseFlushFailsStopsAndLosesNothing(t *testing.T) {
	c := newCluster(t, 3)
	admin, id := c.client(adminKey), c.leader()
	c.fenceAll(admin, 1, 5)
	d := c.mons[id]
	unblock := blockTables(t, d.node.store.disk.dir)
	check(t, d.node.enqueue(c.ctx, func() { _ = fillMemtable(d.node.store.disk) })) // The monitor must notice by itself.
	select {
	case <-d.Done():
	case <-c.ctx.Done():
		t.Fatal("the monitor goes on")
	}
	c.mons[id] = nil
	for _, text := range []string{"a table could not be written", ".sst", "check the disk"} {
		wantError(t, d.Err(), nil, text)
	}
	wantError(t, d.node.store.disk.write(keyValue{key: []byte("late")}), nil, "a table could not be written")
	c.fenceAll(admin, 6, 6)

	unblock()
	c.start(id)
	c.eventually("it has every change", func() bool { return len(c.mons[id].node.view.Load().m.Fences) == 6 })
}

func TestAFailedFlushDoesNotHoldUpClosing(t *testing.T) {
	dir, s := votedStore(t)
	unblock := blockTables(t, s.disk.dir)
	wantError(t, s.disk.close(), nil, "a table could not be written")
	unblock()
	again := ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	if again.head != s.head {
		t.Errorf("it opens as %+v, want %+v", again.head, s.head)
	}
	check(t, again.disk.close())
}

func TestAFailedMergeLosesNothing(t *testing.T) {
	dir, s := votedStore(t)
	for s.disk.db.Levels()[0].NumTables < freshTables { // Each run leaves one.
		check(t, errors.Join(s.commit(nil), s.disk.close()))
		s = ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	}
	check(t, errors.Join(s.commit(nil), s.disk.close()))
	unblock := blockTables(t, s.disk.dir)
	_, err := openStore(dir, rados.UUID{}, 0, quiet)
	wantError(t, err, nil, "its tables could not be merged")
	unblock()

	rotten := t.TempDir()
	check(t, os.CopyFS(rotten, os.DirFS(dir)))
	rot(t, rotten, mergingFile, "Commit")
	wantRefused(t, rotten, "it is damaged (MERGING fails its checksum)")

	for range 2 { // What is written afterwards is not undone.
		want := s.head
		if s = ok(openStore(dir, rados.UUID{}, 0, quiet))(t); s.head != want {
			t.Errorf("it opens as %+v, want %+v", s.head, want)
		}
		check(t, errors.Join(s.commit(nil), s.disk.close()))
	}
}

func TestAMergeThatLostNothingIsNotWrittenBack(t *testing.T) {
	dir, s := votedStore(t)
	all, version := ok(s.disk.dump())(t), s.disk.db.MaxVersion()
	check(t, errors.Join(s.disk.close(), os.WriteFile(filepath.Join(s.disk.dir, mergingFile), all, 0o600)))
	again := ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	if got := again.disk.db.MaxVersion(); got != version || again.head != s.head {
		t.Errorf("it opens as %+v after %d more transactions", again.head, got-version)
	}
	check(t, again.disk.close())
}

func TestAMergeWaitsForRoom(t *testing.T) {
	_, s := votedStore(t)
	d := s.disk
	fresh := func() int { return d.db.Levels()[0].NumTables }
	d.measure = func(string) (uint64, error) { return memtableBytes, nil }
	for i := 0; fresh() <= freshTables; i++ {
		if check(t, fillMemtable(d)); i == urgentTables {
			t.Fatal("the tables are merged without room")
		}
	}
	waiting := fresh()
	if check(t, d.merge()); fresh() < waiting {
		t.Error("the tables are merged without room")
	}
	d.measure = freeBytes
	if check(t, d.merge()); fresh() >= waiting {
		t.Error("the tables are not merged once there is room")
	}
	check(t, d.close())
}

func TestOnlyWorkThatIsStuckTripsTheWatchdog(t *testing.T) {
	w, ticks := newWatchdog(), make(chan time.Time)
	w.ticks = func() <-chan time.Time { return ticks }
	pass := func(n int, each time.Duration) {
		for i := range n {
			ticks <- time.Now().Add(time.Duration(i+1) * each)
		}
	}
	for range 3 { // A slow disk.
		check(t, w.run(func() error { pass(stuckTicks-1, time.Second); return nil }))
	}
	check(t, w.run(func() error { pass(2, 24*time.Hour); return nil })) // A ticker drops what a frozen process misses.

	answer, closed := make(chan struct{}), make(chan struct{})
	wantError(t, w.run(func() error { pass(stuckTicks, time.Second); <-answer; return nil }), nil, "has not answered for 5 minutes")
	wantError(t, w.run(func() error { return nil }), nil, "has not answered")
	go pass(partingTicks, time.Second)
	check(t, w.finish(func() error { close(closed); return nil }))
	select {
	case <-closed:
		t.Fatal("the store was closed under a write")
	default:
	}
	close(answer)
	<-closed
}
