package monstate

import (
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func TestOSDIDsAreNeverUsedAgain(t *testing.T) {
	s := cluster(t, 2)
	first := monproto.AddOSD{Host: "host9", Public: clustermap.PublicKey{1}}
	id := ok(s.AddOSD(first))(t)
	if again := ok(restarted(t, s).AddOSD(first))(t); id != 2 || again != id {
		t.Fatalf("got osd.%d, and osd.%d when asking again", id, again)
	}
	if gone := ok(s.RemoveHost(monproto.RemoveHost{Host: "host9"}))(t); !slices.Equal(gone.OSDs, []rados.OSDID{id}) {
		t.Fatalf("removing its host removed %+v", gone)
	}
	boot := bootOf(id, 1)
	refuses(t, s, rados.Removed, "was removed", Command{From: id, Boot: &boot})
	if next := ok(s.AddOSD(first))(t); next != 3 {
		t.Fatalf("the next is osd.%d", next)
	}
}

func TestRemoveHostGivesUpNoWrite(t *testing.T) {
	s := cluster(t, 3)
	pg := firstPG(t, s)
	members := serve(t, s, pg)
	mon := ok(s.AddMon(monproto.AddMon{Host: "host1", Addr: "h1:7400", Public: clustermap.PublicKey{1}}))(t)
	s.promoteMon(PromoteMon{mon})
	remove := Command{RemoveHost: &monproto.RemoveHost{Host: "host1"}}
	refuses(t, s, rados.Guard, "the host is alive", remove)
	down(t, s, 1)
	down(t, s, 2)
	refuses(t, s, rados.Guard, "start osd.2", remove)
	ok(s.Boot(2, bootOf(2, 2)))(t)

	gone := apply(t, s, remove).Host
	m, r := s.Map(), s.Record(pg)
	if !gone.Bucket || !m.Removed(1) || !m.MonRemoved(mon) || !slices.Equal(r.Members, dropOSDs(members, []rados.OSDID{1})) || r.W != 1 {
		t.Fatalf("removed %+v, which leaves the record %+v and the monitors %v", gone, r, m.Mons)
	}
	if again := apply(t, s, remove).Host; again.Bucket || again.OSDs != nil || again.Mons != nil || s.Map() != m {
		t.Fatalf("a repeat removed %+v", again)
	}
	down(t, s, 2)
	refuses(t, s, rados.Guard, "only copy", Command{RemoveHost: &monproto.RemoveHost{Host: "host2"}})
	if next := ok(s.AddMon(monproto.AddMon{Host: "host1", Addr: "h1:7400", Public: clustermap.PublicKey{1}}))(t); next == mon || !s.Map().Mon(next).Learner {
		t.Fatalf("a newcomer of the same name got %+v", s.Map().Mon(next))
	}
}

func TestAVoterCannotBeAddedAgain(t *testing.T) {
	s := cluster(t, 0)
	req := monproto.AddMon{Host: "h", Addr: "h:7400", Public: clustermap.PublicKey{1}}
	id := ok(s.AddMon(req))(t)
	if again := ok(restarted(t, s).AddMon(req))(t); again != id {
		t.Fatalf("a repeat gave mon.%d after mon.%d", again, id)
	}
	refuses(t, s, rados.Guard, "last monitor with a vote", Command{RemoveMon: &monproto.RemoveMon{ID: 0}})
	s.promoteMon(PromoteMon{id})
	refuses(t, s, rados.Exists, "shoal mon rm 1", Command{AddMon: &req})
	refuses(t, s, rados.Invalid, "no mon.5", Command{RemoveMon: &monproto.RemoveMon{ID: 5}})
}
