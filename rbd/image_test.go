package rbd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/shoal-storage/shoal/librados"
)

func TestNamesAndBadInput(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	listed(t, p, nil)
	for _, name := range []string{"", "a/b", "a@b", "a\nb", "\xff", strings.Repeat("n", 256)} {
		refused(t, Create(ctx, p, name, 1), fs.ErrInvalid, "name")
	}
	refused(t, Create(ctx, p, "disk", -1), fs.ErrInvalid)
	refused(t, Create(ctx, p, "disk", MaxSize+1), librados.ErrTooLarge, "1 PiB")
	refused(t, second(Open(ctx, p, "disk")), fs.ErrNotExist, "no such image")
	refused(t, Remove(ctx, p, "disk"), ErrNoImage)
	create(t, p, "disk", 1000)
	create(t, p, "café", 0)
	refused(t, Create(ctx, p, "disk", 1), fs.ErrExist)
	refused(t, Rename(ctx, p, "café", "disk"), fs.ErrExist)
	refused(t, second(Open(ctx, p, "disk", AtSnapshot("none"))), ErrNoSnapshot, "none")
	refused(t, Rollback(ctx, p, "disk", "none"), ErrNoSnapshot)
	refused(t, RemoveSnapshot(ctx, p, "disk", "none"), ErrNoSnapshot)
	refused(t, Clone(ctx, p, "disk", "none", p, "child"), ErrNoSnapshot)
	listed(t, p, []string{"café", "disk"})
	for name, err := range p.List(ctx) {
		t.Fatalf("the pool's own listing shows %q, %v", name, err)
	}
	tenant, err := p.With(librados.InNamespace("tenant"))
	must(t, err)
	listed(t, tenant, nil)

	img, data := open(t, p, "disk"), noise(1, 1000)
	must(t, Rename(ctx, p, "disk", "renamed"))
	must(t, second(img.WriteAt(data, 0)))
	must(t, iotest.TestReader(io.NewSectionReader(img, 0, 1000), data))
	if n, err := img.ReadAt(make([]byte, 10), 995); n != 5 || err != io.EOF {
		t.Fatalf("a read across the end gave %d, %v", n, err)
	}
	for _, off := range []int64{-1, 999, 1<<63 - 1} {
		refused(t, second(img.WriteAt([]byte("ab"), off)), ErrOutOfRange)
		refused(t, img.Read(ctx, make([]byte, 2), off), ErrOutOfRange)
		refused(t, img.Discard(ctx, off, 2), ErrOutOfRange)
	}
	reader := open(t, p, "renamed", ReadOnly())
	refused(t, reader.Write(ctx, data, 0), ErrReadOnly)
	refused(t, reader.Resize(ctx, 0), ErrReadOnly)
	holds(t, reader, 0, data)
}

// A call that ignored one of these would work on the image, where its caller meant something else.
func TestUnheededChoicesAreRefused(t *testing.T) {
	ctx, p, data := t.Context(), newPool(t), noise(1, 1000)
	create(t, p, "disk", 1000)
	create(t, p, "idle", 1000)
	img := open(t, p, "disk")
	must(t, errors.Join(img.CreateSnapshot(ctx, "s"), CreateSnapshot(ctx, p, "idle", "s"), img.Write(ctx, data, 0)))
	for name, opt := range map[string]Option{"AtSnapshot": AtSnapshot("s"), "FromSnapshot": FromSnapshot("s"), "Unfinished": Unfinished()} {
		errs := []error{
			Remove(ctx, p, "idle", opt), second(Trash(ctx, p, "idle", opt)), Purge(ctx, p, "idle", opt),
			Rename(ctx, p, "idle", "other", opt), Resize(ctx, p, "disk", 0, opt), second(Stat(ctx, p, "disk", opt)),
			Create(ctx, p, "other", 1, opt), ImportDiff(ctx, p, "idle", strings.NewReader(""), opt),
			img.Read(ctx, make([]byte, 1), 0, opt), img.Write(ctx, make([]byte, 9), 0, opt), img.Discard(ctx, 0, 9, opt),
			img.Resize(ctx, 0, opt), img.Rollback(ctx, "s", opt), second(img.Stat(ctx, opt)),
		}
		for _, err := range img.Extents(ctx, 0, 1000, opt) {
			errs = append(errs, err)
		}
		for _, err := range img.Changes(ctx, "s", opt) {
			errs = append(errs, err)
		}
		for _, err := range errs {
			refused(t, err, fs.ErrInvalid, name)
		}
	}
	refused(t, second(Open(ctx, p, "idle", FromSnapshot("s"))), fs.ErrInvalid, "FromSnapshot")
	refused(t, Export(ctx, p, "disk", io.Discard, FromSnapshot("s")), fs.ErrInvalid, "FromSnapshot")
	refused(t, img.ExportDiff(ctx, io.Discard, AtSnapshot("s")), fs.ErrInvalid, "AtSnapshot")
	listed(t, p, []string{"disk", "idle"})
	holds(t, img, 0, data)
}

