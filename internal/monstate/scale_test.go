package monstate

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// gridState has hosts of equal OSDs that are all up, and no pool.
func gridState(tb testing.TB, hosts, perHost int) *State {
	s := New(rados.UUID{1}, rados.WireCRC, nil)
	inc, spec := s.increment(), s.m.Topology.Spec()
	for h := range hosts {
		host := placement.Bucket{Name: fmt.Sprint("host", h), Type: "host"}
		for i := range perHost {
			id := rados.OSDID(h*perHost + i)
			host.OSDs = append(host.OSDs, id)
			spec.Devices = append(spec.Devices, placement.Device{ID: id, Key: uint32(id), Class: "ssd", Weight: 4 << 20})
			inc.OSDs = append(inc.OSDs, clustermap.OSD{ID: id, Disk: rados.UUID{1}, Addr: fmt.Sprintf("10.0.%d.%d:%d", h/250, h%250, 6800+i), Up: true, In: true, UpFrom: 2})
		}
		spec.Buckets[0].Buckets = append(spec.Buckets[0].Buckets, host.Name)
		spec.Buckets = append(spec.Buckets, host)
	}
	var err error
	if inc.Topology, err = placement.New(spec); err == nil {
		err = s.commit(inc)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// repeer has the primary of each PG begin and activate it on those of its placement
// that are up, with one command of each sort per primary.
func repeer(tb testing.TB, s *State, pgs []rados.PGID) {
	byPrimary := map[rados.OSDID][]rados.PGID{}
	for _, pg := range pgs {
		byPrimary[s.m.Primary(pg)] = append(byPrimary[s.m.Primary(pg)], pg)
	}
	for _, osd := range s.m.OSDs {
		led := byPrimary[osd.ID]
		if led == nil {
			continue
		}
		var req monproto.Activate
		for i, begun := range s.Apply(Command{From: osd.ID, Begin: &monproto.Begin{PGs: led}}).Begin.PGs {
			members := slices.DeleteFunc(slices.Clone(s.m.Placement(led[i])), func(id rados.OSDID) bool { return !s.m.Up(id) })
			req.PGs = append(req.PGs, monproto.Proposal{PG: led[i], Record: pgrecord.Record{Ballot: begun.Ballot, Primary: osd.ID, Members: members, W: 2}})
		}
		if codes := s.Apply(Command{From: osd.ID, Activate: &req}).Activate.Codes; slices.Max(codes) != rados.OK {
			tb.Fatalf("osd.%d cannot activate its PGs: %v", osd.ID, codes)
		}
	}
}

// unsettled lists the PGs whose members are not those of their placement that are up.
func unsettled(s *State) (pgs []rados.PGID) {
	for pg := range allPGs(s.m) {
		if members := s.Record(pg).Members; !sameSet(members, s.m.Placement(pg)) || slices.ContainsFunc(members, func(id rados.OSDID) bool { return !s.m.Up(id) }) {
			pgs = append(pgs, pg)
		}
	}
	return pgs
}

// BenchmarkFailure fails one of 10,000 OSDs with 262,144 PGs in each round. It
// times the commands alone: the verdict, and every Begin and Activate that follows.
func BenchmarkFailure(b *testing.B) {
	s := gridState(b, 500, 20)
	start := time.Now()
	reply, err := s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1 << 18})
	if err != nil {
		b.Fatal(err)
	}
	b.Logf("creating the pool takes %v", time.Since(start).Round(time.Millisecond))
	s.Balance(Balance{Sizes: []PoolSize{{reply.Pool.ID, 1 << 53}}})
	repeer(b, s, unsettled(s))
	encoded, err := codec.Marshal(s.m)
	if err != nil {
		b.Fatal(err)
	}
	snapshot, err := s.Snapshot()
	if err != nil {
		b.Fatal(err)
	}
	b.Logf("the map has %d bytes, with %d replacements and %d leads; the snapshot %d", len(encoded), len(s.m.Replacements), len(s.m.Leads), len(snapshot))
	if err := codec.Unmarshal(encoded, new(clustermap.Map)); err != nil {
		b.Fatal(err)
	}
	start = time.Now()
	if s, err = Restore(snapshot); err != nil {
		b.Fatal(err)
	}
	restored := time.Since(start)
	if pgs := unsettled(s); len(pgs) > 0 {
		b.Fatalf("%d PGs lie elsewhere after a restart", len(pgs))
	}
	b.Logf("restoring takes %v, and placing every PG anew %v", restored.Round(time.Millisecond), (time.Since(start) - restored).Round(time.Millisecond))

	start = time.Now()
	if _, err := s.Clone(); err != nil {
		b.Fatal(err)
	}
	b.Logf("the copy for a preview takes %v", time.Since(start).Round(time.Millisecond))

	handle := func(cmd Command) time.Duration {
		start := time.Now()
		if r := s.Apply(cmd); r.Err != nil {
			b.Fatal(r.Err)
		}
		took, pgs := time.Since(start), unsettled(s)
		if len(pgs) < 70 || len(pgs) > 120 {
			b.Fatalf("%d PGs must peer, and the OSD had about 79", len(pgs))
		}
		start = time.Now()
		repeer(b, s, pgs)
		return took + time.Since(start)
	}
	var down, out time.Duration
	for id := rados.OSDID(0); b.Loop(); id += 21 {
		down += handle(Command{Verdict: &Verdict{OSD: id, UpFrom: 2, Finding: FoundDown}})
		out += handle(Command{AutoOut: &AutoOut{OSD: id, UpFrom: 2}})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(down.Seconds()*1000/float64(b.N), "ms/down")
	b.ReportMetric(out.Seconds()*1000/float64(b.N), "ms/out")
}
