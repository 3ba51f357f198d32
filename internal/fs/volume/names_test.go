package volume

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// walk lists all that can be reached from a directory, and checks its links.
func (m *mount) walk(dir, parent meta.Ino) (found []meta.Link) {
	m.Helper()
	page, err := m.v.store.ReadDir(m.ctx, dir, "", 1000, false)
	m.ok(err)
	links := uint32(2)
	for _, e := range page.Entries {
		if found = append(found, meta.Link{Dir: dir, Name: e.Name, Ino: e.Ino}); e.Type == meta.TypeDir {
			found, links = append(found, m.walk(e.Ino, dir)...), links+1
		}
	}
	inode, err := m.v.store.Inode(m.ctx, dir, nil)
	m.ok(err)
	if got, err := m.v.store.Parent(m.ctx, dir, nil); got != parent || inode.Nlink != links {
		m.Fatalf("directory %d has parent %d (%v) and %d links, want %d and %d", dir, got, err, inode.Nlink, parent, links)
	}
	return found
}

func TestConcurrentRenamesLoseNothing(t *testing.T) {
	eachSeed(t, func(e *env, r *rand.Rand) {
		mounts := []*mount{e.mount(manual), e.mount(manual), e.mount(manual)}
		names := []string{"a", "b"}
		dirs, want := []meta.Ino{meta.Root}, []meta.Ino(nil)
		for i := range 5 {
			dirs = append(dirs, mounts[i%3].mkdir(dirs[i], "a"))
			if want = append(want, dirs[i+1]); i%2 == 0 {
				a, err := mounts[0].v.Make(e.ctx, dirs[i], "b", meta.New{Mode: meta.TypeFIFO})
				e.ok(err)
				want = append(want, a.Ino)
			}
		}
		var wg sync.WaitGroup
		var moves atomic.Int32
		for _, m := range mounts {
			r := rand.New(rand.NewPCG(r.Uint64(), 0))
			wg.Go(func() {
				for range 100 {
					mode := []meta.RenameMode{meta.NoReplace, meta.Exchange}[r.IntN(2)]
					switch err := m.v.Rename(e.ctx, dirs[r.IntN(6)], names[r.IntN(2)], dirs[r.IntN(6)], names[r.IntN(2)], mode); m.v.Errno(err) {
					case 0:
						moves.Add(1)
					case syscall.ENOENT, syscall.EEXIST, syscall.EINVAL, syscall.ESTALE:
					default:
						e.Error(err)
					}
				}
			})
		}
		wg.Wait()
		var got []meta.Ino
		for _, l := range mounts[0].walk(meta.Root, meta.Root) {
			got = append(got, l.Ino)
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) || moves.Load() < 20 {
			e.Fatalf("after %d renames the tree has %v, want %v", moves.Load(), got, want)
		}
	})
}

func TestCrossingRenamesMakeNoCycle(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	// The two renames have no directory in common, but for the ancestors.
	p, q := a.mkdir(meta.Root, "p"), a.mkdir(meta.Root, "q")
	inX, inY := a.mkdir(a.mkdir(p, "x"), "in"), a.mkdir(a.mkdir(q, "y"), "in")
	a.once(true, true, func() { e.ok(b.v.Rename(e.ctx, q, "y", inX, "y", meta.Replace)) })
	e.fails(a.v.Rename(e.ctx, p, "x", inY, "x", meta.Replace), syscall.EINVAL)
	if found := a.walk(meta.Root, meta.Root); len(found) != 6 {
		t.Fatalf("the tree has %v", found)
	}
}

func TestRefusalsAndAnswersDoNotRestOnGuesses(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	dir := a.mkdir(meta.Root, "d")
	e.fails(errOf(a.v.Lookup(e.ctx, 0, dir, "f")), syscall.ENOENT)
	sub := b.mkdir(dir, "f")
	e.fails(errOf(a.v.Make(e.ctx, dir, "f", meta.New{Mode: meta.TypeFIFO})), syscall.EEXIST)
	e.fails(a.v.Remove(e.ctx, dir, "f", false), syscall.EISDIR)
	e.fails(a.v.Remove(e.ctx, meta.Root, "d", true), syscall.ENOTEMPTY)
	e.ok(b.v.Remove(e.ctx, dir, "f", true))
	e.fails(errOf(a.v.Make(e.ctx, sub, "x", meta.New{Mode: meta.TypeFIFO})), syscall.ESTALE)
	e.ok(errOf(a.v.Make(e.ctx, dir, "f", meta.New{Mode: meta.TypeFIFO})))
	e.ok(b.v.Remove(e.ctx, dir, "f", false))
	a.once(true, true, func() { b.mkdir(dir, "late") })
	e.fails(a.v.Remove(e.ctx, meta.Root, "d", true), syscall.ENOTEMPTY)
	if found := a.walk(meta.Root, meta.Root); len(found) != 2 {
		t.Fatalf("the tree has %v", found)
	}
}

func TestAnOpenByANameThatHasMovedIsRepeated(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", []byte("old"))
	a.put("new", []byte("new"))
	cached, err := b.v.Lookup(e.ctx, 7, meta.Root, "f")
	e.ok(err)
	e.ok(a.v.Rename(e.ctx, meta.Root, "new", meta.Root, "f", meta.Replace))
	e.fails(errOf(b.v.OpenFile(e.ctx, 7, cached.Ino, false)), syscall.ESTALE)
	e.same(b.get("f"), []byte("new"))
	b.v.Forget(cached.Ino, 1)
	b.holdsNothing()
}

