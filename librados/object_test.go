package librados_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestPlainObject(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	_, err := p.Get(ctx, "x")
	e.fails(err, fs.ErrNotExist, "get "+p.Name()+"/x: no such object")
	if op, ok := errors.AsType[*librados.OpError](err); !ok || op.Object != "x" || op.Pool != p.Name() {
		t.Fatalf("got %#v", err)
	}
	e.fails(errOf(p.Stat(ctx, "x")), fs.ErrNotExist)
	e.fails(errOf(p.ReadAt(ctx, "x", make([]byte, 1), 0)), fs.ErrNotExist)
	e.fails(errOf(p.Open(ctx, "x")), fs.ErrNotExist)
	e.fails(p.Remove(ctx, "x"), fs.ErrNotExist)

	var versions []uint64
	check := func(want string) {
		t.Helper()
		e.holds("x", []byte(want))
		info := e.stat("x")
		if info.Size != int64(len(want)) || info.Striped || info.ModTime.Unix() <= 0 || slices.Contains(versions, info.Version) {
			t.Fatalf("got %+v for %q, after versions %v", info, want, versions)
		}
		versions = append(versions, info.Version)
	}
	e.ok(p.WriteAt(ctx, "x", []byte("cd"), 2))
	check("\x00\x00cd")
	e.ok(p.Append(ctx, "x", []byte("ef")))
	check("\x00\x00cdef")
	e.put("x", "abc")
	check("abc")
	e.put("x", "")
	check("")
	e.ok(p.Remove(ctx, "x"))
	e.ok(p.Append(ctx, "x", []byte("hello")))
	check("hello")

	for _, c := range []struct {
		off, n int64
		want   string
		err    error
	}{{0, 5, "hello", nil}, {1, 2, "el", nil}, {3, 9, "lo", io.EOF}, {5, 1, "", io.EOF}, {math.MaxInt64, 1, "", io.EOF}, {2, 0, "", nil}} {
		b := make([]byte, c.n)
		if n, err := p.ReadAt(ctx, "x", b, c.off); string(b[:n]) != c.want || err != c.err {
			t.Errorf("ReadAt(%d, %d) = %q, %v", c.off, c.n, b[:n], err)
		}
	}
}

func TestPutKeepsAttrsAndRemoveDropsThem(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	var wrote, read uint64
	e.ok(p.Put(ctx, "x", []byte("1"), librados.SetXattr("a", []byte("A")), librados.SetOmap("k", []byte("K"))))
	e.ok(p.Put(ctx, "x", []byte("2"), librados.VersionTo(&wrote)))
	read = wrote
	if _, err := p.Get(ctx, "absent", librados.VersionTo(&read)); !errors.Is(err, fs.ErrNotExist) || read != 0 {
		t.Fatalf("an absent object has version %d: %v", read, err)
	}
	e.ok(errOf(p.Get(ctx, "x", librados.IfXattr("a", []byte("A")), librados.IfOmap("k", []byte("K")), librados.VersionTo(&read))))
	if wrote == 0 || wrote != read {
		t.Fatalf("wrote version %d, read %d", wrote, read)
	}
	e.ok(errOf(p.Do(ctx, "x", librados.Remove(), librados.Create())))
	e.ok(errOf(p.Stat(ctx, "x", librados.IfXattrAbsent("a"), librados.IfOmapEmpty("", ""))))
}

