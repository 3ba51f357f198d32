package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

func ok[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

type env struct {
	ctx     context.Context
	cluster *embedded.Cluster
	admin   *librados.Client
}

func newEnv(t *testing.T) *env {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	c := ok(embedded.Start(ctx, t.TempDir(), embedded.Monitors(1), embedded.OSDs(1), embedded.OSDSize(256<<20)))(t)
	t.Cleanup(func() { check(t, c.Close()) })
	return &env{ctx, c, c.Client()}
}

func (e *env) open(t *testing.T, s Source) *Keyring {
	k := ok(Open(e.ctx, s, nil))(t)
	t.Cleanup(k.Close)
	return k
}

func (e *env) holds(t *testing.T, k *Keyring, want librados.AccessKey) {
	t.Helper()
	if got := ok(k.Lookup(e.ctx, want.ID))(t); got != want {
		t.Errorf("got %v, want %v; the secrets are equal: %v", got, want, got.Secret == want.Secret)
	}
}

// tap counts the questions about unknown keys. When deaf, it hears of no change by itself.
type tap struct {
	Source
	deaf   bool
	checks atomic.Int64
}

func (s *tap) SyncAccessKeys(ctx context.Context, have *librados.AccessKeySet, opts ...librados.AccessKeyOption) (*librados.AccessKeySet, error) {
	switch {
	case len(opts) > 0 && s.deaf:
		<-ctx.Done()
		return nil, ctx.Err()
	case len(opts) == 0 && have != nil:
		s.checks.Add(1)
	}
	return s.Source.SyncAccessKeys(ctx, have, opts...)
}

func TestChangesAreInForceWhenTheyReturn(t *testing.T) {
	e := newEnv(t)
	source := &tap{Source: e.admin}
	rings := []*Keyring{e.open(t, source), e.open(t, source)}
	key := ok(e.admin.CreateAccessKey(e.ctx, "ann"))(t)
	if !regexp.MustCompile(`^[A-Z0-9]{20} [A-Z0-9]{40}$`).MatchString(key.ID + " " + key.Secret) {
		t.Errorf("the key is %q, %q", key.ID, key.Secret)
	}
	for i := range 20 {
		for _, k := range rings {
			e.holds(t, k, key)
		}
		old := key
		key = ok(e.admin.RotateAccessKey(e.ctx, []string{key.Name, key.ID}[i%2]))(t)
		if key.Secret == old.Secret || key.ID != old.ID || !key.Created.Equal(old.Created) {
			t.Fatalf("rotating %v gave %v, or kept its secret", old, key)
		}
	}
	if n := source.checks.Load(); n != 0 {
		t.Errorf("known keys cost %d round trips", n)
	}
	e.holds(t, rings[0], key)
	if listed := ok(e.admin.AccessKeys(e.ctx))(t); len(listed) != 1 || listed[0] != (librados.AccessKey{Name: "ann", ID: key.ID, Created: key.Created}) {
		t.Errorf("the list is %v, or has a secret", listed)
	}
	var said bytes.Buffer
	fmt.Fprintf(&said, "%v %+v %#v %s %+v %#v", key, &key, key, key, rings[0].set.Load(), rings[0].set.Load())
	slog.New(slog.NewJSONHandler(&said, nil)).Info("", "key", key)
	if strings.Contains(said.String(), key.Secret) {
		t.Errorf("the secret shows in %s", &said)
	}

	wantError(t, errOf(e.admin.CreateAccessKey(e.ctx, "ann")), fs.ErrExist)
	check(t, e.admin.RemoveAccessKey(e.ctx, "ann"))
	for _, err := range []error{
		errOf(rings[0].Lookup(e.ctx, key.ID)), errOf(rings[1].Lookup(e.ctx, key.ID)),
		errOf(e.admin.RotateAccessKey(e.ctx, "ann")), e.admin.RemoveAccessKey(e.ctx, key.ID),
	} {
		wantError(t, err, fs.ErrNotExist)
	}
}

func TestANewKeyWorksBeforeItsNoticeArrives(t *testing.T) {
	e := newEnv(t)
	k := e.open(t, &tap{Source: e.admin, deaf: true})
	e.holds(t, k, ok(e.admin.CreateAccessKey(e.ctx, "ann"))(t))
}

func TestUnknownKeysShareTheirQuestions(t *testing.T) {
	e := newEnv(t)
	source := &tap{Source: e.admin}
	k, start := e.open(t, source), time.Now()
	var wg sync.WaitGroup
	for i := range 500 {
		wg.Go(func() {
			for j := range 10 {
				wantError(t, errOf(k.Lookup(e.ctx, fmt.Sprintf("%010d%010d", i, j))), fs.ErrNotExist)
			}
		})
	}
	wg.Wait()
	if n, most := source.checks.Load(), int64(time.Since(start)/checkGap)+1; n > most {
		t.Errorf("the monitors were asked %d times, and the limit was %d", n, most)
	}
}

func TestWithoutMonitors(t *testing.T) {
	e := newEnv(t)
	key := ok(e.admin.CreateAccessKey(e.ctx, "ann"))(t)
	k := e.open(t, e.admin)
	check(t, e.cluster.StopMonitor(0))
	if _, err := k.Lookup(e.ctx, "UNKNOWN"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("nobody can tell whether the key exists, yet the error is %v", err)
	}
	e.holds(t, k, key) // Although it was never used.

	check(t, e.cluster.StartMonitor(e.ctx, 0))
	key = ok(e.admin.RotateAccessKey(e.ctx, "ann"))(t)
	for ok(k.Lookup(e.ctx, key.ID))(t) != key {
		check(t, e.ctx.Err())
		time.Sleep(time.Millisecond) // The new leader may not have met the gateway yet.
	}
}

func TestOnlyGatewaysReadSecrets(t *testing.T) {
	e := newEnv(t)
	ok(e.admin.CreatePool(e.ctx, "p", librados.PoolSize(1)))(t)
	connect := func(name string, opts ...librados.KeyOption) *librados.Client {
		config := ok(e.admin.CreateKey(e.ctx, name, append(opts, librados.KeyGrants(librados.Grant{Pool: "p"}))...))(t)
		c := ok(librados.ConnectConfig(e.ctx, config))(t)
		t.Cleanup(func() { check(t, c.Close()) })
		return c
	}
	key := ok(e.admin.CreateAccessKey(e.ctx, "ann"))(t)
	app, gateway := connect("app"), connect("gateway", librados.KeyS3Gateway())
	for _, err := range []error{
		errOf(Open(e.ctx, app, nil)), errOf(app.AccessKeys(e.ctx)),
		errOf(gateway.CreateAccessKey(e.ctx, "bob")), errOf(gateway.RotateAccessKey(e.ctx, "ann")), gateway.RemoveAccessKey(e.ctx, "ann"),
	} {
		wantError(t, err, fs.ErrPermission)
	}
	k := e.open(t, gateway)
	e.holds(t, k, key)

	check(t, e.admin.RevokeKey(e.ctx, "gateway"))
	select {
	case <-k.Done():
	case <-e.ctx.Done():
	}
	wantError(t, errOf(k.Lookup(e.ctx, key.ID)), fs.ErrPermission)
}
