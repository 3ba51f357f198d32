package librados_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// keyed returns the same pool through a new key, in its namespace if it has one.
func (e *env) keyed(name string, g librados.Grant, opts ...librados.ConnectOption) *env {
	e.Helper()
	g.Pool = e.pool.Name()
	config, err := e.cluster.Client().CreateKey(e.ctx, g.Pool+name, librados.KeyGrants(g))
	e.ok(err)
	if text := fmt.Sprintf("%v %+v %#v", config, config, config); strings.Contains(text, "PRIVATE") {
		e.Error("printing a Config shows its key")
	}
	o := *e
	o.client, err = librados.ConnectConfig(e.ctx, config, opts...)
	e.ok(err)
	e.Cleanup(func() { e.ok(o.client.Close()) })
	o.pool, err = o.client.Pool(e.ctx, g.Pool)
	e.ok(err)
	if g.Namespace != nil {
		return o.with(librados.InNamespace(*g.Namespace))
	}
	return &o
}

func TestAKeyForOneNamespace(t *testing.T) {
	e := newEnv(t, librados.WithPartSize(1000))
	longest := strings.Repeat("n", rados.MaxNamespace)
	tenant := e.keyed("tenant", librados.Grant{Namespace: &longest}, librados.WithPartSize(1000))
	reader := e.keyed("reader", librados.Grant{Namespace: &longest, ReadOnly: true})
	e.stream("big", random(1, 3000))
	e.stream("big", random(2, 3000))

	tenant.stream("big", random(3, 5000))
	tenant.stream("big", random(4, 2000))
	reader.holds("big", random(4, 2000))
	if names := all(e, reader.pool.List(e.ctx)); !slices.Equal(names, []string{"big"}) {
		t.Errorf("the namespace lists %q", names)
	}
	collects := func(who *env, want int64) {
		t.Helper()
		if n, err := who.pool.Collect(e.ctx, librados.SkipGrace()); n != want || err != nil {
			t.Errorf("collected %d parts, %v; want %d", n, err, want)
		}
	}
	collects(reader, 0)
	collects(tenant, 5)
	tenant.ok(tenant.pool.Remove(e.ctx, "big"))
	collects(e, 3+2)

	set := tenant.with(librados.InSnapshotSet("s"))
	set.put("o", "old")
	snap, err := set.pool.CreateSnapshot(e.ctx, "")
	e.ok(err)
	set.put("o", "new")
	reader.with(librados.InSnapshotSet("s"), librados.AtSnapshot(snap.ID)).holds("o", []byte("old"))
	e.ok(set.pool.RemoveSnapshots(e.ctx))

	lock, err := tenant.pool.Lock(e.ctx, "o")
	e.ok(err)
	e.fails(reader.pool.BreakLock(e.ctx, "o", lock.Session().ID()), fs.ErrPermission, "read-only")
	e.fails(errOf(reader.pool.TryLock(e.ctx, "p")), fs.ErrPermission, "read-only")
	e.fails(reader.pool.Put(e.ctx, "o", nil), fs.ErrPermission, "read-only")
	e.fails(errOf(reader.pool.PutFrom(e.ctx, "o", bytes.NewReader(make([]byte, 9<<20)))), fs.ErrPermission, "read-only")
	e.ok(lock.Unlock(e.ctx))

	outside := tenant.with(librados.InNamespace("")).pool
	for _, err := range outside.List(e.ctx) {
		e.fails(err, fs.ErrPermission, "the default namespace")
	}
	for _, err := range []error{
		errOf(outside.Get(e.ctx, "big")), errOf(outside.Watch(e.ctx, "big")), errOf(outside.Notify(e.ctx, "big", nil)),
		errOf(outside.LockHolders(e.ctx, "big")), errOf(outside.Snapshots(e.ctx)), outside.Fence(e.ctx, 1),
	} {
		e.fails(err, fs.ErrPermission, "the default namespace")
	}
}

func TestAFenceStaysWithinItsKey(t *testing.T) {
	e := newEnv(t)
	tenant := e.keyed("tenant", librados.Grant{Namespace: new("a")})
	lock, err := e.pool.Lock(e.ctx, "o")
	e.ok(err)
	victim := e.with(librados.InSession(lock.Session()))
	e.ok(tenant.client.Fence(e.ctx, lock.Session().ID()))
	e.ok(errOf(e.client.Pools(e.ctx)))
	e.fails(victim.with(librados.InNamespace("a")).pool.Put(e.ctx, "o", nil), librados.ErrFenced)
	victim.put("o", "goes on")

	// Nor can the tenant have an admin's collector do it, or remove another's parts.
	e.ok(tenant.pool.ForgeIntent(e.ctx, "", lock.Session().ID()))
	e.ok(tenant.pool.ForgeIntent(e.ctx, "a", lock.Session().ID()))
	e.ok(errOf(e.other(librados.WithLiveness(time.Millisecond, time.Millisecond)).pool.Collect(e.ctx, librados.SkipGrace())))
	if n, err := e.pool.Intents(e.ctx); n != 1 || err != nil {
		t.Errorf("%d intents are left, %v; want the one that names another namespace", n, err)
	}
	e.ok(errOf(e.client.Pools(e.ctx)))
	victim.put("o", "and on")
	e.ok(lock.Err())
	e.ok(lock.Unlock(e.ctx))
}

func TestRevokedClientFailsPromptly(t *testing.T) {
	e := newEnv(t)
	app := e.keyed("app", librados.Grant{})
	watch, err := app.pool.Watch(e.ctx, "o")
	e.ok(err)
	app.put("o", "before")
	name := e.pool.Name() + "app"
	e.ok(e.client.RevokeKey(e.ctx, name))
	for _, err := range []error{
		app.pool.Put(e.ctx, "o", nil), errOf(app.pool.Get(e.ctx, "o")), errOf(watch.Next(e.ctx)), errOf(app.client.Status(e.ctx)),
	} {
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "the key "+name+" was revoked") {
			t.Errorf("got %v", err)
		}
	}
	e.holds("o", []byte("before"))
	e.fails(e.client.RevokeKey(e.ctx, name), fs.ErrNotExist, "no such key")
}
