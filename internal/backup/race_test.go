package backup

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rbd"
)

// leftovers counts even what is being written.
func (w *world) leftovers() Leftovers {
	left, err := w.store.FindLeftovers(w.ctx, time.Now().Add(time.Hour))
	w.check(err)
	return left
}

// cutOff lets n writes and deletions through. The next takes effect but seems to fail, and
// then the store refuses everything. It reports whether it came to that.
func (w *world) cutOff(n int32, work func()) bool {
	var changes atomic.Int32
	w.intercept(func(out http.ResponseWriter, r *http.Request, gateway http.Handler) {
		at := changes.Load()
		if r.Method != http.MethodGet {
			at = changes.Add(1)
		}
		if at <= n {
			gateway.ServeHTTP(out, r)
			return
		}
		if at == n+1 {
			gateway.ServeHTTP(httptest.NewRecorder(), r)
		}
		deny(out, r)
	})
	defer w.hook.Store(nil)
	work()
	return changes.Load() > n
}

func TestABackupThatIsCutOffAtAnyWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("many cases, one after another")
	}
	w := newWorld(t)
	w.store.pieceSize = 1 << 20 // One piece, so that no write is still on its way afterwards.
	w.create("disk", 1)
	w.backUp("disk", nil)
	for n, cut := int32(0), true; cut; n++ {
		want := w.scribble("disk", uint64(n)+2)
		var err error
		cut = w.cutOff(n, func() { _, err = w.store.Backup(w.ctx, w.request("disk")) })
		if err == nil {
			w.restores(Filter{}, want)
		} else if !cut {
			t.Fatal(err)
		}
		if damaged := w.damaged(); len(damaged) > 0 {
			t.Fatalf("after %d writes: %v", n, damaged)
		}
		all := w.backups()
		next := w.backUp("disk", all[len(all)-1].Manifest)
		w.hasSnapshots("disk", next.Snapshot.Name)
		w.tidy()
		if !cut && n < 4 {
			t.Fatalf("a backup makes only %d writes", n)
		}
	}
}

func TestAnInterruptedBackupRemovesItsSnapshot(t *testing.T) {
	w := newWorld(t)
	w.create("disk", 1)
	ctx, cancel := context.WithCancel(w.ctx)
	w.before(http.MethodGet, drafts, cancel)
	if _, err := w.store.Backup(ctx, w.request("disk")); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	w.hasSnapshots("disk")
	if keys := w.keys(""); len(keys) > 0 {
		t.Errorf("%q is left", keys)
	}
	w.refused(second(w.store.List(ctx, Filter{})), "canceled") // And not an empty list.
}

func TestRemovalKeepsWhatOthersNeed(t *testing.T) {
	if testing.Short() {
		t.Skip("many cases, one after another")
	}
	w := newWorld(t)
	w.create("disk", 1)
	a := w.backUp("disk", nil)
	w.scribble("disk", 2)
	b := w.backUp("disk", a)
	must(t, w.remove(a))
	w.tidy()

	// The base goes while the next backup is under way.
	want := w.scribble("disk", 3)
	w.before(http.MethodPut, pieces, func() { w.check(w.remove(b)) })
	c := w.backUp("disk", b)
	w.restores(Filter{}, want)

	// It goes after it has been chosen, and before the draft says so.
	w.before(http.MethodPut, drafts, func() { w.check(w.remove(c)) })
	w.refused(second(w.store.Backup(w.ctx, w.request("disk"))), c.ID, "just been removed")
	if keys := w.keys(""); len(keys) > 0 {
		t.Fatalf("%q is left", keys)
	}

	// A removal that is cut off leaves its rest to a prune, but not before that is old.
	d := w.backUp("disk", nil)
	w.cutOff(1, func() { w.refused(w.remove(d), "AccessDenied") })
	if young, err := w.store.FindLeftovers(w.ctx, time.Now().Add(-time.Hour)); err != nil || !young.Empty() {
		t.Fatalf("the old leftovers are %+v, %v", young, err)
	}
	w.put(d.ref().folder()+"notes.txt", []byte("not ours"))
	if freed, err := w.store.Prune(w.ctx, w.leftovers()); err != nil || freed != d.Bytes() || len(w.keys("")) != 1 {
		t.Fatalf("freed %d of %d bytes, with %v, and left %q", freed, d.Bytes(), err, w.keys(""))
	}
}

func TestPruningARunningBackupFailsIt(t *testing.T) {
	w := newWorld(t)
	want := w.create("disk", 1)
	a := w.backUp("disk", nil)
	w.scribble("disk", 2)
	var found Leftovers
	w.before(http.MethodPut, manifests, func() { w.check(second(w.store.Prune(w.ctx, w.leftovers()))) })
	if _, err := w.store.Backup(w.ctx, w.request("disk")); !errors.Is(err, errAbandoned) {
		t.Fatal(err)
	}
	w.tidy()
	w.restores(Filter{}, want)

	// One that ends while the question is open is spared.
	w.before(http.MethodPut, manifests, func() { found = w.leftovers() })
	b := w.backUp("disk", a)
	if freed, err := w.store.Prune(w.ctx, found); err != nil || freed != 0 || found.Bytes != b.Added().Bytes {
		t.Fatalf("of %+v, %d bytes were freed, with %v", found, freed, err)
	}
	w.tidy()
}

func TestChangesDuringABackup(t *testing.T) {
	w := newWorld(t)
	w.create("disk", 1)
	must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "base"))
	w.backUp("disk@base", nil)
	want := w.scribble("disk", 2)
	must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "middle"))
	w.backUp("disk@middle", w.backups()[0].Manifest)
	must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "newer"))

	// The base's name passes to another snapshot.
	w.before(http.MethodPut, drafts, func() {
		w.check(errors.Join(rbd.RemoveSnapshot(w.ctx, w.pool, "disk", "middle"), rbd.CreateSnapshot(w.ctx, w.pool, "disk", "middle")))
	})
	if _, err := w.store.Backup(w.ctx, w.request("disk@newer")); err == nil {
		t.Fatal("the backup succeeded")
	}
	w.tidy()

	// The image's name passes to another image.
	w.create("other", 3)
	w.before(http.MethodPut, drafts, func() {
		w.check(errors.Join(rbd.Rename(w.ctx, w.pool, "disk", "moved"), rbd.Rename(w.ctx, w.pool, "other", "disk")))
	})
	w.backUp("disk", w.backups()[0].Manifest)
	w.restores(Filter{}, want)
}
