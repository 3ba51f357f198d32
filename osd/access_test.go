package osd_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/heartbeat"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// These tests speak to the OSD directly, since the library refuses most of it first.

func (r *rig) key(name string, grants ...librados.Grant) *auth.Keys {
	r.t.Helper()
	config, err := r.Client().CreateKey(r.ctx, name, librados.KeyGrants(grants...))
	r.check(err)
	keys, err := auth.Credentials(config.Key).Parse()
	r.check(err)
	return keys
}

func (r *rig) issue(id auth.Identity) *auth.Keys {
	r.t.Helper()
	layout, err := provision.Load(r.dir)
	r.check(err)
	keys, err := layout.Issue(id)
	r.check(err)
	return keys
}

func (r *rig) tryDial(keys *auth.Keys, lane uint8) (*raw, error) {
	k := &raw{r: r, replies: make(chan *osdproto.Reply)}
	var err error
	if k.Conn, err = wire.Dial(r.ctx, clustermap.Of(r.Client()).OSD(0).Addr, wire.DialOptions{Keys: keys, Want: auth.OSDIdentity(0), Lane: lane}, k); err == nil {
		r.t.Cleanup(k.Close)
	}
	return k, err
}

func (r *rig) dialAs(keys *auth.Keys) *raw {
	r.t.Helper()
	k, err := r.tryDial(keys, 0)
	r.check(err)
	return k
}

func (r *rig) refused(keys *auth.Keys, lane uint8, want error, text string) {
	r.t.Helper()
	if _, err := r.tryDial(keys, lane); !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		r.t.Errorf("%v on lane %d: got %v, want %v with %q", keys.Identity(), lane, err, want, text)
	}
}

func (k *raw) awaitEnd() {
	k.r.t.Helper()
	select {
	case <-k.Done():
	case <-k.r.ctx.Done():
		k.r.t.Fatal("the connection stays open")
	}
}

// opIn returns a valid op of any kind.
func (r *rig) opIn(kind osdproto.OpKind, pool, namespace, name string) *osdproto.Op {
	m := clustermap.Of(r.Client())
	op := &osdproto.Op{Kind: kind, Epoch: m.Epoch, Pool: m.PoolNamed(pool).ID, Key: object.NewKey(namespace, name)}
	switch id := uint64(rados.HashName("", rados.NewUUID().String())); {
	case kind == osdproto.Write:
		op.Effects = []object.Effect{{Kind: object.Create}}
		fallthrough
	case kind == osdproto.Cancel:
		op.Request = object.Request{Client: object.ClientID(id), ID: 1, Lowest: 1}
	case kind.Talks():
		op.Talk = &osdproto.Talk{Watcher: id, Notice: id}
	}
	return op
}

