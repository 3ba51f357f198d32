package rbd

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/diffstream"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// overwriting writes a diff from snapshot "a" that fills an image's first objects.
func overwriting(dst io.Writer, size, objects int64, data []byte) error {
	out := diffstream.NewWriter(dst, diffstream.Header{From: "a", To: "b", Size: size})
	for i := range objects {
		if err := out.Data(i*ObjectSize, data); err != nil {
			return err
		}
	}
	return out.End()
}

func TestRollbackOnAFullCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("fills a cluster")
	}
	t.Parallel()
	ctx, cluster := t.Context(), ownCluster(t)
	p := poolOn(t, cluster)
	const size = 1 << 30
	old, fresh := noise(1, 4*ObjectSize), noise(2, ObjectSize)
	for _, name := range []string{"disk", "emptied", "undone"} {
		create(t, p, name, size)
		img := open(t, p, name)
		put(t, img, 0, old)
		must(t, img.CreateSnapshot(ctx, "a"))
		must(t, img.Close())
	}
	asBefore := func(name, pending string) {
		t.Helper()
		if got := stat(t, p, name).Pending; got != pending {
			t.Fatalf("%s has %q pending, want %q", name, got, pending)
		}
		holds(t, open(t, p, name, ReadOnly()), 0, append(slices.Clip(old), make([]byte, 4096)...))
	}

	src, dst := io.Pipe()
	go func() { dst.CloseWithError(overwriting(dst, size, testOSDSize/ObjectSize, fresh)) }()
	err := ImportDiff(ctx, p, "disk", src)
	must(t, src.Close())
	refused(t, err, librados.ErrNoSpace, "content is as before")
	if strings.Contains(err.Error(), "namespace") {
		t.Fatalf("error %q names an object", err)
	}
	asBefore("disk", "")

	img := open(t, p, "disk")
	for data, off := fresh, int64(0); len(data) >= 64<<10; {
		if err := img.Write(ctx, data, off); err == nil {
			off += int64(len(data))
		} else {
			refused(t, err, librados.ErrNoSpace)
			data = data[:len(data)/4]
		}
	}
	must(t, img.Close())
	eventually(t, "the OSDs report that they are full", func() bool {
		status, err := cluster.Client().Status(ctx)
		must(t, err)
		return !slices.ContainsFunc(status.OSDs, func(o rados.OSDStatus) bool { return !o.Reporting || o.Room > ObjectSize })
	})

	// A rollback that frees nothing is refused, and leaves the image in use.
	img = open(t, p, "emptied")
	must(t, img.Discard(ctx, 0, size))
	refused(t, img.Rollback(ctx, "a"), librados.ErrNoSpace, "nothing was changed")
	holds(t, img, 0, make([]byte, 4096))

	// An undo cannot be refused, so it waits for space.
	img = open(t, p, "undone")
	failure := errors.New("failure")
	err = img.atomically(ctx, "", func() error { return errors.Join(img.Discard(ctx, 0, size), failure) })
	refused(t, err, failure, "unfinished", "free room for about", "opens the image")
	must(t, img.Close())
	asBefore("undone", "rollback")
	must(t, RemoveSnapshot(ctx, p, "undone", "a"))

	must(t, Rollback(ctx, p, "disk", "a"))
	asBefore("disk", "")
	open(t, p, "undone")
	asBefore("undone", "")
}

func TestTruncatedDiffSaysWhatItCost(t *testing.T) {
	ctx, p, old := t.Context(), newPool(t), noise(1, 8192)
	create(t, p, "disk", ObjectSize)
	img := open(t, p, "disk")
	put(t, img, 0, old)
	must(t, img.CreateSnapshot(ctx, "a"))
	must(t, img.Close())
	var whole bytes.Buffer
	must(t, overwriting(&whole, ObjectSize, 1, noise(2, 8192)))
	cut := whole.Bytes()[:whole.Len()-1]

	err := ImportDiff(ctx, p, "disk", bytes.NewReader(cut))
	refused(t, err, ErrBadDiff)
	if head := measured(t, p, "disk")[1]; head.Added != 0 || strings.Contains(err.Error(), "undone") {
		t.Fatalf("a truncated file gave %q and left %+v", err, head)
	}
	refused(t, ImportDiff(ctx, p, "disk", piped(cut)), ErrBadDiff, "content is as before", "no longer shared")
	holds(t, open(t, p, "disk"), 0, old)
}