func TestUnknownFormatIsRefused(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", 1)
	s, e, err := lookUp(ctx, p, "disk", gather(nil))
	must(t, err)
	must(t, s.do(ctx, headerName(e.ID), librados.SetXattr(formatAttr, []byte("2"))))
	refused(t, second(Open(ctx, p, "disk")), errors.ErrUnsupported, `format "2"`, "upgrade")
	refused(t, second(Open(ctx, p, "disk", ReadOnly())), errors.ErrUnsupported)
	refused(t, Remove(ctx, p, "disk"), errors.ErrUnsupported)
}

// Whoever may write to the pool or notify an owner chooses these bytes.
func TestMalformedRecordsAreRefused(t *testing.T) {
	for _, b := range []string{
		"\x81\xa1X" + strings.Repeat("\x91", 1<<16) + "\xc0", // A stack frame for each byte.
		"\x81\xa4Snap\xff", // An id of -1.
		"\x80\x00",
	} {
		refused(t, second(decode[request]([]byte(b))), librados.ErrCorrupt)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(encode(state{Size: 9, Overlap: 1, Parent: &link{}, Revert: &snapshot{Size: 1}}), encode(owner{PID: 1}), encode(snapshot{Size: 5}))
	f.Fuzz(func(t *testing.T, state, owner, snapshot []byte) {
		attrs := map[string][]byte{formatAttr: []byte(format), stateAttr: state, ownerAttr: owner}
		h, err := decodeHeader(attrs, librados.Page{Entries: []librados.Entry{{Value: snapshot}}})
		if err != nil {
			refused(t, err, librados.ErrCorrupt)
		} else if checkSize(h.head().Size) != nil || h.Overlap > 0 && h.Parent == nil {
			t.Fatalf("%+v was accepted", h)
		}
	})
}

func TestTrashAndMetadata(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	setUpCrash(t, p)
	must(t, errors.Join(SetMetadata(ctx, p, "disk", "os", "debian"), SetMetadata(ctx, p, "disk", "x", ""), RemoveMetadata(ctx, p, "disk", "x")))
	refused(t, SetMetadata(ctx, p, "disk", "", ""), fs.ErrInvalid)
	refused(t, SetMetadata(ctx, p, "disk", "k", strings.Repeat("v", 65537)), librados.ErrTooLarge)
	must(t, Copy(ctx, p, "disk", p, "copy", AtSnapshot("old")))
	sameBytes(t, "the copy", contents(t, p, "copy", ""), crashOld)
	if got, err := Metadata(ctx, p, "copy"); err != nil || !maps.Equal(got, map[string]string{"os": "debian"}) {
		t.Fatalf("the copy's metadata is %v, %v", got, err)
	}

	id, err := Trash(ctx, p, "base")
	must(t, err)
	listed(t, p, []string{"copy", "disk"})
	sameBytes(t, "the clone of a trashed image", contents(t, p, "disk", ""), crashHead)
	refused(t, Purge(ctx, p, id), ErrHasChildren, "/disk")
	create(t, p, "base", 1)
	refused(t, Restore(ctx, p, id, ""), fs.ErrExist)
	newer, err := Trash(ctx, p, "base")
	must(t, err)
	if list, err := ListTrash(ctx, p); err != nil || len(list) != 2 || list[0].ID != id || list[0].Size != crashSize || list[1].Name != "base" {
		t.Fatalf("the trash has %+v, %v", list, err)
	}
	refused(t, Purge(ctx, p, "base"), fs.ErrInvalid, "2 images")
	must(t, Purge(ctx, p, newer))
	must(t, Restore(ctx, p, "base", "back"))
	refused(t, Purge(ctx, p, id), ErrNoImage)
	sameBytes(t, "the restored snapshot", contents(t, p, "back", "gold"), crashGold)
	if got, want := *stat(t, p, "disk").Parent, (Parent{Pool: p.Name(), Image: "back", Snapshot: "gold", Overlap: crashSize}); got != want {
		t.Fatalf("the parent is %+v, want %+v", got, want)
	}
}

func TestChildrenAcrossPools(t *testing.T) {
	ctx, p, far := t.Context(), newPool(t), newPool(t)
	setUpCrash(t, p)
	must(t, Clone(ctx, p, "disk", "old", far, "leaf"))
	if got, err := Children(ctx, p, "disk"); err != nil || !slices.Equal(got, []Child{{Pool: far.Name(), Image: "leaf", Snapshot: "old"}}) {
		t.Fatalf("the children are %+v, %v", got, err)
	}
	refused(t, Remove(ctx, p, "disk"), ErrHasChildren, far.Name()+"/leaf", "flatten")
	refused(t, RemoveSnapshot(ctx, p, "disk", "old"), ErrHasChildren, far.Name()+"/leaf")

	// The leaf has found its ancestors before the middle one lets go of the first.
	leaf := open(t, elsewhere(t, far), "leaf")
	holds(t, leaf, 0, crashOld)
	must(t, Flatten(ctx, p, "disk"))
	must(t, Remove(ctx, p, "base"))
	holds(t, leaf, 0, crashOld)

	must(t, p.Client().RemovePool(ctx, far.Name()))
	must(t, Remove(ctx, p, "disk"))
}

func TestDepthIsBounded(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "0", 100)
	img := open(t, p, "0")
	put(t, img, 0, []byte("root"))
	for depth := range maxDepth + 1 {
		parent := fmt.Sprint(depth)
		must(t, CreateSnapshot(ctx, p, parent, "s"))
		if err := Clone(ctx, p, parent, "s", p, fmt.Sprint(depth+1)); depth < maxDepth {
			must(t, err)
		} else {
			refused(t, err, librados.ErrTooLarge, "flatten")
		}
	}
	holds(t, open(t, p, fmt.Sprint(maxDepth)), 0, []byte("root"))
}

