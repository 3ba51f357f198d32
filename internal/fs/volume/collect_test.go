package volume

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

func (m *mount) collectsAll() {
	m.Helper()
	m.ok(m.v.Collect(m.ctx))
	if left := m.leftovers(); left != nil {
		m.Fatalf("these are left: %q", left)
	}
}

func TestAnOpenFileOutlivesItsName(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", []byte("one"))
	h := b.open("f", true)
	ino := h.node.ino
	e.ok(a.v.Remove(e.ctx, meta.Root, "f", false))
	e.ok(a.v.Collect(e.ctx))
	b.write(h, []byte("two"), 3*objectSize)
	b.settle(h)
	e.ok(a.v.Collect(e.ctx))
	e.ok(b.v.Collect(e.ctx))
	e.same(b.read(h, 0, 3), []byte("one"))
	e.same(b.read(h, 3*objectSize, 9), []byte("two"))
	e.fails(errOf(a.v.OpenFile(e.ctx, 0, ino, false)), syscall.ESTALE)
	b.close(h)
	a.collectsAll()
}

func TestRemovingEverythingLeavesNothing(t *testing.T) {
	e := parallel(t)
	m := e.mount(Options{})
	names := []string{"link", "symlink", "sparse"}
	for i := range meta.OrphanBatch + 5 {
		names = append(names, fmt.Sprint(i))
		m.put(fmt.Sprint(i), noise(1, int64(i)))
	}
	h := m.create("sparse")
	for _, off := range []int64{0, objectSize, 1 << 33, 1 << 45} {
		m.write(h, []byte("x"), off)
	}
	e.ok(h.Lock(e.ctx, meta.Lock{Type: meta.Shared, Last: 5}, nil))
	linked, err := m.v.Link(e.ctx, h.node.ino, meta.Root, "link")
	e.ok(err)
	symlink, err := m.v.Make(e.ctx, meta.Root, "symlink", meta.New{Mode: meta.TypeSymlink, Target: "there"})
	e.ok(err)
	for _, ino := range []meta.Ino{linked.Ino, symlink.Ino, m.mkdir(meta.Root, "dir")} {
		e.ok(m.v.SetXattr(e.ctx, ino, "user.a", []byte("b"), meta.XattrAny))
	}
	m.v.Forget(linked.Ino, 1)
	m.v.Forget(symlink.Ino, 1)
	m.close(h)
	a, nameless, err := m.v.Create(e.ctx, meta.Root, "", meta.New{Nameless: true}, true, true)
	e.ok(err)
	m.write(nameless, []byte("x"), objectSize)
	m.close(nameless)
	m.v.Forget(a.Ino, 1)
	m.put("replacement", []byte("x"))
	e.ok(m.v.Rename(e.ctx, meta.Root, "replacement", meta.Root, "3", meta.Replace))
	for _, name := range names {
		e.ok(m.v.Remove(e.ctx, meta.Root, name, false))
	}
	e.ok(m.v.Remove(e.ctx, meta.Root, "dir", true))
	e.eventually("the collector", func() bool { return m.leftovers() == nil })
	m.holdsNothing()
}

func TestACollectorMayDieAtAnyOp(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	for k := int64(1); ; k++ {
		h := b.create("f")
		b.write(h, []byte("xx"), objectSize-1)
		b.settle(h)
		b.close(h)
		e.ok(b.v.Remove(e.ctx, meta.Root, "f", false))
		var ops atomic.Int64
		a.before(func(context.Context, string, bool) error {
			if ops.Add(1) >= k {
				return errDead
			}
			return nil
		})
		err := a.v.Collect(e.ctx)
		if b.collectsAll(); err == nil {
			return
		}
	}
}

func TestANamelessFileThatGetsANameIsKept(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	made, h, err := a.v.Create(e.ctx, meta.Root, "", meta.New{Nameless: true}, true, true)
	e.ok(err)
	a.write(h, []byte("kept"), 0)
	a.close(h)
	b.once(true, true, func() { e.ok(errOf(a.v.Link(e.ctx, made.Ino, meta.Root, "f"))) })
	e.ok(b.v.Collect(e.ctx))
	e.same(a.get("f"), []byte("kept"))
}

func TestAnEvictedMountsOrphanIsNotTakenForAHole(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", []byte("data"))
	h := b.open("f", true)
	e.ok(a.v.Remove(e.ctx, meta.Root, "f", false))
	a.evict(b)
	a.collectsAll()
	e.fails(errOf(h.Read(e.ctx, make([]byte, 4), 0)), syscall.ESTALE)
	e.fails(errOf(h.Write(e.ctx, []byte("x"), 0, false)), syscall.ESTALE)
	a.collectsAll()
}

func TestAnOrphanIsKeptForAMountThatClaimsItAfterJoiningAgain(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", []byte("data"))
	h := b.open("f", true)
	e.ok(a.v.Remove(e.ctx, meta.Root, "f", false))
	a.evict(b)
	a.once(true, true, func() { // It has asked all members, and is about to discard the file.
		e.ok(b.v.store.Rejoin(e.ctx, b.v.store.Self()))
		b.write(h, []byte("!"), 4)
	})
	e.ok(a.v.Collect(e.ctx))
	e.ok(h.Sync(e.ctx))
	e.same(b.read(h, 0, 5), []byte("data!"))
	h.Release()
	a.collectsAll()
}

// FuzzQuestions checks that nothing another mount may ask harms a file that is in use.
func FuzzQuestions(f *testing.F) {
	e := newEnv(f)
	m := e.mount(manual)
	h := m.create("f")
	m.write(h, []byte("data"), 0)
	for _, to := range []meta.MountID{0, 5, m.v.store.Self().ID} {
		for _, ino := range []meta.Ino{0, meta.Root, h.node.ino, 1<<64 - 1} {
			f.Add(recallOf(ino, to))
		}
	}
	f.Add(heldOf([]meta.Orphan{{Ino: h.node.ino}, {Ino: meta.Root}, {Ino: 99}}))
	f.Add([]byte{askHeld, 200, 1})
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, question []byte) {
		ctx, b := t.Context(), make([]byte, 5)
		if answer := m.v.answer(ctx, question); len(answer) > meta.OrphanBatch {
			t.Fatalf("the answer has %d bytes", len(answer))
		}
		if n, err := h.Read(ctx, b, 0); err != nil || string(b[:n]) != "data" {
			t.Fatalf("read %q, %v", b[:n], err)
		}
		if err := writeAll(ctx, h, []byte("d"), 0); err != nil || !m.v.holds(h.node.ino) {
			t.Fatalf("the file is no longer the mount's: %v", err)
		}
	})
}
