package volume

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// fill gives the top directory n more names for one file. It writes them all in one op.
func (m *mount) fill(n int) (names []string) {
	m.Helper()
	m.put("f", nil)
	const prefix = "d/\x00\x00\x00\x00\x00\x00\x00\x01"
	p := m.v.store.Pool()
	first, err := p.GetOmap(m.ctx, treeObject, []string{prefix + "f"})
	m.ok(err)
	entries := map[string][]byte{}
	names = []string{".", "..", "f"}
	for i := range n {
		names = append(names, fmt.Sprintf("f%05d", i))
		entries[prefix+names[len(names)-1]] = first[prefix+"f"]
	}
	m.ok(p.SetOmap(m.ctx, treeObject, entries))
	return names
}

func (m *mount) openRoot() *Dir {
	m.Helper()
	d, err := m.v.OpenDir(m.ctx, meta.Root)
	m.ok(err)
	return d
}

func (m *mount) list(d *Dir, offset uint64, n int, describe func(Attr)) (entries []DirEntry) {
	m.Helper()
	m.ok(d.Read(m.ctx, offset, func(e DirEntry) bool {
		if len(entries) == n {
			return false
		}
		entries = append(entries, e)
		return true
	}, describe))
	return entries
}

func TestALongListingCostsFewRoundTrips(t *testing.T) {
	e := parallel(t)
	want := e.mount(manual).fill(10000)
	m := e.mount(manual)
	before, described := m.ops.Load(), 0
	var got []string
	for d, offset := m.openRoot(), uint64(0); ; {
		d.page.Since = time.Now() // Or a slow machine would read pages again.
		batch := m.list(d, offset, 25, func(a Attr) { described++; m.v.Forget(a.Ino, 1) })
		if len(batch) == 0 {
			break
		}
		for _, entry := range batch {
			got, offset = append(got, entry.Name), entry.Next
		}
	}
	if ops := m.ops.Load() - before; ops > 25 || !slices.Equal(got, want) || described != len(want)-2 {
		t.Fatalf("%d ops listed %d of %d names, and described %d", ops, len(got), len(want), described)
	}
	m.holdsNothing()
}

func TestSeeksInALargeDirectory(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	want, d := m.fill(2*keptNames+500), m.openRoot()
	for _, offset := range []int{5, 2*keptNames + 400, keptNames + 3, keptNames + 2, 1, len(want) - 1, len(want), len(want) + 9, 2, 0} {
		var got []string
		for _, entry := range m.list(d, uint64(offset), 3, nil) {
			got = append(got, entry.Name)
		}
		if want := want[min(offset, len(want)):min(offset+3, len(want))]; !slices.Equal(got, want) {
			t.Errorf("at %d are %q, want %q", offset, got, want)
		}
	}
}

func TestAnOffsetOutlastsChanges(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		m.mkdir(meta.Root, name)
	}
	d := m.openRoot()
	all := m.list(d, 0, 10, nil)
	e.ok(m.v.Remove(e.ctx, meta.Root, "c", true))
	for _, i := range []int{3, 6} { // Back, and forward again.
		if got := m.list(d, all[i-1].Next, 1, nil); len(got) != 1 || got[0].Name != all[i].Name {
			t.Errorf("after %q comes %v, want %q", all[i-1].Name, got, all[i].Name)
		}
	}
}

func TestNamesThatStayAreListedOnce(t *testing.T) {
	eachSeed(t, func(e *env, r *rand.Rand) {
		mounts := []*mount{e.mount(manual), e.mount(manual)}
		m := mounts[0]
		stay := m.fill(400)
		var got, passing []string
		for d, offset := m.openRoot(), uint64(0); ; {
			var describe func(Attr)
			if r.IntN(2) == 0 {
				describe = func(a Attr) { m.v.Forget(a.Ino, 1) }
			}
			batch := m.list(d, offset, 1+r.IntN(40), describe)
			if len(batch) == 0 {
				break
			}
			for _, entry := range batch[:1+r.IntN(len(batch))] { // The kernel may drop the rest.
				got, offset = append(got, entry.Name), entry.Next
			}
			if other := mounts[r.IntN(2)]; r.IntN(3) == 0 && len(passing) > 0 {
				e.ok(other.v.Remove(e.ctx, meta.Root, passing[0], true))
				passing = passing[1:]
			} else {
				passing = append(passing, fmt.Sprintf("f%05d-%d", r.IntN(400), len(got)))
				other.mkdir(meta.Root, passing[len(passing)-1])
			}
		}
		if got = slices.DeleteFunc(got, func(name string) bool { return len(name) > 6 }); !slices.Equal(got, stay) {
			e.Fatalf("of %d names that stayed, the listing has %d: %q", len(stay), len(got), got)
		}
	})
}
