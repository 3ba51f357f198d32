package mon

import (
	"bytes"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func TestTheProbeOfAFrozenOSDIsTheSecondWitness(t *testing.T) {
	c := newCluster(t, 1)
	witness := c.bootOSD(0)
	// As with a frozen process, the kernel accepts and nobody answers.
	l := ok(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer l.Close()
	upFrom := ok(c.client(auth.OSDIdentity(1)).Boot(c.ctx, bootAt(1, l.Addr().String())))(t)
	report := monproto.Witness{Watched: 1, Unheard: 1, Suspects: []monproto.Suspect{{OSD: 1, UpFrom: upFrom, Symptom: monproto.Silent}}}
	c.eventually("the frozen OSD is down", func() bool {
		check(t, witness.Witness(c.ctx, report))
		return !ok(witness.Refresh(c.ctx))(t).Up(1)
	})
	if got := witness.Map().OSD(1).Reason; got != "it does not answer osd.0 or the leading monitor" {
		t.Errorf("the reason is %q", got)
	}
	report.Suspects = make([]monproto.Suspect, monproto.MaxWatched+1)
	if err := witness.Witness(c.ctx, report); !errors.Is(err, rados.TooLarge) {
		t.Errorf("an oversized report: %v", err)
	}
}

func TestTheGossipKeyLastsAndIsForDaemonsOnly(t *testing.T) {
	c := newCluster(t, 3)
	osd := c.client(auth.OSDIdentity(0))
	var key []byte
	for range 2 {
		var replies []monproto.GossipReply
		c.eventually("all monitors gossip", func() bool { replies = osd.Gossip(c.ctx); return len(replies) == 3 })
		if key == nil {
			key = replies[0].Key
		}
		for _, r := range replies {
			if !bytes.Equal(r.Key, key) || bytes.Equal(key, make([]byte, len(key))) || !strings.HasPrefix(r.Addr, "127.0.0.1:") {
				t.Errorf("%+v, and the first key was %v", r, key)
			}
		}
		c.stopAll()
		c.startAll()
	}
	if _, err := monproto.GossipCall.Call(c.ctx, c.dial(adminKey, 0), monproto.None{}); !errors.Is(err, rados.Permission) {
		t.Errorf("an admin asks for the key: %v", err)
	}
}
