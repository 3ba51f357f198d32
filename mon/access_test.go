package mon

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

func (c *cluster) holder(keys *auth.Keys) *monclient.Client {
	mc := monclient.New(c.Monitors, keys, nil)
	c.t.Cleanup(func() { mc.Close() })
	return mc
}

func (c *cluster) grant(admin *monclient.Client, name string, grants ...clustermap.Grant) *auth.Keys {
	c.t.Helper()
	return ok(admin.CreateKey(c.ctx, monproto.CreateKey{Name: name, Role: rados.KeyClient, Grants: grants}))(c.t)
}

func TestGrantsAtTheMonitors(t *testing.T) {
	c := newCluster(t, 1)
	admin, osd := c.client(adminKey), c.bootOSD(0)
	p := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1, PGs: 1}))(t).ID
	q := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "q", Size: 1, PGs: 1}))(t).ID
	tenant := c.holder(c.grant(admin, "tenant", clustermap.Grant{Pool: p, Namespace: new("a")}))
	reader := c.holder(c.grant(admin, "reader", clustermap.Grant{Pool: p, ReadOnly: true}))
	node := c.client(auth.Identity{Role: auth.Node, Name: "host"})
	a := namespaces.Place{Pool: p, Namespace: "a"}

	_, err := reader.Fence(c.ctx, 1)
	wantError(t, err, fs.ErrPermission, "read-only")
	_, err = node.Fence(c.ctx, 1)
	wantError(t, err, fs.ErrPermission, "a client's or an admin's key")
	for _, beyond := range []namespaces.Place{{Pool: p, Whole: true}, {Pool: p}, {Pool: p, Namespace: "b"}, {Pool: q, Namespace: "a"}} {
		_, err = tenant.Fence(c.ctx, 1, a, beyond)
		wantError(t, err, fs.ErrPermission, "does not open")
	}
	if ok(tenant.Fence(c.ctx, 1))(t); !slices.Equal(tenant.Map().Fence(1).Scope, []namespaces.Place{a}) {
		t.Errorf("the fence is %+v", tenant.Map().Fence(1))
	}

	snapshot := func(pool rados.PoolID, namespace string) monproto.CreateSnapshot {
		return monproto.CreateSnapshot{Pool: pool, Set: clustermap.SetOf(namespace, "s"), Of: monproto.SetName{Namespace: namespace, Name: "s"}}
	}
	own, others := snapshot(p, ".rbd/a"), snapshot(p, "b")
	ok(tenant.CreateSnapshot(c.ctx, own))(t)
	ok(admin.CreateSnapshot(c.ctx, others))(t)
	for _, try := range []struct {
		who  *monclient.Client
		req  monproto.CreateSnapshot
		want error
	}{
		{reader, own, fs.ErrPermission},
		{tenant, others, fs.ErrPermission},
		{tenant, snapshot(q, "a"), fs.ErrPermission},
		{tenant, monproto.CreateSnapshot{Pool: p, Name: "whole"}, fs.ErrPermission},
		{tenant, monproto.CreateSnapshot{Pool: p, Set: others.Set}, fs.ErrPermission},
		{tenant, monproto.CreateSnapshot{Pool: p, Set: others.Set, Of: own.Of}, fs.ErrInvalid},
	} {
		_, err := try.who.CreateSnapshot(c.ctx, try.req)
		wantError(t, err, try.want, "")
		wantError(t, try.who.RemoveSnapshots(c.ctx, monproto.RemoveSnapshots{Pool: try.req.Pool, Set: try.req.Set, Of: try.req.Of}), try.want, "")
	}
	check(t, tenant.RemoveSnapshots(c.ctx, monproto.RemoveSnapshots{Pool: p, Set: own.Set, Of: own.Of}))
	if left := tenant.Map().Snapshots; len(left) != 1 || left[0].Set != others.Set {
		t.Errorf("the snapshots are %+v", left)
	}

	report := osd.peer(c)
	report.PGs[0].Damage = []monproto.Damage{{Namespace: "a", Name: "mine"}, {Namespace: "b", Name: "private"}}
	check(t, osd.Report(c.ctx, report))
	for who, want := range map[*monclient.Client]struct{ pools, damaged int }{admin: {2, 2}, reader: {1, 2}, tenant: {1, 1}, node: {2, 0}} {
		status := ok(who.Status(c.ctx))(t)
		text := checkText(status, checkObjectDamaged)
		if len(status.Pools) != want.pools || text == "" || strings.Contains(text, "private") != (who == admin) {
			t.Errorf("want %+v, and the status is %+v", want, status)
		}
		if pgs := ok(who.PGs(c.ctx, p, 0, 1))(t); len(pgs[0].Damage) != want.damaged {
			t.Errorf("want %+v, and the PGs are %+v", want, pgs)
		}
	}
	_, err = tenant.PGs(c.ctx, q, 0, 1)
	wantError(t, err, fs.ErrPermission, `does not open pool "q"`)
	if pools := ok(tenant.Usage(c.ctx))(t).Pools; len(pools) != 1 || pools[0].ID != p {
		t.Errorf("the usage has %+v", pools)
	}

	for _, who := range []*monclient.Client{tenant, node} {
		_, err = who.CreateKey(c.ctx, monproto.CreateKey{Name: "more", Role: rados.KeyAdmin})
		wantError(t, err, fs.ErrPermission, "an admin's key")
		_, err = who.RevokeKey(c.ctx, 2)
		wantError(t, err, fs.ErrPermission, "an admin's key")
		_, err = who.Audit(c.ctx)
		wantError(t, err, fs.ErrPermission, "an admin's key")
	}
	_, err = node.AddOSD(c.ctx, "another", auth.NewSecret())
	wantError(t, err, fs.ErrPermission, "its own host")
}

