package librados_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestListOfManySparsePGs(t *testing.T) {
	const pgs = 128
	e := newEnv(t)
	pool, err := e.client.CreatePool(e.ctx, e.pool.Name()+"-sparse", librados.PoolPGs(pgs))
	e.ok(err)
	defer func() { e.ok(e.client.RemovePool(e.ctx, pool.Name())) }()
	check := func(want []string, wantPages int, opts ...librados.ListOption) {
		t.Helper()
		pages := 0
		got := all(e, pool.List(e.ctx, append(opts, librados.OnPage(func() { pages++ }))...))
		if !slices.Equal(got, want) || pages != wantPages {
			t.Fatalf("listed %q in %d pages, want %q in %d", got, pages, want, wantPages)
		}
	}
	check(nil, pgs)

	var names []string
	for i := range 60 {
		names = append(names, fmt.Sprint("o", i))
		e.ok(pool.Put(e.ctx, names[i], nil))
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(rados.HashName("", a), rados.HashName("", b)) })
	check(names, pgs)
	check(nil, pgs, librados.Prefix("none"))
	at, err := pool.Locate(names[20])
	e.ok(err)
	check(names[21:], pgs-at.PG.Index(), librados.After(names[20]))
	for name, err := range pool.List(e.ctx) {
		if e.ok(err); name == names[30] {
			break // With requests under way.
		}
	}
}