func TestAnOpenIsRepeatedForANewSizeUnlessItIsTheLastTry(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	writer := a.create("f")
	a.put("other", nil)
	a.mkdir(meta.Root, "dir")
	for i, c := range []struct {
		walked []string // Since an ESTALE.
		want   error
	}{
		{[]string{"dir", "f"}, nil},
		{nil, syscall.ESTALE},
		{[]string{"absent", "f"}, syscall.ESTALE},
		{[]string{"other", "f"}, syscall.ESTALE},
	} {
		thread := uint32(i + 1)
		b.v.Refused(thread)
		for _, name := range c.walked {
			_, _ = b.v.Lookup(e.ctx, thread, meta.Root, name) // One is absent.
		}
		a.write(writer, []byte("x"), int64(i))
		e.ok(writer.Flush(e.ctx))
		e.fails(errOf(b.v.OpenFile(e.ctx, thread, writer.node.ino, false)), c.want)
		if c.want != nil { // A path in /proc is repeated without a lookup.
			e.ok(errOf(b.v.OpenFile(e.ctx, thread, writer.node.ino, false)))
		}
	}
}

func TestAChangeTimeNeverGoesBack(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h := m.create("f")
	m.write(h, []byte("x"), 0)
	start := time.Now()
	e.ok(errOf(m.v.Link(e.ctx, h.node.ino, meta.Root, "g")))
	e.ok(h.Flush(e.ctx))
	if a, err := m.v.GetAttr(e.ctx, h.node.ino); err != nil || a.Ctime.Before(start) || a.Mtime.After(start) {
		t.Fatalf("got %+v, %v; the link was made at %v", a, err, start)
	}
}

func TestRoundTrips(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	m.put("first", nil) // Takes a batch of inode numbers.
	costs := func(what string, want int64, do func()) {
		t.Helper()
		before := m.ops.Load()
		if do(); m.ops.Load()-before != want {
			t.Errorf("%s takes %d ops, want %d", what, m.ops.Load()-before, want)
		}
	}
	miss := func(name string) { e.fails(errOf(m.v.Lookup(e.ctx, 0, meta.Root, name)), syscall.ENOENT) }
	var h *Handle
	costs("a lookup", 1, func() { miss("f") })
	costs("a create", 1, func() { h = m.create("f") })
	costs("a write and a close", 2, func() { m.write(h, noise(1, 5000), 0); e.ok(h.Flush(e.ctx)) })
	costs("an open", 1, func() {
		var err error
		h, err = m.v.OpenFile(e.ctx, 0, h.node.ino, true)
		e.ok(err)
	})
	costs("a rewrite", 3, func() { e.ok(truncate(e.ctx, h, 0)); m.write(h, noise(2, 4000), 0); e.ok(h.Flush(e.ctx)) })
	costs("a read", 1, func() { e.same(m.read(h, 0, 4000), noise(2, 4000)) })
	miss("g")
	costs("a rename", 1, func() { e.ok(m.v.Rename(e.ctx, meta.Root, "f", meta.Root, "g", meta.Replace)) })
	costs("an unlink", 1, func() { e.ok(m.v.Remove(e.ctx, meta.Root, "g", false)) })
}

func TestAReadOnlyMountChangesNothing(t *testing.T) {
	e := parallel(t)
	a := e.mount(manual)
	a.put("f", []byte("data"))
	m := e.mount(Options{ReadOnly: true})
	h := m.open("f", false)
	_, _, created := m.v.Create(e.ctx, meta.Root, "g", meta.New{}, true, true)
	for i, err := range []error{
		created, truncate(e.ctx, h, 0), errOf(m.v.OpenFile(e.ctx, 0, h.node.ino, true)), m.v.Remove(e.ctx, meta.Root, "f", false),
		m.v.Rename(e.ctx, meta.Root, "f", meta.Root, "g", meta.Replace), errOf(m.v.Link(e.ctx, h.node.ino, meta.Root, "g")),
		m.v.SetXattr(e.ctx, h.node.ino, "user.a", nil, meta.XattrAny), m.v.Collect(e.ctx),
	} {
		if !errors.Is(err, syscall.EROFS) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	e.ok(a.v.Remove(e.ctx, meta.Root, "f", false))
	e.ok(a.v.Collect(e.ctx))
	e.same(m.read(h, 0, 10), []byte("data"))
}

func TestARemovedDirectoryOutlivesANameThatAnotherMountChanged(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	dir, err := a.v.Make(e.ctx, meta.Root, "old", meta.New{Mode: meta.TypeDir | 0o755})
	e.ok(err)
	e.ok(b.v.Rename(e.ctx, meta.Root, "old", meta.Root, "new", meta.NoReplace))
	e.ok(errOf(a.v.Lookup(e.ctx, 0, meta.Root, "new")))
	e.ok(a.v.Remove(e.ctx, meta.Root, "new", true))
	chmod := func(given time.Time) error {
		a.v.nodes[dir.Ino].links[0].given = given
		return errOf(a.v.SetAttr(e.ctx, dir.Ino, Change{Mode: new(uint32(0o700))}))
	}
	e.fails(chmod(time.Now().Add(time.Hour)), syscall.ESTALE) // The kernel may have come by the old name.
	e.ok(chmod(time.Now().Add(-CacheTime)))
}
