package monstate

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

func commits(t *testing.T, s *State, c Command) Result {
	t.Helper()
	r := s.Apply(c)
	if r.Err != nil {
		t.Fatal(r.Err)
	}
	return r
}

func newKey(name string, public byte, grants ...clustermap.Grant) Command {
	req := &monproto.CreateKey{Name: name, Role: rados.KeyClient, Grants: grants, Public: clustermap.PublicKey{public}}
	if grants == nil {
		req.Role = rados.KeyAdmin
	}
	return Command{CreateKey: req}
}

func revoke(serial clustermap.KeySerial) Command {
	return Command{RevokeKey: &monproto.RevokeKey{Serial: serial}}
}

func TestKeysComeAndGo(t *testing.T) {
	s := cluster(t, 3)
	whole := clustermap.Grant{Pool: firstPG(t, s).Pool}
	in := func(namespace string) clustermap.Grant {
		return clustermap.Grant{Pool: whole.Pool, Namespace: &namespace}
	}
	first := commits(t, s, newKey("app", 1, whole))
	if again := commits(t, s, newKey("app", 1, whole)); again.Key.Serial != first.Key.Serial || again.Epoch != first.Epoch {
		t.Errorf("a retry gives %+v, not %+v", again, first)
	}
	refuses(t, s, rados.Exists, "key revoke app", newKey("app", 2, whole))
	refuses(t, s, rados.Invalid, "letters", newKey("a b", 2, whole))
	refuses(t, s, rados.NoPool, "no pool 9", newKey("b", 2, clustermap.Grant{Pool: 9}))
	refuses(t, s, rados.TooLarge, "64", newKey("b", 2, slices.Repeat([]clustermap.Grant{whole}, rados.MaxGrants+1)...))
	refuses(t, s, rados.TooLarge, "255", newKey("b", 2, in(strings.Repeat("n", 256))))
	for _, annex := range []string{".rbd", ".rbd/x", "\x00parts", "\x00intents"} {
		refuses(t, s, rados.Invalid, "belongs to another", newKey("b", 2, in(annex)))
	}
	for text, req := range map[string]monproto.CreateKey{
		"at least one":      {Role: rados.KeyClient},
		"cannot be limited": {Role: rados.KeyAdmin, Grants: []clustermap.Grant{whole}},
		"not for":           {Role: rados.KeyNode},
	} {
		req.Name = "b"
		refuses(t, s, rados.Invalid, text, Command{CreateKey: &req})
	}

	refuses(t, s, rados.Invalid, "no key 0", revoke(0))
	refuses(t, s, rados.Invalid, "no key 2", revoke(2))
	if a, b := commits(t, s, revoke(1)), commits(t, s, revoke(1)); a.Epoch != b.Epoch {
		t.Errorf("revoking twice gives epochs %d and %d", a.Epoch, b.Epoch)
	}
	commits(t, s, newKey("app", 1, in("")))
	m := ok(Restore(ok(s.Snapshot())(t)))(t).Map()
	if !m.KeyRevoked(1) || m.KeyRevoked(2) || m.KeyRevoked(3) || m.Key(2).Grants[0].Place() != (namespaces.Place{Pool: whole.Pool}) {
		t.Errorf("the keys are %+v", m.Keys)
	}
}

func hostCluster() *State {
	return New(rados.UUID{9}, rados.WireSecure, []clustermap.Mon{{Addr: "127.0.0.1:6000", Host: "first"}})
}

func TestTheLastAdminStays(t *testing.T) {
	s := hostCluster()
	commits(t, s, newKey("a", 1))
	refuses(t, s, rados.Guard, "last admin", revoke(1))
	commits(t, s, newKey("b", 2))
	commits(t, s, revoke(1))
	refuses(t, s, rados.Guard, "last admin", revoke(2))
}

func newToken(now time.Duration, n int, role monproto.JoinRole, life time.Duration) Command {
	return Command{Now: now.Milliseconds(), CreateToken: &monproto.CreateToken{Public: clustermap.PublicKey{byte(n), byte(n >> 8)}, Role: role, Life: life}}
}

func joining(now time.Duration, token byte, host string, public byte) Command {
	return Command{Now: now.Milliseconds(), Join: &Join{clustermap.PublicKey{token}, monproto.Join{Host: host, Public: clustermap.PublicKey{public}}}}
}