func TestKeysAtTheOSD(t *testing.T) {
	r := newRig(t, 1, librados.PoolPGs(2))
	_, err := r.Client().CreatePool(r.ctx, "q", librados.PoolSize(1), librados.PoolPGs(1))
	r.check(err)
	keys := map[string]*auth.Keys{
		"pool":   r.key("pool", librados.Grant{Pool: "p"}),
		"reader": r.key("reader", librados.Grant{Pool: "p", ReadOnly: true}),
		"tenant": r.key("tenant", librados.Grant{Pool: "p", Namespace: new("a")}, librados.Grant{Pool: "q", Namespace: new(""), ReadOnly: true}),
		"node":   r.issue(auth.Identity{Role: auth.Node, Name: "host"}),
	}
	within := func(name string, f func(r *rig)) {
		t.Run(name, func(t *testing.T) { f(&rig{Cluster: r.Cluster, t: t, ctx: r.ctx, dir: r.dir}) })
	}

	within("every kind of op", func(r *rig) {
		// Each row names who reads, and who also writes.
		for _, row := range []struct{ pool, namespace, readers, writers string }{
			{"p", "", "reader", "pool"},
			{"p", "a", "reader", "pool tenant"},
			{"p", "ab", "reader", "pool"},
			{"p", "a/b", "reader", "pool"},
			{"p", ".rbd/a", "reader", "pool tenant"},
			{"p", ".rbd", "reader", "pool"},
			{"p", ".rbd/.rbd/a", "reader", "pool"},
			{"p", "\x00parts/a", "reader", "pool tenant"},
			{"p", "\x00locks/.rbd/a", "reader", "pool tenant"},
			{"p", "\x00parts", "reader", "pool"},
			{"p", "\x00locks/b", "reader", "pool"},
			{"p", "\x00intents", "reader", "pool"},
			{"q", "", "tenant", ""},
			{"q", "a", "", ""},
			{"q", "\x00intents", "", ""},
		} {
			for name, key := range keys {
				k := r.dialAs(key)
				writes := strings.Contains(row.writers, name)
				for kind := osdproto.Write; kind <= osdproto.Respond; kind++ {
					changes := kind == osdproto.Write || kind == osdproto.Cancel || kind == osdproto.Notify
					want := writes || !changes && strings.Contains(row.readers, name)
					if reply := k.call(r.opIn(kind, row.pool, row.namespace, "o")); (reply.Code != rados.Permission) != want {
						r.t.Errorf("%s, op %d in %s %q: %v %s", name, kind, row.pool, row.namespace, reply.Code, reply.Detail)
					}
				}
				speech := r.opIn(osdproto.Respond, row.pool, row.namespace, "o")
				if speech.Talk.Payload = "text"; (k.call(speech).Code != rados.Permission) != writes {
					r.t.Errorf("%s, a response with text in %s %q", name, row.pool, row.namespace)
				}
				k.Close()
			}
		}
	})

	within("intents", func(r *rig) {
		k := r.dialAs(keys["tenant"])
		own, ownEnd := osdproto.IntentKeys("a")
		other, otherEnd := osdproto.IntentKeys("ab")
		set := func(key string) object.Effect {
			return object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: key}
		}
		write := func(guards []osdproto.Guard, effects ...object.Effect) *osdproto.Op {
			op := r.opIn(osdproto.Write, "p", osdproto.IntentsNamespace, osdproto.IntentsObject)
			op.Guards, op.Effects = guards, effects
			return op
		}
		read := func(from, to string) *osdproto.Op {
			op := r.opIn(osdproto.Read, "p", osdproto.IntentsNamespace, osdproto.IntentsObject)
			op.Queries = []osdproto.Query{{Kind: osdproto.GetAttrs, Space: object.Omap, Key: from, End: to}}
			return op
		}
		empty, remove := osdproto.Guard{Kind: osdproto.AttrsEmpty, Space: object.Omap}, object.Effect{Kind: object.Remove}
		for _, op := range []*osdproto.Op{write(nil, set(own+"1")), read(own, ownEnd), write([]osdproto.Guard{empty}, remove)} {
			if reply := k.call(op); reply.Code == rados.Permission {
				r.t.Errorf("%+v: %s", op, reply.Detail)
			}
		}
		empty.Key = "z"
		for _, op := range []*osdproto.Op{
			write(nil, set(other+"1")), write(nil, set("1")), write(nil, set(own+"1"), set(other+"1")),
			write(nil, remove), write([]osdproto.Guard{empty}, remove),
			write(nil, object.Effect{Kind: object.DeleteAttrs, Space: object.Omap, Key: own}),
			write([]osdproto.Guard{{Kind: osdproto.AttrIs, Space: object.Omap, Key: other + "1"}}, set(own+"1")),
			read("", ""), read(own, ""), read(own, otherEnd), read(other, otherEnd),
		} {
			if code := k.call(op).Code; code != rados.Permission {
				r.t.Errorf("%+v: %v", op, code)
			}
		}
	})

	within("fences", func(r *rig) {
		tenant := monclient.New(clustermap.Of(r.Client()).MonAddrs(), keys["tenant"], nil)
		defer tenant.Close()
		epoch, err := tenant.Fence(r.ctx, 7)
		r.check(err)
		k := r.dial(0)
		for at, want := range map[[2]string]rados.Code{
			{"p", "a"}: rados.Fenced, {"p", ".rbd/a"}: rados.Fenced, {"p", ""}: rados.OK, {"p", "b"}: rados.OK, {"q", ""}: rados.OK, {"q", "a"}: rados.OK,
		} {
			op := r.opIn(osdproto.Write, at[0], at[1], "o")
			if op.Session, op.Epoch = 7, epoch; k.call(op).Code != want {
				r.t.Errorf("a write of the session in %q is not %v", at, want)
			}
		}
	})

	within("only OSDs are peers", func(r *rig) {
		for _, key := range []*auth.Keys{keys["pool"], keys["node"], r.issue(auth.Identity{Role: auth.Admin, Name: "root"})} {
			r.refused(key, 1, fs.ErrPermission, "only OSDs")
			r.refused(key, heartbeat.Lane, fs.ErrPermission, "only OSDs")
			for _, typ := range []uint8{osdproto.FirstPeerFrame, osdproto.FirstPeerFrame + 1, wire.FirstType + 2} {
				k := r.dialAs(key)
				k.Send(wire.Frame{Type: typ, Head: []byte{1}})
				k.Flush()
				k.awaitEnd()
			}
		}
	})

	within("strangers", func(r *rig) {
		ca, err := auth.NewCA(rados.NewUUID())
		r.check(err)
		foreign, err := ca.Issue(keys["pool"].Identity())
		r.check(err)
		r.refused(foreign, 0, fs.ErrPermission, "another cluster")
		r.refused(r.issue(keys["pool"].Identity()), 0, rados.Revoked, "revoked") // Its serial, and another's secret.

		admin := monclient.New(clustermap.Of(r.Client()).MonAddrs(), r.issue(auth.Identity{Role: auth.Admin, Name: "root"}), nil)
		defer admin.Close()
		token, _, err := admin.CreateToken(r.ctx, monproto.JoinOSD, monproto.DefaultTokenLife)
		r.check(err)
		guest, err := token.Keys()
		r.check(err)
		r.refused(guest, 0, auth.ErrWrongPeer, "not a monitor")
	})

	within("a key that is newer than the map", func(r *rig) {
		layout, err := provision.Load(r.dir)
		r.check(err)
		mon, err := conf.LoadMon(layout.MonDir(0))
		r.check(err)
		secret, m := auth.NewSecret(), clustermap.Of(r.Client())
		chain, err := mon.CA.Sign(auth.Identity{Role: auth.Client, ID: uint32(m.LastKey + 1), Name: "new"}, secret.Public())
		r.check(err)
		early, err := secret.With(chain)
		r.check(err)
		r.refused(early, 0, rados.Again, "no map that lists")

		dialled := make(chan error, 1)
		go func() { _, err := r.tryDial(early, 0); dialled <- err }()
		conn, err := wire.DialClient(r.ctx, layout.Monitors[0], wire.DialOptions{Keys: r.issue(auth.Identity{Role: auth.Admin, Name: "root"}), Want: auth.AnyMon()})
		r.check(err)
		defer conn.Close()
		_, err = monproto.CreateKeyCall.Call(r.ctx, conn, monproto.CreateKey{
			Name: "new", Role: rados.KeyClient, Public: secret.Public(), Grants: []clustermap.Grant{{Pool: m.Pools[0].ID}},
		})
		r.check(err)
		r.check(<-dialled)
	})

	within("revocation", func(r *rig) {
		gone, kept := r.dialAs(keys["pool"]), r.dialAs(keys["reader"])
		r.check(r.Client().RevokeKey(r.ctx, "pool"))
		r.refused(keys["pool"], 0, fs.ErrPermission, "the key pool was revoked")
		gone.awaitEnd()
		if code := kept.call(r.opIn(osdproto.List, "p", "", "")).Code; code != rados.OK {
			r.t.Errorf("another key gets %v", code)
		}
	})
}

