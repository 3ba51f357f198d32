package librados_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestConnect(t *testing.T) {
	e := newEnv(t)
	t.Setenv("SHOAL_CONF", e.cluster.ConfPath())
	cfg, err := librados.LoadConfig("")
	e.ok(err)
	for _, connect := range []func(context.Context) (*librados.Client, error){
		func(ctx context.Context) (*librados.Client, error) { return librados.Connect(ctx, "") },
		func(ctx context.Context) (*librados.Client, error) { return librados.ConnectConfig(ctx, cfg) },
	} {
		ctx, cancel := context.WithCancel(e.ctx)
		c, err := connect(ctx)
		cancel()
		e.ok(err)
		p, err := c.Pool(e.ctx, e.pool.Name())
		e.ok(err)
		e.ok(p.Put(e.ctx, "x", nil))
		e.ok(c.Close())
		e.ok(c.Close())
		e.fails(p.Put(e.ctx, "x", nil), librados.ErrClosed)
		e.fails(errOf(p.PutFrom(e.ctx, "x", noise(0))), librados.ErrClosed)
		e.fails(errOf(c.Pool(e.ctx, p.Name())), librados.ErrClosed)
		e.fails(errOf(c.Status(e.ctx)), librados.ErrClosed)
	}

	missing := filepath.Join(t.TempDir(), "missing.conf")
	if _, err := librados.Connect(e.ctx, missing); err == nil || !strings.Contains(err.Error(), missing) {
		t.Fatalf("a missing file gives %v", err)
	}
	e.fails(errOf(librados.ConnectConfig(e.ctx, librados.Config{Monitors: cfg.Monitors, Key: "junk"})), fs.ErrPermission)

	ca, err := auth.NewCA(rados.NewUUID())
	e.ok(err)
	foreign, err := ca.Issue(auth.Identity{Role: auth.Admin, Name: "admin"})
	e.ok(err)
	_, err = librados.ConnectConfig(e.ctx, librados.Config{Monitors: cfg.Monitors, Key: string(foreign.Credentials())})
	e.fails(err, fs.ErrPermission, "another cluster")

	// A listener that never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	e.ok(err)
	defer silent.Close()
	brief, cancel := context.WithTimeout(e.ctx, 100*time.Millisecond)
	defer cancel()
	_, err = librados.ConnectConfig(brief, librados.Config{Monitors: []string{silent.Addr().String()}, Key: cfg.Key})
	e.fails(err, context.DeadlineExceeded, silent.Addr().String())
}

func TestAdmin(t *testing.T) {
	e := newEnv(t)
	ctx, c := e.ctx, e.client
	early := e.connect()
	p, err := c.CreatePool(ctx, "photos", librados.PoolSize(2), librados.PoolMinSize(1), librados.PoolPGs(4),
		librados.PoolAck(rados.AckAll), librados.PoolRule("replicated_rule"))
	e.ok(err)
	e.ok(errOf(early.Pool(ctx, "photos")))
	e.ok(p.Put(ctx, "x", []byte("x")))
	e.fails(errOf(c.CreatePool(ctx, "photos")), fs.ErrExist)
	e.fails(errOf(c.CreatePool(ctx, "odd", librados.PoolPGs(3))), fs.ErrInvalid)
	_, err = c.Pool(ctx, "fotos")
	if e.fails(err, librados.ErrNoPool, `did you mean "photos"`); errors.Is(err, fs.ErrNotExist) {
		t.Fatal("a missing pool passes for a missing object")
	}

	pools, err := early.Pools(ctx)
	e.ok(err)
	got := pools[len(pools)-1]
	if want := (librados.PoolInfo{ID: got.ID, Name: "photos", Size: 2, MinSize: 1, Ack: rados.AckAll, Rule: "replicated_rule", PGs: 4, TargetPGs: 4}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	if known, ok := early.LookupPool(p.ID()); !ok || known != got {
		t.Fatalf("looked up %+v, want %+v", known, got)
	}
	loc, err := p.Locate("x")
	if err != nil || loc.PG != clustermap.Of(early).Pool(got.ID).PGOf(rados.HashName("", "x")) || loc.PrimaryUpFrom == 0 || len(loc.OSDs) != 2 || !slices.Contains(loc.OSDs, loc.Primary) {
		t.Fatalf("Locate = %+v, %v", loc, err)
	}
	var last *rados.Status
	e.ok(c.WaitSettled(ctx, librados.OnStatus(func(s *rados.Status) { last = s })))
	if !last.Settled || len(last.OSDs) != 3 {
		t.Fatalf("settled with %+v", last)
	}

	e.ok(early.RemovePool(ctx, "photos"))
	e.fails(early.RemovePool(ctx, "photos"), librados.ErrNoPool)
	e.ok(errOf(c.CreatePool(ctx, "photos", librados.PoolPGs(1))))
	e.fails(errOf(p.Get(ctx, "x")), librados.ErrNoPool)
	e.fails(p.Put(ctx, "x", nil), librados.ErrNoPool)
	e.fails(errOf(p.Locate("x")), librados.ErrNoPool)
	for _, err := range p.List(ctx) {
		e.fails(err, librados.ErrNoPool)
	}
	e.ok(c.RemovePool(ctx, "photos"))
}

func TestFencing(t *testing.T) {
	e := newEnv(t, smallParts)
	session, bystander := e.client.NewSession(), e.client.NewSession()
	owner := e.with(librados.InSession(session))
	owner.put("x", "owner")
	input, result := owner.stall(e.ctx, "x", 3)

	rival := e.other()
	e.ok(rival.client.Fence(e.ctx, session.ID()))
	e.ok(rival.client.Fence(e.ctx, session.ID()))
	rival.put("x", "rival")
	e.fails(owner.pool.Put(e.ctx, "x", []byte("late")), librados.ErrFenced)
	e.fails(errOf(owner.pool.Get(e.ctx, "x")), librados.ErrFenced)
	e.ok(input.Close())
	e.fails(<-result, librados.ErrFenced)
	e.awaitHidden(0, 0)
	e.holds("x", []byte("rival"))

	spared := e.with(librados.InSession(bystander))
	spared.put("x", "bystander")
	e.ok(bystander.Close(e.ctx))
	e.fails(spared.pool.Put(e.ctx, "x", nil), librados.ErrFenced)
	if _, err := e.client.Pools(e.ctx); err != nil || clustermap.Of(e.client).Fenced(bystander.ID()) {
		t.Fatalf("a session with nothing unanswered was fenced, or %v", err)
	}
}

func TestClientLinksNoDaemon(t *testing.T) {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", ".")
		cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS="+goos), os.Stderr
		out, err := cmd.Output()
		if err != nil || !strings.Contains(string(out), "shoal/internal/wire\n") {
			t.Fatalf("go list: %v\n%s", err, out)
		}
		for _, heavy := range []string{"pebble", "badger", "etcd", "shoal/osd\n", "shoal/mon\n"} {
			if strings.Contains(string(out), heavy) {
				t.Errorf("on %s the client links %q", goos, heavy)
			}
		}
	}
}
