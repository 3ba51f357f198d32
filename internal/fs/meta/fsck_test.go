package meta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

// specimen is a small file system that no mount has.
type specimen struct {
	*testing.T
	ctx                          context.Context
	s                            *Store
	dir, deep, file, big, link   Ino
	empty, fifo, orphan, garbage Ino
}

func (x *specimen) ok(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

func (x *specimen) join() {
	x.ok(x.s.Join(x.ctx, Presence{TTL: 400 * time.Millisecond, Answer: func(context.Context, []byte) []byte { return nil }, Departed: func() {}}))
}

func (x *specimen) make(dir Ino, name string, spec New) Ino {
	ino, _, err := x.s.Make(x.ctx, dir, name, spec, nil, func(Ino) {})
	x.ok(err)
	return ino
}

// fill writes the name of a file at the start of some objects, the last of which ends it.
func (x *specimen) fill(dir Ino, name string, objects ...int64) Ino {
	ino := x.make(dir, name, New{Mode: TypeFile | 0o644})
	c, err := x.s.Claim(x.ctx, ino, false)
	x.ok(err)
	for _, n := range objects {
		if n > 0 {
			_, _, err = c.Lease.Mark(x.ctx, n, 0)
			x.ok(err)
		}
		x.put(DataObject(ino, n), name)
		_, err = c.Lease.Commit(x.ctx, false, func(i *Inode, _ time.Time) { i.Size = n*ObjectSize + int64(len(name)) })
		x.ok(err)
	}
	x.ok(c.Lease.Trimmed(x.ctx))
	return ino
}

func newSpecimen(t *testing.T, pool *librados.Pool) *specimen {
	x := &specimen{T: t, ctx: t.Context()}
	pool, err := pool.With(librados.InNamespace(t.Name()))
	x.ok(err)
	x.s, err = Open(pool, Options{})
	x.ok(err)
	x.ok(x.s.Format(x.ctx, 7, 7))
	x.join()
	x.dir = x.make(Root, "dir", New{Mode: TypeDir | 0o755})
	x.deep = x.make(x.dir, "deep", New{Mode: TypeDir | 0o755})
	x.file, x.big = x.fill(x.deep, "file", 0), x.fill(Root, "big", 0, 2, 70)
	x.link = x.make(Root, "link", New{Mode: TypeSymlink | 0o777, Target: "dir/deep"})
	x.empty, x.fifo = x.make(Root, "empty", New{Mode: TypeFile}), x.make(Root, "fifo", New{Mode: TypeFIFO})
	_, err = x.s.AddLink(x.ctx, x.big, x.dir, "twin", false, nil)
	x.ok(err)
	x.ok(x.s.SetXattr(x.ctx, x.file, "user.a", []byte("b"), XattrAny))
	remove := func(name string) Ino {
		x.fill(Root, name, 0, 1)
		ino, err := x.s.Remove(x.ctx, Root, name, false, nil)
		x.ok(err)
		return ino
	}
	x.garbage = remove("garbage")
	orphans, err := x.s.Orphans(x.ctx, 0)
	x.ok(errors.Join(err, x.s.Discard(x.ctx, orphans)))
	x.orphan = remove("orphan")
	x.ok(x.s.Leave(x.ctx, true))
	x.s, err = Open(pool, Options{})
	x.ok(err)
	return x
}

func (x *specimen) put(object, data string) { x.ok(x.s.pool.Put(x.ctx, object, []byte(data))) }

// set takes nil for a removal.
func (x *specimen) set(key string, value []byte) {
	step := librados.SetOmap(key, value)
	if value == nil {
		step = librados.RemoveOmap(key)
	}
	_, err := x.s.pool.Do(x.ctx, treeObject, step)
	x.ok(err)
}

func (x *specimen) edit(ino Ino, edit func(*Inode)) {
	values, err := x.s.get(x.ctx, ino.in(inodeKeys))
	x.ok(err)
	if n, err := decodeInode(values[ino.in(inodeKeys)]); err == nil { // Or other damage came first.
		edit(n)
		x.set(ino.in(inodeKeys), n.encode())
	}
}

func (x *specimen) fsck() *Report {
	x.Helper()
	r, err := x.s.Fsck(x.ctx, func() {})
	x.ok(err)
	return r
}

// reachable gives a path for each inode below a directory.
func (x *specimen) reachable(dir Ino, path string, paths map[Ino]string) map[Ino]string {
	page, err := x.s.ReadDir(x.ctx, dir, "", 1000, false)
	x.ok(err)
	for _, e := range page.Entries {
		if paths[e.Ino] = path + "/" + e.Name; e.Type == TypeDir {
			x.reachable(e.Ino, paths[e.Ino], paths)
		}
	}
	return paths
}

// hasItsData collects garbage first, which must spare the files.
func (x *specimen) hasItsData() map[Ino]string {
	x.Helper()
	_, err := x.s.FreeGarbage(x.ctx)
	x.ok(err)
	paths := x.reachable(Root, "", map[Ino]string{})
	for _, f := range []struct {
		ino     Ino
		text    string
		objects []int64
	}{{x.file, "file", []int64{0}}, {x.big, "big", []int64{0, 2, 70}}} {
		n, err := x.s.Inode(x.ctx, f.ino, nil)
		x.ok(err)
		if size := slices.Max(f.objects)*ObjectSize + int64(len(f.text)); paths[f.ino] == "" || n.Size != size || n.Type() != TypeFile {
			x.Errorf("%s is at %q with %+v; want a file of %d bytes", f.text, paths[f.ino], n, size)
		}
		for _, object := range f.objects {
			if data, err := x.s.pool.Get(x.ctx, DataObject(f.ino, object)); string(data) != f.text {
				x.Errorf("object %d of %s has %q (%v)", object, f.text, data, err)
			}
		}
	}
	return paths
}

var unreadable = []byte{0xff}

var damages = []struct {
	name string
	want FaultKind
	do   func(*specimen)
}{
	{"no format", BadFormat, func(x *specimen) { x.set(formatKey, nil) }},
	{"no tree", BadFormat, func(x *specimen) { x.ok(x.s.pool.Remove(x.ctx, treeObject)) }},
	{"next is low", BadNext, func(x *specimen) { x.set(nextKey, encodeNumber(x.big)) }},
	{"next is unreadable", BadNext, func(x *specimen) { x.set(nextKey, unreadable) }},
	{"mount", BadRecord, func(x *specimen) { x.set(mountKey(5), unreadable) }},
	{"locks", BadRecord, func(x *specimen) { x.set(x.file.in(lockKeys), unreadable) }},
	{"marks", BadRecord, func(x *specimen) { x.set(markKey(x.big, 1), unreadable) }},
	{"entry", BadRecord, func(x *specimen) { x.set(entryKey(x.deep, "file"), unreadable) }},
	{"inode of a file", BadRecord, func(x *specimen) { x.set(x.big.in(inodeKeys), unreadable) }},
	{"inode of a directory", BadRecord, func(x *specimen) { x.set(x.dir.in(inodeKeys), unreadable) }},
	{"inode of a fifo", BadRecord, func(x *specimen) { x.set(x.fifo.in(inodeKeys), unreadable) }},
	{"unknown type", BadRecord, func(x *specimen) { x.edit(x.file, func(n *Inode) { n.Mode = 0o170644 }) }},
	{"no root", NoInode, func(x *specimen) { x.set(Root.in(inodeKeys), nil) }},
	{"no inode of a file", NoInode, func(x *specimen) { x.set(x.file.in(inodeKeys), nil) }},
	{"no inode of a symlink", NoInode, func(x *specimen) { x.set(x.link.in(inodeKeys), nil) }},
	{"dangling name", NoInode, func(x *specimen) { x.set(x.empty.in(inodeKeys), nil) }},
	{"object without a file", NoInode, func(x *specimen) { x.put(DataObject(5000, 3), "x") }},
	{"slash in a name", BadName, func(x *specimen) { x.set(entryKey(Root, "a/b"), target{x.file, TypeFile}.encode()) }},
	{"name in a file", BadName, func(x *specimen) { x.set(entryKey(x.big, "a"), target{x.file, TypeFile}.encode()) }},
	{"linked directory", BadName, func(x *specimen) { x.set(entryKey(Root, "a"), target{x.deep, TypeDir}.encode()) }},
	{"linked root", BadName, func(x *specimen) { x.set(entryKey(x.deep, "a"), target{Root, TypeDir}.encode()) }},
	{"type of a name", BadType, func(x *specimen) { x.set(entryKey(x.deep, "file"), target{x.file, TypeDir}.encode()) }},
	{"type of an inode", BadType, func(x *specimen) { x.edit(x.big, func(n *Inode) { n.Mode = TypeSymlink }) }},
	{"lost file", Unreachable, func(x *specimen) { x.set(entryKey(x.deep, "file"), nil) }},
	{"lost directory", Unreachable, func(x *specimen) { x.set(entryKey(Root, "dir"), nil) }},
	{"unlisted orphan", Unreachable, func(x *specimen) { x.set(x.orphan.in(orphanKeys), nil) }},
	{"lost+found is a file", Unreachable, func(x *specimen) {
		x.set(entryKey(x.deep, "file"), nil)
		x.set(entryKey(Root, LostAndFound), target{x.empty, TypeFile}.encode())
	}},
	{"cycle", Cycle, func(x *specimen) {
		x.set(entryKey(Root, "dir"), nil)
		x.set(entryKey(x.deep, "dir"), target{x.dir, TypeDir}.encode())
		x.set(x.dir.in(parentKeys), encodeNumber(x.deep))
	}},
	{"links of a file", BadLinks, func(x *specimen) { x.edit(x.big, func(n *Inode) { n.Nlink = 1 }) }},
	{"links of a directory", BadLinks, func(x *specimen) { x.edit(x.dir, func(n *Inode) { n.Nlink = 2 }) }},
	{"wrong parent", BadParent, func(x *specimen) { x.set(x.deep.in(parentKeys), encodeNumber(Root)) }},
	{"no parent", BadParent, func(x *specimen) { x.set(Root.in(parentKeys), nil) }},
	{"no target", BadSymlink, func(x *specimen) { x.set(x.link.in(targetKeys), nil) }},
	{"other target", BadSymlink, func(x *specimen) { x.set(x.link.in(targetKeys), []byte("x")) }},
	{"xattrs", BadXattrs, func(x *specimen) { x.set(x.file.in(xattrKeys)+"user.more", []byte("x")) }},
	{"used", BadSize, func(x *specimen) { x.edit(x.file, func(n *Inode) { n.Used = 99 }) }},
	{"named orphan", BadOrphan, func(x *specimen) { x.set(x.file.in(orphanKeys), encodeNumber(Ino(1))) }},
	{"living garbage", BadGarbage, func(x *specimen) { x.set(x.big.in(garbageKeys), []byte{anyMarked}) }},
	{"short garbage", BadGarbage, func(x *specimen) { x.set(x.garbage.in(garbageKeys), []byte{onlyFirst}) }},
	{"unmarked object", BadMarks, func(x *specimen) { x.set(markKey(x.big, 0), nil) }},
	{"marks past the end", BadMarks, func(x *specimen) { x.set(markKey(x.file, 0), encodeNumber(Ino(2))) }},
	{"data past the end", PastEnd, func(x *specimen) { x.put(DataObject(x.empty, 0), "x") }},
	{"foreign key", StrayKey, func(x *specimen) { x.set("zebra", []byte{}) }},
	{"short key", StrayKey, func(x *specimen) { x.set(inodeKeys+"x", []byte{}) }},
	{"xattr of nothing", StrayKey, func(x *specimen) { x.set(Ino(900).in(xattrKeys)+"user.a", []byte("x")) }},
	{"marks of nothing", StrayKey, func(x *specimen) { x.set(markKey(900, 0), encodeNumber(Ino(2))) }},
	{"parent of a file", StrayKey, func(x *specimen) { x.set(x.file.in(parentKeys), encodeNumber(Root)) }},
	{"foreign object", StrayObject, func(x *specimen) { x.put("02.0", "x") }},
	{"object of a directory", StrayObject, func(x *specimen) { x.put(DataObject(x.dir, 0), "x") }},
}

func newPool(t *testing.T) *librados.Pool {
	cluster, err := embedded.Start(t.Context(), t.TempDir(), embedded.OSDs(1), embedded.OSDSize(256<<20))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cluster.Close() })
	pool, err := cluster.Client().CreatePool(t.Context(), "p", librados.PoolSize(1), librados.PoolPGs(1))
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestFsck(t *testing.T) {
	t.Parallel()
	pool := newPool(t)
	run := func(name string, test func(*specimen)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSpecimen(t, pool))
		})
	}
	for _, d := range damages {
		run(d.name, func(x *specimen) {
			d.do(x)
			if r := x.fsck(); !slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Kind == d.want }) {
				x.Fatalf("found %+v, want %s", r.Faults, d.want)
			}
			x.repairs()
		})
	}
	for seed := range uint64(10) {
		run(fmt.Sprint("several at once, seed ", seed), func(x *specimen) {
			picks := rand.New(rand.NewPCG(seed, 0)).Perm(len(damages) - 2)[:12]
			for _, i := range picks {
				damages[i+2].do(x) // The first two would hide the rest.
			}
			x.repairs()
		})
	}
	run("sound", fsckOfSound)
	run("lost+found", func(x *specimen) {
		x.set(entryKey(Root, "dir"), nil)
		if got, want := x.repairs()[x.file], fmt.Sprintf("/lost+found/%d/deep/file", x.dir); got != want {
			x.Errorf("the file is at %s, want %s", got, want)
		}
	})
	run("a stray key is no mount", func(x *specimen) {
		x.set(mountKey(5)+"x", Mount{TTL: time.Minute}.encode())
		if mounts, err := x.s.Mounts(x.ctx); len(mounts) > 0 || err != nil {
			x.Errorf("got %+v, %v", mounts, err)
		}
	})
	run("beside mounts", fsckBesideMounts)
	run("under churn", fsckUnderChurn)
	run("newer format", func(x *specimen) {
		x.set(formatKey, []byte("99"))
		if _, _, err := x.s.Repair(x.ctx, func() {}); err == nil || !strings.Contains(err.Error(), "format 99") {
			x.Errorf("got %v", err)
		}
	})
}

