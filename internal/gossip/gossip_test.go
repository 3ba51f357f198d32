package gossip

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

func options(id rados.OSDID, key byte) Options {
	return Options{
		Self: auth.OSDIdentity(id), Cluster: rados.UUID{1}, Key: bytes.Repeat([]byte{key}, 32), Listen: "127.0.0.1:1",
		Epoch: func() rados.Epoch { return 100 + rados.Epoch(id) }, Silent: func(rados.OSDID) {},
	}
}

func start(t *testing.T, o Options) *Node {
	t.Helper()
	n, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	if advertised := n.list.LocalNode().Address(); advertised != n.Addr() || !strings.HasPrefix(advertised, "127.0.0.1:") {
		t.Fatalf("it listens on %s and advertises %s", n.Addr(), advertised)
	}
	return n
}

func TestEpochsAndSilenceAreHeardOfEachRun(t *testing.T) {
	var heard, silent sync.Map
	await := func(what string, m *sync.Map, key, want any) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !m.CompareAndDelete(key, want); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("never heard of %s", what)
			}
		}
	}
	o := options(0, 1)
	o.Heard = func(id rados.OSDID, e rados.Epoch) { heard.Store(id, e) }
	o.Silent = func(id rados.OSDID) { silent.Store(id, true) }
	seed := start(t, o)
	for range 2 {
		heard.Clear()
		peer := start(t, options(17, 1))
		if err := peer.Join(seed.Name(), seed.Addr()); err != nil {
			t.Fatal(err)
		}
		await("its epoch", &heard, rados.OSDID(17), rados.Epoch(117))
		peer.Close()
	}
	await("its silence", &silent, rados.OSDID(17), true)
}

func TestJoiningTakesTheKey(t *testing.T) {
	seed, stranger := start(t, options(0, 1)), start(t, options(1, 2))
	if err := stranger.Join(seed.Name(), seed.Addr()); err == nil || seed.list.NumMembers() != 1 {
		t.Errorf("with another key: %v, and %d members", err, seed.list.NumMembers())
	}
}

func TestALaterVersionCannotJoin(t *testing.T) {
	o := options(0, 1)
	seed := start(t, o)
	for _, version := range []uint8{formats.Gossip + 1, formats.Gossip} {
		c := memberlist.DefaultLocalConfig()
		c.Name, c.BindAddr, c.BindPort, c.LogOutput = fmt.Sprint(version), "127.0.0.1", 0, io.Discard
		c.SecretKey, c.Label = o.Key, o.Cluster.String()
		c.DelegateProtocolMin, c.DelegateProtocolVersion, c.DelegateProtocolMax = version, version, version
		other, err := memberlist.Create(c)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := other.Join([]string{seed.Addr()}); (err == nil) != (version == formats.Gossip) {
			t.Errorf("joining with version %d gives %v", version, err)
		}
		_ = other.Shutdown()
	}
}

func TestStartTakesAKeyAndOneAddress(t *testing.T) {
	keyless, hostless := options(0, 1), options(0, 1)
	keyless.Key, hostless.Listen = nil, ":7000"
	for want, o := range map[string]Options{"needs a key": keyless, "needs one IP address": hostless} {
		if _, err := Start(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