func TestGuards(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	version, err := p.Do(ctx, "x", librados.SetXattr("a", []byte("1")), librados.SetOmap("k", nil))
	e.ok(err)
	for i, c := range []struct {
		guard             librados.Guard
		present, onAbsent bool
	}{
		{librados.IfExists(), true, false},
		{librados.IfAbsent(), false, true},
		{librados.IfVersion(version), true, false},
		{librados.IfVersion(0), false, true},
		{librados.IfXattr("a", []byte("1")), true, false},
		{librados.IfXattr("a", []byte("2")), false, false},
		{librados.IfXattrAbsent("a"), false, true},
		{librados.IfXattrAbsent("k"), true, true},
		{librados.IfOmap("k", nil), true, false},
		{librados.IfOmap("missing", nil), false, false},
		{librados.IfOmapAbsent("k"), false, true},
		{librados.IfOmapEmpty("a", "k"), true, true},
		{librados.IfOmapEmpty("k", ""), false, true},
	} {
		for name, holds := range map[string]bool{"x": c.present, "absent": c.onAbsent} {
			_, writeErr := p.Do(ctx, name, librados.IfOmapAbsent("other"), c.guard)
			_, readErr := p.Read(ctx, name, librados.IfOmapAbsent("other"), c.guard)
			for _, err := range []error{writeErr, readErr} {
				failed, ok := errors.AsType[*librados.GuardError](err)
				if ok == holds || ok != errors.Is(err, librados.ErrGuard) || ok && failed.Index != 1 {
					t.Errorf("guard %d on %s: %v", i, name, err)
				}
			}
		}
	}
	e.fails(p.Put(ctx, "x", []byte("no"), librados.IfAbsent(), librados.SetXattr("a", nil)), fs.ErrExist, "the object exists")
	e.fails(p.Append(ctx, "absent", []byte("no"), librados.IfExists()), fs.ErrNotExist)
	if info := e.stat("x"); info.Version != version {
		t.Fatalf("ops that changed nothing moved the version from %d to %d", version, info.Version)
	}
}

func TestCompareAndSwapLosesNoUpdate(t *testing.T) {
	e := newEnv(t)
	e.put("n", "0")
	var g errgroup.Group
	for _, p := range []*librados.Pool{e.pool, e.pool, e.other().pool, e.other().pool} {
		g.Go(func() error {
			for done := 0; done < 10; {
				var version uint64
				text, err := p.Get(e.ctx, "n", librados.VersionTo(&version))
				n, parseErr := strconv.Atoi(string(text))
				if err := cmp.Or(err, parseErr); err != nil {
					return err
				}
				if err := p.Put(e.ctx, "n", fmt.Append(nil, n+1), librados.IfVersion(version)); err == nil {
					done++
				} else if !errors.Is(err, librados.ErrGuard) {
					return err
				}
			}
			return nil
		})
	}
	e.ok(g.Wait())
	e.holds("n", []byte("40"))
}