func TestRemovedOSDIsShutOut(t *testing.T) {
	r := newRig(t, 2, librados.PoolSize(1), librados.PoolPGs(1))
	key := r.issue(auth.OSDIdentity(1))
	var conns []*raw
	for lane := range uint8(heartbeat.Lane + 1) {
		k, err := r.tryDial(key, lane)
		r.check(err)
		conns = append(conns, k)
	}
	mon := monclient.New(clustermap.Of(r.Client()).MonAddrs(), key, nil)
	defer mon.Close()
	r.check(mon.Connect(r.ctx))
	admin := monclient.New(clustermap.Of(r.Client()).MonAddrs(), r.issue(auth.Identity{Role: auth.Admin, Name: "root"}), nil)
	defer admin.Close()
	_, err := admin.Edit(r.ctx, monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{1}}})
	r.check(err)
	r.check(r.Client().WaitSettled(r.ctx))
	r.check(r.StopOSD(1))
	_, err = admin.Edit(r.ctx, monproto.Edit{RemoveOSDs: &monproto.OSDs{IDs: []rados.OSDID{1}}})
	r.check(err)

	for lane, k := range conns {
		k.awaitEnd()
		r.refused(key, uint8(lane), rados.Removed, "osd.1 was removed")
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer context.AfterFunc(mon.Welcome(), cancel)()
	<-ctx.Done()
	if _, err := mon.Status(r.ctx); !errors.Is(err, rados.Removed) {
		t.Errorf("the monitors answer it with %v", err)
	}
	if err := r.StartOSD(r.ctx, 1); !errors.Is(err, rados.Removed) || !strings.Contains(err.Error(), "format it as a new OSD") {
		t.Errorf("it starts with %v", err)
	}
}