func TestTokensAreGoodOnceAndForAWhile(t *testing.T) {
	s := hostCluster()
	refuses(t, s, rados.Invalid, "auto, mon or osd", newToken(0, 1, "root", time.Hour))
	refuses(t, s, rados.Invalid, "30 days", newToken(0, 1, monproto.JoinOSD, 31*24*time.Hour))
	refuses(t, s, rados.Permission, "revoked", joining(0, 1, "a", 1))
	for n := 1; n <= 3; n++ {
		commits(t, s, newToken(0, n, monproto.JoinOSD, time.Hour))
	}
	if again := commits(t, s, newToken(time.Minute, 1, monproto.JoinMon, time.Hour)).Token; again != s.Tokens()[0] || len(s.Tokens()) != 3 {
		t.Errorf("a retry changed the tokens to %+v", s.Tokens())
	}
	refuses(t, s, rados.Invalid, "letters", joining(0, 1, "a/b", 1))
	k := commits(t, s, joining(time.Hour-time.Millisecond, 1, "a", 1)).Key
	if again := commits(t, s, joining(2*time.Hour, 1, "a", 1)).Key; k.Role != rados.KeyNode || !reflect.DeepEqual(again, k) {
		t.Errorf("the host got %+v, and then %+v", k, again)
	}
	refuses(t, s, rados.Permission, "used by host a", joining(0, 1, "a", 2))
	refuses(t, s, rados.Permission, "used by host a", joining(0, 1, "b", 1))
	refuses(t, s, rados.Exists, "host named a", joining(0, 2, "a", 2))
	refuses(t, s, rados.Permission, "expired", joining(time.Hour, 2, "b", 2))
	commits(t, s, Command{RevokeToken: &monproto.RevokeToken{Public: clustermap.PublicKey{3}}})
	refuses(t, s, rados.Permission, "revoked", joining(0, 3, "b", 2))

	commits(t, s, revoke(k.Serial))
	refuses(t, s, rados.Permission, "used by host a", joining(0, 1, "a", 1))
	if commits(t, s, newToken(time.Hour+tokenMemory, 4, monproto.JoinOSD, time.Hour)); len(s.Tokens()) != 1 {
		t.Errorf("old tokens stay: %+v", s.Tokens())
	}
}

func TestAutomaticTokensMakeThreeMonitors(t *testing.T) {
	s := hostCluster()
	for i, want := range []rados.KeyRole{rados.KeyAdmin, rados.KeyAdmin, rados.KeyNode} {
		commits(t, s, newToken(0, i, monproto.JoinAuto, time.Hour))
		if k := commits(t, s, joining(0, byte(i), fmt.Sprint("h", i), byte(i))).Key; k.Role != want {
			t.Errorf("host %d got the role %s, want %s", i, k.Role, want)
		}
	}
}

func TestTokensAreBounded(t *testing.T) {
	s := hostCluster()
	for n := range maxTokens {
		commits(t, s, newToken(0, n, monproto.JoinOSD, time.Hour))
	}
	refuses(t, s, rados.TooLarge, "1024 tokens", newToken(0, maxTokens, monproto.JoinOSD, time.Hour))
	commits(t, s, newToken(time.Hour, maxTokens, monproto.JoinOSD, time.Hour))
}

func TestFencesWiden(t *testing.T) {
	s := cluster(t, 0)
	a, b, pool := namespaces.Place{Pool: 1, Namespace: "a"}, namespaces.Place{Pool: 1, Namespace: "b"}, namespaces.Place{Pool: 1, Whole: true}
	other := namespaces.Place{Pool: 2, Namespace: "a"}
	for _, step := range []struct {
		scope, barred []namespaces.Place
		news          bool
	}{
		{[]namespaces.Place{a}, []namespaces.Place{a}, true},
		{[]namespaces.Place{a}, []namespaces.Place{a}, false},
		{[]namespaces.Place{b}, []namespaces.Place{a, b}, true},
		{[]namespaces.Place{pool}, []namespaces.Place{a, b, pool}, true},
		{[]namespaces.Place{{Pool: 1}}, []namespaces.Place{a, b, pool}, false},
		{nil, []namespaces.Place{a, b, pool, other}, true},
		{[]namespaces.Place{a}, []namespaces.Place{a, b, pool, other}, false},
	} {
		before := s.Map().Epoch
		epoch := ok(s.Fence(monproto.Fence{Session: 7, Scope: step.scope}))(t)
		if got := keep([]namespaces.Place{a, b, pool, other}, s.Map().Fence(7).Bars); !slices.Equal(got, step.barred) || epoch > before != step.news {
			t.Errorf("after %v, epoch %d bars %v", step.scope, epoch, got)
		}
	}

	wide := slices.Repeat([]namespaces.Place{{Namespace: strings.Repeat("n", rados.MaxNamespace)}}, rados.MaxGrants)
	for id := range rados.SessionID(500) {
		ok(s.Fence(monproto.Fence{Session: 100 + id, Scope: wide}))(t)
	}
	if n := scopeBytes(s.Map().Fences); n > maxScopeBytes+1<<15 {
		t.Errorf("the fences take %d bytes", n)
	}
}