func (x *specimen) repairs() map[Ino]string {
	x.Helper()
	done, after, err := x.s.Repair(x.ctx, func() {})
	x.ok(err)
	if again := x.fsck(); done.Count == 0 || after.FaultCount+again.FaultCount > 0 {
		x.Fatalf("after repairing %+v there is %+v", done.Faults, again.Faults)
	}
	return x.hasItsData()
}

// fsckOfSound has all that a crash leaves.
func fsckOfSound(x *specimen) {
	x.set(mountKey(5), Mount{TTL: time.Minute, Label: "dead"}.encode())
	x.edit(x.empty, func(n *Inode) { n.Writer = 5 })
	x.put(DataObject(x.empty, 0), "unsaved")
	x.set(x.big.in(untrimmedKeys), []byte{})
	x.set(markKey(x.big, 2), encodeNumber(Ino(3)))
	x.put(DataObject(x.big, 128), "unsaved")
	done, r, err := x.s.Repair(x.ctx, func() {})
	x.ok(err)
	if done.Count+r.FaultCount+r.Unsettled+r.Mounts > 0 || r.Pending != (Pending{Orphans: 1, Garbage: 1, Untrimmed: 2, Silent: 1}) ||
		r.Files != 3 || r.Directories != 3 || r.Others != 2 {
		x.Errorf("repaired %+v, and got %+v", done, r)
	}
}

