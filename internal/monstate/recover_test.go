package monstate

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

type copies = map[rados.OSDID][]monproto.Copy

func recovery(newest *clustermap.Map, held copies, lost ...rados.OSDID) Recovery {
	return Recovery{Newest: newest, Copies: held, Lost: lost, Host: "rescuer", Addr: "rescuer:7400", HostKey: clustermap.PublicKey{7}}
}

func TestRecoveryGoesPastAllThatWasLost(t *testing.T) {
	s := cluster(t, 3)
	token := ok(s.CreateToken(monproto.CreateToken{Public: clustermap.PublicKey{1}, Role: monproto.JoinOSD, Life: time.Hour}))(t)
	backup := restarted(t, s)
	pg := rados.PGID{Pool: ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1}))(t).Pool.ID}
	ok(s.Fence(monproto.Fence{Session: 5}))(t)
	newest := s.Map()
	// No OSD hears of these.
	key := ok(s.CreateKey(monproto.CreateKey{Name: "k", Role: rados.KeyAdmin}))(t)
	snap := ok(s.CreateSnapshot(monproto.CreateSnapshot{Pool: pg.Pool, Name: "s"}))(t)
	unseen := begin(s, s.Map().Primary(pg), pg).Ballot

	held := copies{
		0: {{PG: pg, Promised: 9, Joined: 8, Complete: true}},
		1: {{PG: pg, Promised: 8, Joined: 8, Complete: true}},
		2: {{PG: pg, Promised: 9, Joined: 4, Complete: true}},
	}
	out := ok(backup.Recover(recovery(newest, held)))(t)
	r := restarted(t, backup)
	m, record := r.Map(), r.Record(pg)
	if record.Ballot != 8 || record.W != 1 || record.Void != 0 || !slices.Equal(record.Members, []rados.OSDID{0, 1}) {
		t.Errorf("the record is %+v", record)
	}
	if lost := s.Map().Epoch; m.Epoch <= lost || lost <= m.GapFrom || lost >= m.GapTo || newest.Epoch > m.GapFrom {
		t.Errorf("epoch %d with the gap %d to %d follows epoch %d", m.Epoch, m.GapFrom, m.GapTo, lost)
	}
	if !m.Fenced(5) || !m.KeyRevoked(key.Serial) || !m.MonRemoved(0) || m.Pool(pg.Pool).LastSnap < snap.Snapshot.ID || r.token(token.Public) != nil {
		t.Errorf("the map is %+v", m)
	}
	if out.HostKey == nil || m.Key(out.HostKey.Serial).Role != rados.KeyAdmin {
		t.Errorf("the host's key is %+v", out.HostKey)
	}
	ok(r.Boot(0, bootOf(0, 2)))(t)
	if next := begin(r, 0, pg); next.Code != rados.OK || next.Ballot <= max(unseen, 9) {
		t.Errorf("the first ballot is %+v", next)
	}
}

func TestRecoveryLosesNoWriteUnasked(t *testing.T) {
	s := cluster(t, 3)
	pg := rados.PGID{Pool: ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1}))(t).Pool.ID}
	serve(t, s, pg)
	at := func(joined rados.Ballot) []monproto.Copy {
		return []monproto.Copy{{PG: pg, Promised: joined, Joined: joined, Complete: true}}
	}
	for name, c := range map[string]struct {
		req     Recovery
		refusal string
		unsure  bool
	}{
		"one is absent":             {req: recovery(nil, copies{0: at(5), 1: at(5)})},
		"two are absent":            {req: recovery(nil, copies{0: at(5)}), refusal: "no answer from osd.1, osd.2"},
		"one of those is given up":  {req: recovery(nil, copies{0: at(5)}, 1), refusal: "--lost 2"},
		"both are given up":         {req: recovery(nil, copies{0: at(5)}, 1, 2), unsure: true},
		"one is absent, one empty":  {req: recovery(nil, copies{0: at(5), 1: nil}), refusal: "no answer from osd.2"},
		"all are empty":             {req: recovery(nil, copies{0: nil, 1: nil, 2: nil}), refusal: "complete copy"},
		"one that runs is given up": {req: recovery(nil, copies{0: at(5), 1: at(5)}, 1), refusal: "is running"},
		"a pool that no map has":    {req: recovery(nil, copies{0: {{PG: rados.PGID{Pool: 9}, Complete: true}}, 1: nil, 2: nil}), refusal: "holds pool 9"},
	} {
		r := restarted(t, s)
		out, err := r.Recover(c.req)
		if c.refusal != "" {
			if !errors.As(err, new(*rados.Error)) || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v, want %q", name, err, c.refusal)
			}
		} else if record := r.Record(pg); err != nil || (len(out.Unsure) > 0) != c.unsure || (record.Void != 0) != c.unsure || record.Ballot != 5 {
			t.Errorf("%s: got %+v, %v, and the record %+v", name, out, err, record)
		}
	}
}

func TestRecoveryDoesNotCountOnARaisedMinSize(t *testing.T) {
	s := cluster(t, 2)
	pg := rados.PGID{Pool: ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1, Size: 2, MinSize: 1}))(t).Pool.ID}
	serve(t, s, pg)
	apply(t, s, setPool(pg.Pool, monproto.SetPool{MinSize: new(2)}, Use{}))
	for joined, safe := range map[rados.Ballot]bool{s.ballot: false, s.ballot + 1: true} {
		_, err := restarted(t, s).Recover(recovery(nil, copies{0: {{PG: pg, Promised: joined, Joined: joined, Complete: true}}}))
		if (err == nil) != safe {
			t.Errorf("with one copy of ballot %d, after a raise at %d: %v", joined, s.ballot, err)
		}
	}
}