func TestAuditLog(t *testing.T) {
	s := cluster(t, 3)
	pool := firstPG(t, s).Pool
	for i, c := range []Command{
		newKey("app", 0xab, clustermap.Grant{Pool: pool, Namespace: new("a b\x1b"), ReadOnly: true}),
		{Fence: &monproto.Fence{Session: 1}},
		{CreateSnapshot: &monproto.CreateSnapshot{Pool: pool, Set: 5}},
		{CreateSnapshot: &monproto.CreateSnapshot{Request: rados.UUID{1}, Pool: pool, Name: "night"}},
		revoke(1), revoke(9), revoke(9),
		{Edit: &monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{0, 1}, In: true}}},
		{AddOSD: &monproto.AddOSD{Host: "h"}},
		{GossipKey: &[GossipKeySize]byte{1, 2, 3}},
		{RemovePool: &monproto.RemovePool{Pool: pool}},
	} {
		c.By, c.Now = "admin.ann", int64(i)
		s.Apply(c)
	}
	var got []string
	for _, e := range ok(Restore(ok(s.Snapshot())(t)))(t).Audit() {
		got = append(got, fmt.Sprintf("%d at %d x%d %s: %s: %t %.17s", e.Seq, e.Time, e.Count, e.By, e.Change, e.Failed, e.Result))
	}
	if want := []string{
		`1 at 0 x1 admin.ann: create-key name=app role=client grants=(pool=p namespace="a b\x1b" read-only=true) public=ab000000: false ok`,
		"2 at 3 x1 admin.ann: create-snapshot pool=p name=night: false ok",
		"3 at 4 x1 admin.ann: revoke-key serial=1(app): false ok",
		"4 at 6 x2 admin.ann: revoke-key serial=9: true there is no key 9",
		"5 at 7 x1 admin.ann: edit mark=(osds=0,1 in=true drain=false): false ok",
		"6 at 8 x1 admin.ann: add-osd host=h: false ok: osd.3",
		"7 at 9 x1 admin.ann: gossip-key: false ok",
		"8 at 10 x1 admin.ann: remove-pool pool=p: false ok",
	}; !slices.Equal(got, want) {
		t.Errorf("the log is\n%s", strings.Join(got, "\n"))
	}

	for i := range maxAudit {
		s.Apply(Command{By: "admin.ann", SetSetting: &monproto.SetSetting{Name: fmt.Sprint(i), Value: strings.Repeat("v", 1000)}})
	}
	if log := s.Audit(); len(log) != maxAudit || log[0].Seq != 9 || len(log[0].Change) != maxText || !strings.HasSuffix(log[0].Change, "v...") {
		t.Errorf("the log has %d entries, from %+v", len(log), log[0])
	}
	if (Command{By: "admin.ann"}).Known() {
		t.Error("an author passes for a command")
	}
}

// A command that describe cannot walk would stop every monitor, again at each start.
func TestEveryCommandCanBeDescribed(t *testing.T) {
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case !v.CanSet():
		case kind == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case kind == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0))
		case kind == reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		}
	}
	for field := range reflect.TypeFor[Command]().Fields() {
		var c Command
		if fill(reflect.ValueOf(&c).Elem().FieldByIndex(field.Index)); c.Known() && !strings.HasPrefix(describe(cluster(t, 0).Map(), c), lowerWords(field.Name)) {
			t.Errorf("%s is described as %q", field.Name, describe(cluster(t, 0).Map(), c))
		}
	}
}