func TestRevocationAtTheMonitors(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	keys := ok(admin.CreateKey(c.ctx, monproto.CreateKey{Name: "ann", Role: rados.KeyAdmin}))(t)
	dial := func(keys *auth.Keys, id int) (*wire.Client, error) {
		return wire.DialClient(c.ctx, c.Monitors[id], wire.DialOptions{Keys: keys, Want: auth.AnyMon()})
	}
	var conns []*wire.Client
	for id := range c.mons {
		conns = append(conns, ok(dial(keys, id))(t)) // A follower may have to wait for the map.
	}
	ann := c.holder(keys)
	ok(ann.RevokeKey(c.ctx, keys.Identity().Serial()))(t)
	for id, conn := range conns {
		c.eventually("the connection is closed", func() bool { return conn.Err() != nil })
		_, err := dial(keys, id)
		wantError(t, err, fs.ErrPermission, "the key ann was revoked")
	}
	_, err := ann.Status(c.ctx)
	wantError(t, err, fs.ErrPermission, "the key ann was revoked")

	// Neither a monitor that is away nor a new key of the same name changes that.
	ok(admin.CreateKey(c.ctx, monproto.CreateKey{Name: "ann", Role: rados.KeyAdmin}))(t)
	c.stop((c.leader() + 1) % 3)
	wantError(t, c.holder(keys).Connect(c.ctx), fs.ErrPermission, "the key ann was revoked")

	_, err = dial(c.keys(auth.Identity{Role: auth.Admin, ID: 99, Name: "lost"}), int(c.leader()))
	wantError(t, err, fs.ErrPermission, "does not know the key lost")
}

func TestTokensAtTheMonitors(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	token := func(life time.Duration) auth.Token {
		token, _, err := admin.CreateToken(c.ctx, monproto.JoinOSD, life)
		check(t, err)
		return token
	}
	refused := func(token auth.Token, text string) {
		t.Helper()
		_, _, err := monclient.Join(c.ctx, token, "second", auth.NewSecret())
		if wantError(t, err, fs.ErrPermission, text); strings.Contains(err.Error(), token.Text()[30:50]) {
			t.Errorf("the error shows the token: %v", err)
		}
	}
	brief, good, secret := token(time.Second), token(time.Hour), auth.NewSecret()

	guest := ok(wire.DialClient(c.ctx, c.Monitors[c.leader()], wire.DialOptions{Keys: ok(good.Keys())(t), Want: auth.AnyMon()}))(t)
	_, err := monproto.SubscribeCall.Call(c.ctx, guest, monproto.Subscribe{})
	wantError(t, err, fs.ErrPermission, "any key")
	if _, err = monproto.JoinCall.Call(c.ctx, guest, monproto.Join{Host: strings.Repeat("h", maxGuestFrame)}); err == nil || guest.Err() == nil {
		t.Errorf("a large request of a guest gives %v", err)
	}

	keys, _, err := monclient.Join(c.ctx, good, "first", secret)
	check(t, err)
	ok(c.holder(keys).AddOSD(c.ctx, "first", auth.NewSecret()))(t)
	refused(good, "used by host first")

	revoked := token(time.Hour)
	check(t, admin.RevokeToken(c.ctx, revoked.Public()))
	refused(revoked, "revoked")
	refused(c.keys(adminKey).NewToken(c.Monitors), "revoked")
	refused(ok(ok(auth.NewCA(rados.NewUUID()))(t).Issue(adminKey))(t).NewToken(c.Monitors), "another cluster")
	c.eventually("the token expires", func() bool {
		list := ok(admin.Tokens(c.ctx))(t)
		return list.Now >= list.Tokens[0].Expires
	})
	refused(brief, "expired")

	// The audit log has the guest and the host too, and outlives its leader.
	c.stop(c.leader())
	var got []string
	for _, e := range ok(admin.Audit(c.ctx))(t) {
		role, _, _ := strings.Cut(e.By, ".")
		got = append(got, role+" "+strings.Fields(e.Change)[0])
	}
	want := []string{"admin create-token", "admin create-token", "token join", "node add-osd", "admin create-token", "admin revoke-token"}
	if !slices.Equal(got, want) {
		t.Errorf("the audit log has %q", got)
	}
}

func TestNewerStoreIsRefusedUntouched(t *testing.T) {
	c := newCluster(t, 1)
	ok(c.client(adminKey).Fence(c.ctx, 1))(t)
	c.stop(0)
	dir := c.MonDir(0)
	digests := func() map[string][32]byte {
		sums := map[string][32]byte{}
		for _, path := range ok(filepath.Glob(filepath.Join(dir, storeDir, "*")))(t) {
			sums[path] = sha256.Sum256(ok(os.ReadFile(path))(t))
		}
		return sums
	}
	file := filepath.Join(dir, storeDir, formatsFile)
	ours := ok(os.ReadFile(file))(t)
	for _, text := range []string{"store 99\nstate 1\n", "store 1\nstate 99\n", string(ours) + "more 1\n", "?"} {
		check(t, os.WriteFile(file, []byte(text), 0o600))
		before := digests()
		_, err := Start(c.ctx, Config{Dir: dir})
		wantError(t, err, rados.Unsupported, "run a newer shoal")
		wantError(t, Format(Config{Dir: dir}), fs.ErrExist, "")
		if !maps.Equal(digests(), before) {
			t.Errorf("refusing %q changed the store", text)
		}
	}
	check(t, os.WriteFile(file, []byte("store 0\nstate 0\n"), 0o600))
	c.start(0)
	if m := ok(c.client(adminKey).Refresh(c.ctx))(t); !m.Fenced(1) || !slices.Equal(ok(os.ReadFile(file))(t), ours) {
		t.Error("an older store was not taken over")
	}
}