// Writers and discarders of one object race its copy-up, a flatten and snapshots.
func TestConcurrentCopyUp(t *testing.T) {
	const objects, writers = 6, 8
	ctx, p := t.Context(), newPool(t)
	create(t, p, "base", objects*ObjectSize)
	base, gold := open(t, p, "base"), noise(1, 64<<10)
	for i := range int64(objects) {
		put(t, base, i*ObjectSize, gold)
	}
	must(t, base.CreateSnapshot(ctx, "gold"))
	must(t, Clone(ctx, p, "base", "gold", p, "child"))
	child, want := open(t, p, "child"), slices.Clone(gold)
	must(t, child.CreateSnapshot(ctx, "before"))
	var all sync.WaitGroup
	run := func(f func() error) {
		all.Go(func() {
			if err := f(); err != nil {
				t.Error(err)
			}
		})
	}
	for w := range int64(writers) {
		data := noise(uint64(2+w), 1000)
		copy(want[w*5000:], data)
		clear(want[w*5000+1000:][:1000])
		for i := range int64(objects) {
			run(func() error { return child.Write(ctx, data, i*ObjectSize+w*5000) })
			run(func() error { return child.Discard(ctx, i*ObjectSize+w*5000+1000, 1000) })
		}
	}
	run(func() error { return child.Flatten(ctx) })
	run(func() error { return child.CreateSnapshot(ctx, "during") })
	all.Wait()
	before := open(t, p, "child", AtSnapshot("before"))
	for i := range int64(objects) {
		holds(t, child, i*ObjectSize, want)
		holds(t, before, i*ObjectSize, gold)
	}
}
