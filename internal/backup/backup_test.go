package backup

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

func TestNamesDoNotMakeABase(t *testing.T) {
	if testing.Short() {
		t.Skip("many cases, one after another")
	}
	w := newWorld(t)
	snapshot := func() { must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "s")) }
	first := w.create("disk", 1)
	snapshot()
	a := w.backUp("disk@s", nil)
	if again, err := w.store.Backup(w.ctx, w.request("disk@s")); err != nil || !again.Existed || again.ID != a.ID {
		t.Fatalf("repeating it gives %+v, %v", again, err)
	}

	must(t, rbd.RemoveSnapshot(w.ctx, w.pool, "disk", "s"))
	remade := w.scribble("disk", 2)
	snapshot()
	b := w.backUp("disk@s", nil)
	w.refused(w.restore(Filter{Snapshot: "s"}), "2 snapshots", a.ID, b.ID)
	w.restores(Filter{}, remade)

	must(t, rbd.Rename(w.ctx, w.pool, "disk", "moved"))
	moved := w.scribble("moved", 3)
	w.backUp("moved", b)
	w.restores(Filter{Image: "p/disk"}, moved)

	other := w.create("disk", 4)
	snapshot()
	c := w.backUp("disk@s", nil)
	w.refused(w.restore(Filter{}), "2 images")
	w.refused(w.restore(Filter{Image: "disk"}), "2 images", a.Image.ID, c.Image.ID)
	w.refused(w.restore(Filter{Image: "none"}), `no backup of image "none"`)
	w.restores(Filter{Image: c.Image.ID}, other)
	w.restores(Filter{Image: "moved"}, moved)
	w.restores(Filter{Backup: a.ID}, first)

	if err := w.store.Restore(w.ctx, a, w.pool, "disk", func(_, _ int64) {}); !errors.Is(err, fs.ErrExist) || !bytes.Equal(w.contents("disk"), other) {
		t.Errorf("restoring over an image gives %v, or has changed it", err)
	}
	w.tidy()
}

func TestOnlyItsOwnSnapshotsAreRemoved(t *testing.T) {
	w := newWorld(t)
	w.store.maxChain = 3
	w.create("disk", 1)
	must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "backup-mine"))
	a := w.backUp("disk", nil)

	at := w.store.at
	at.Prefix += "data/" // Within the first one's folder.
	inner, err := w.connect(at).Backup(w.ctx, w.request("disk"))
	must(t, err)

	w.store = w.connect(w.store.at) // Another gateway.
	w.store.maxChain = 3
	want := w.scribble("disk", 2)
	b := w.backUp("disk", a)
	w.hasSnapshots("disk", "backup-mine", inner.Snapshot.Name, b.Snapshot.Name)

	// An older snapshot is not the latest backup, and does not displace the base.
	w.backUp("disk@backup-mine", nil)
	w.restores(Filter{}, want)

	must(t, rbd.Clone(w.ctx, w.pool, "disk", b.Snapshot.Name, w.pool, "clone"))
	w.backUp("disk", b)
	if len(w.notes) != 1 {
		t.Errorf("the notes are %q, want one on the snapshot with a clone", w.notes)
	}
	must(t, rbd.Remove(w.ctx, w.pool, "clone"))
	full := w.backUp("disk", nil) // The chain is at its limit.
	w.hasSnapshots("disk", "backup-mine", inner.Snapshot.Name, full.Snapshot.Name)

	if left := w.leftovers(); !left.Empty() {
		t.Errorf("the inner folder is taken for the leftovers %+v", left)
	}
}

func TestThinImagesCostWhatWasWritten(t *testing.T) {
	w := newWorld(t)
	must(t, rbd.Create(w.ctx, w.pool, "disk", rbd.MaxSize))
	data := slices.Repeat([]byte("data"), 1024)
	w.write("disk", rbd.MaxSize-4096, data)
	if m := w.backUp("disk", nil); m.Bytes() > 4096+200 {
		t.Errorf("the backup has %d bytes", m.Bytes())
	}
	must(t, w.restore(Filter{}))
	img, err := rbd.Open(w.ctx, w.pool, "restored", rbd.ReadOnly())
	must(t, err)
	defer img.Close()
	got := make([]byte, 4096)
	must(t, img.Read(w.ctx, got, rbd.MaxSize-4096))
	if !bytes.Equal(got, data) {
		t.Error("its end is wrong")
	}
}

func TestAKeyThatOnlyReadsBacksUpASnapshot(t *testing.T) {
	w := newWorld(t)
	want := w.create("disk", 1)
	must(t, rbd.CreateSnapshot(w.ctx, w.pool, "disk", "s"))
	config, err := w.pool.Client().CreateKey(w.ctx, w.pool.Namespace(), librados.KeyGrants(librados.Grant{Pool: "p", ReadOnly: true}))
	must(t, err)
	client, err := librados.ConnectConfig(w.ctx, config)
	must(t, err)
	defer client.Close()
	r := w.request("disk")
	r.Pool, err = client.Pool(w.ctx, "p", librados.InNamespace(w.pool.Namespace()))
	must(t, err)
	if _, err := w.store.Backup(w.ctx, r); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("without a snapshot it gives %v", err)
	}
	r.Snapshot = "s"
	must(t, second(w.store.Backup(w.ctx, r)))
	w.restores(Filter{}, want)
}

func TestThePiecesJoinedAreADiff(t *testing.T) {
	w := newWorld(t)
	want := w.create("disk", 1)
	m := w.backUp("disk", nil)
	var joined bytes.Buffer
	for _, key := range w.keys(m.ref().folder()) {
		joined.Write(w.get(key))
	}
	must(t, rbd.Create(w.ctx, w.pool, "copy", 1))
	must(t, rbd.ImportDiff(w.ctx, w.pool, "copy", &joined))
	if m.Added().Pieces < 2 || !bytes.Equal(w.contents("copy"), want) {
		t.Errorf("%d pieces do not make the image", m.Added().Pieces)
	}
}
