package rbd

import (
	"bytes"
	"io"
	"io/fs"
	"testing"
)

func TestCreateFromDiffs(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newPool(t)
	create(t, p, "src", 1<<20)
	img := open(t, p, "src")
	for i, size := range []int64{1 << 20, 300_000, 2 << 20} {
		must(t, img.Resize(ctx, size))
		put(t, img, size-200_000, noise(uint64(i), 150_000))
		must(t, img.CreateSnapshot(ctx, diffSnap(i)))
	}
	full, first, head := diffOf(t, p, "src", "", "s0"), diffOf(t, p, "src", "s0", "s1"), diffOf(t, p, "src", "", "")

	// An open image is the same one under a new name.
	snap := open(t, p, "src", AtSnapshot("s2"))
	must(t, Rename(ctx, p, "src", "moved"))
	var last bytes.Buffer
	must(t, snap.ExportDiff(ctx, &last, FromSnapshot("s1")))
	sameBytes(t, "the diff", last.Bytes(), diffOf(t, p, "moved", "s1", "s2"))

	from := func(name string, diffs ...[]byte) error {
		var readers []io.Reader
		for _, d := range diffs {
			readers = append(readers, piped(d))
		}
		return CreateFromDiffs(ctx, p, name, readers)
	}
	refused(t, from("new"), fs.ErrInvalid)
	refused(t, from("new", first), ErrNoSnapshot, "s0")
	refused(t, from("new", full, last.Bytes()), ErrNoSnapshot, "s1")
	refused(t, from("new", full, first[:len(first)-1]), ErrBadDiff)
	refused(t, from("moved", full), fs.ErrExist)
	if from("new", head, full) == nil {
		t.Error("a whole image was laid over another")
	}
	listed(t, p, []string{"moved"})
	listed(t, p, nil, Unfinished())

	must(t, from("new", full, first, last.Bytes()))
	sameBytes(t, "the image", contents(t, p, "new", ""), contents(t, p, "moved", "s2"))
}