func TestEffectsAndCompoundRead(t *testing.T) {
	e := newEnv(t)
	const block = 64 << 10
	data := random(1, 3*block)
	version, err := e.pool.Do(e.ctx, "x",
		librados.Replace(data[:block]), librados.Append(data[block:]), librados.Zero(block, block), librados.Truncate(4*block),
		librados.SetXattr("a", []byte("1")), librados.SetXattr("empty", nil), librados.SetXattr("b", nil), librados.RemoveXattr("b"),
		librados.SetOmap("1", []byte("one")), librados.SetOmap("2", nil), librados.SetOmap("3", nil), librados.SetOmap("4", nil),
		librados.SetOmap("5", []byte("five")), librados.SetOmap("6", nil), librados.RemoveOmapRange("2", "4"), librados.RemoveOmap("4"))
	e.ok(err)

	var front, back, empty, missing []byte
	var extents []librados.Extent
	var xattrs, keys, none map[string][]byte
	var page librados.Page
	info, err := e.pool.Read(e.ctx, "x",
		librados.ReadData(&front, 0, 10), librados.ReadOmapKeys(&none), librados.ReadOmapKeys(&keys, "5", "2", "1"),
		librados.ReadData(&back, 2*block, math.MaxInt64), librados.ReadExtents(&extents, 0, math.MaxInt64),
		librados.ReadXattrs(&xattrs), librados.ReadXattr(&empty, "empty"), librados.ReadXattr(&missing, "b"),
		librados.ReadOmapRange(&page, "", "", 2))
	e.ok(err)
	e.same(front, data[:10])
	e.same(back, append(data[2*block:], make([]byte, block)...))
	got := []any{info.Version, info.Size, extents, xattrs, keys, none, empty, missing, page}
	want := []any{
		version, int64(4 * block), []librados.Extent{{0, block}, {2 * block, block}},
		map[string][]byte{"a": []byte("1"), "empty": {}}, map[string][]byte{"1": []byte("one"), "5": []byte("five")},
		map[string][]byte{}, []byte{}, []byte(nil),
		librados.Page{Entries: []librados.Entry{{"1", []byte("one")}, {"5", []byte("five")}}, More: true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func TestXattrs(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	e.fails(p.RemoveXattr(ctx, "x", "a"), fs.ErrNotExist, "no such object")
	e.fails(errOf(p.GetXattr(ctx, "x", "a")), fs.ErrNotExist)

	// More than fits one reply.
	want := map[string][]byte{}
	for i := range 70 {
		name := fmt.Sprint("a", i)
		want[name] = random(uint64(i), rados.MaxXattrValue)
		e.ok(p.SetXattr(ctx, "x", name, want[name]))
	}
	e.ok(p.RemoveXattr(ctx, "x", "a7"))
	delete(want, "a7")
	e.fails(errOf(p.GetXattr(ctx, "x", "a7")), librados.ErrNoXattr, "a7")
	value, err := p.GetXattr(ctx, "x", "a8")
	e.ok(err)
	e.same(value, want["a8"])
	if got, err := p.Xattrs(ctx, "x"); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d xattrs, %v; want %d", len(got), err, len(want))
	}
}

func TestOmap(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	e.fails(p.RemoveOmap(ctx, "x", []string{"k"}), fs.ErrNotExist)
	for _, err := range p.Omap(ctx, "x") {
		e.fails(err, fs.ErrNotExist)
	}
	model := map[string][]byte{"": []byte("least"), "\xff": {}, "\xff\xff": {1}, "k": {2}}
	for i := range 1500 {
		model[fmt.Sprint("k", i)] = fmt.Append(nil, i)
	}
	e.ok(p.SetOmap(ctx, "x", model))
	e.ok(p.RemoveOmap(ctx, "x", []string{"k10", "never"}))
	delete(model, "k10")
	if got, err := p.GetOmap(ctx, "x", []string{"k10", "k11"}); err != nil || !reflect.DeepEqual(got, map[string][]byte{"k11": []byte("11")}) {
		t.Fatalf("got %q, %v", got, err)
	}
	for _, c := range []struct{ prefix, after string }{{"", "-"}, {"", ""}, {"k1", "-"}, {"k1", "k13"}, {"\xff", "-"}, {"k1", "z"}} {
		opts := []librados.ListOption{librados.Prefix(c.prefix)}
		if c.after != "-" {
			opts = append(opts, librados.After(c.after))
		}
		var want []librados.Entry
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if strings.HasPrefix(key, c.prefix) && (c.after == "-" || key > c.after) {
				want = append(want, librados.Entry{Key: key, Value: model[key]})
			}
		}
		if got := all(e, p.Omap(ctx, "x", opts...)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %d entries, want %d", c, len(got), len(want))
		}
	}
}

func TestListAndNamespaces(t *testing.T) {
	e := newEnv(t)
	// Two PGs, so that each takes more than a page.
	pool, err := e.client.CreatePool(e.ctx, e.pool.Name()+"-list", poolOptions(2)...)
	e.ok(err)
	defer func() { e.ok(e.client.RemovePool(e.ctx, pool.Name())) }()
	inner, err := e.client.Pool(e.ctx, pool.Name(), librados.InNamespace("inner"))
	e.ok(err)
	if got := all(e, pool.List(e.ctx)); got != nil {
		t.Fatalf("a new pool lists %q", got)
	}

	names := []string{"\x00", "\xff/ \n", strings.Repeat("n", rados.MaxName)}
	for i := range 1300 {
		names = append(names, fmt.Sprint("o", i))
	}
	var g errgroup.Group
	g.SetLimit(64)
	for _, p := range []*librados.Pool{pool, inner} {
		for _, name := range names {
			g.Go(func() error { return p.Put(e.ctx, name, []byte(p.Namespace())) })
		}
	}
	e.ok(g.Wait())
	for _, p := range []*librados.Pool{pool, inner} {
		slices.SortFunc(names, func(a, b string) int {
			return cmp.Compare(rados.HashName(p.Namespace(), a), rados.HashName(p.Namespace(), b))
		})
		data, err := p.Get(e.ctx, "o1")
		e.ok(err)
		e.same(data, []byte(p.Namespace()))
		check := func(want []string, opts ...librados.ListOption) {
			t.Helper()
			if got := all(e, p.List(e.ctx, opts...)); !slices.Equal(got, want) {
				t.Fatalf("listed %d names, want %d, in hash order", len(got), len(want))
			}
		}
		check(names)
		check(slices.DeleteFunc(slices.Clone(names), func(s string) bool { return !strings.HasPrefix(s, "o12") }), librados.Prefix("o12"))
		check(names[701:], librados.After(names[700]))
		e.ok(p.Remove(e.ctx, names[100]))
		check(names[101:], librados.After(names[100]))
	}
	e.fails(errOf(pool.With(librados.InNamespace("\x00parts"))), fs.ErrInvalid, "reserved")
}

func TestLimitsAndBadArguments(t *testing.T) {
	e := newEnv(t)
	ctx, p := e.ctx, e.pool
	long := strings.Repeat
	huge := make([]byte, rados.MaxObject+1)
	version, err := p.Do(ctx, "x", librados.WriteAt([]byte("!"), rados.MaxObject-1),
		librados.SetXattr(long("n", rados.MaxXattrName), huge[:rados.MaxXattrValue]),
		librados.SetOmap(long("k", rados.MaxOmapKey), huge[:rados.MaxOmapValue]))
	e.ok(err)
	tooMuch, tooMany := map[string][]byte{}, make([]string, rados.MaxSteps+1)
	for i := range 5 {
		tooMuch[fmt.Sprint(i)] = huge[:1<<20]
	}
	for _, c := range []struct {
		err   error
		limit string
	}{
		{p.Put(ctx, long("n", rados.MaxName+1), nil), "2,048 bytes"},
		{errOf(p.PutFrom(ctx, long("n", rados.MaxName+1), noise(0))), "2,048 bytes"},
		{errOf(p.Locate(long("n", rados.MaxName+1))), "2,048 bytes"},
		{p.Put(ctx, "x", huge), "128 MiB"},
		{p.WriteAt(ctx, "x", huge[:2], rados.MaxObject-1), "128 MiB"},
		{p.WriteAt(ctx, "x", huge[:2], math.MaxInt64), "128 MiB"},
		{p.Append(ctx, "x", huge[:1]), "128 MiB"},
		{errOf(p.Do(ctx, "x", librados.Truncate(rados.MaxObject+1))), "128 MiB"},
		{p.SetXattr(ctx, "x", long("n", rados.MaxXattrName+1), nil), "255 bytes"},
		{p.SetXattr(ctx, "x", "a", huge[:rados.MaxXattrValue+1]), "64 KiB"},
		{p.SetOmap(ctx, "x", map[string][]byte{long("k", rados.MaxOmapKey+1): nil}), "4 KiB"},
		{p.SetOmap(ctx, "x", map[string][]byte{"k": huge[:rados.MaxOmapValue+1]}), "1 MiB"},
		{p.SetOmap(ctx, "x", tooMuch), "4 MiB"},
		{errOf(p.GetOmap(ctx, "x", tooMany)), "65,536"},
		{errOf(p.GetOmap(ctx, "x", slices.Repeat([]string{long("k", rados.MaxOmapKey)}, 9))), "8 MiB"},
		{errOf(p.With(librados.InNamespace(long("n", rados.MaxNamespace+1)))), "255 bytes"},
	} {
		e.fails(c.err, librados.ErrTooLarge, c.limit)
	}
	for _, err := range []error{
		p.Put(ctx, "", nil),
		errOf(p.Get(ctx, "")),
		p.WriteAt(ctx, "x", nil, -1),
		errOf(p.ReadAt(ctx, "x", huge[:1], -1)),
		errOf(p.Do(ctx, "x", librados.Zero(0, -1))),
		errOf(p.Do(ctx, "x", librados.Effect{})),
		errOf(p.PutFrom(ctx, "x", noise(0), librados.Truncate(1))),
		p.SetXattr(ctx, "x", "", nil),
		errOf(p.With(librados.InSession(e.other().client.NewSession()))),
		e.client.Fence(ctx, 0),
	} {
		e.fails(err, fs.ErrInvalid)
	}

	ended, cancel := context.WithCancel(ctx)
	cancel()
	e.fails(p.Put(ended, "x", nil), context.Canceled)
	e.fails(errOf(p.PutFrom(ended, "x", noise(0))), context.Canceled)
	e.fails(errOf(p.Get(ended, "x")), context.Canceled)
	e.fails(errOf(e.client.Pool(ended, p.Name())), context.Canceled)
	if info := e.stat("x"); info.Version != version || info.Size != rados.MaxObject {
		t.Fatalf("refused calls left %+v", info)
	}
}