func fsckBesideMounts(x *specimen) {
	x.edit(x.big, func(n *Inode) { n.Nlink = 9 })
	x.join()
	_, _, err := x.s.Repair(x.ctx, func() {})
	_, refused := errors.AsType[*MountedError](err)
	if r := x.fsck(); !refused || r.FaultCount != 1 || r.Mounts != 1 || r.Faults[0].Path != "/big" {
		x.Errorf("beside a live mount a repair gave %v, and left %+v", err, r)
	}
	x.ok(x.s.Leave(x.ctx, true))
	x.set(mountKey(5), Mount{TTL: 200 * time.Millisecond}.encode())
	x.repairs()
	if mounts, err := x.s.Mounts(x.ctx); len(mounts) > 0 || err != nil {
		x.Errorf("the dead mount stays: %v, %v", mounts, err)
	}
}

// fsckUnderChurn changes the tree between every two reads of a check.
func fsckUnderChurn(x *specimen) {
	x.join()
	defer func() { x.ok(x.s.Leave(x.ctx, true)) }()
	random := rand.New(rand.NewPCG(1, 2))
	change := func() (err error) {
		paths := x.reachable(Root, "", map[Ino]string{})
		inos := append(slices.Sorted(maps.Keys(paths)), Root, Root, x.dir, x.deep)
		ino := func() Ino { return inos[random.IntN(len(inos))] }
		name := func() string { return string(rune('a' + random.IntN(3))) }
		switch random.IntN(8) {
		case 0:
			_, _, err = x.s.Make(x.ctx, ino(), name(), New{Mode: []uint32{TypeDir, TypeSymlink}[random.IntN(2)], Target: "t"}, nil, func(Ino) {})
		case 1:
			_, err = x.s.Remove(x.ctx, ino(), name(), random.IntN(2) == 0, nil)
		case 2, 3:
			_, _, err = x.s.Rename(x.ctx, ino(), name(), ino(), name(), RenameMode(random.IntN(3)), nil)
		case 4:
			_, err = x.s.AddLink(x.ctx, ino(), ino(), name(), false, nil)
		case 5:
			err = x.s.SetXattr(x.ctx, ino(), "user."+name(), nil, XattrAny)
		case 6:
			x.fill(Root, "new", 0, 3)
			_, _, err = x.s.Rename(x.ctx, Root, "new", Root, "old", Replace, nil)
		case 7:
			_, err = x.s.FreeGarbage(x.ctx)
			orphans, failed := x.s.Orphans(x.ctx, 0)
			err = errors.Join(err, failed, x.s.Discard(x.ctx, orphans))
		}
		if _, refused := errors.AsType[syscall.Errno](err); refused {
			return nil
		}
		return err
	}
	var mu sync.Mutex
	unsettled := 0
	for range 12 {
		budget := 40
		r, err := x.s.Fsck(x.ctx, func() {
			mu.Lock()
			defer mu.Unlock()
			for n := 0; n < 5 && budget > 0; n, budget = n+1, budget-1 {
				if err := change(); err != nil {
					x.Error(err)
				}
			}
		})
		x.ok(err)
		if unsettled += r.Unsettled; r.FaultCount > 0 {
			x.Fatalf("false alarms: %+v", r.Faults)
		}
	}
	if r := x.fsck(); unsettled == 0 || r.Unsettled+r.FaultCount > 0 {
		x.Errorf("%d suspicions came up, and at rest there is %+v", unsettled, r)
	}
}
