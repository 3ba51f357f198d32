package sim

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// The least that one random run does.
const (
	minOps    = 200
	minFaults = 10
)

// Stats counts what a run has reached.
type Stats struct {
	Ops, Faults int
	Events      map[pg.EventKind]int
}

// storm is a random run: clients at work while things break.
type storm struct {
	*Cluster
	Stats
	names    []string
	calm     bool
	rots     bool
	admin    float64 // The chance that a fault comes with an admin's change.
	snaps    float64 // The chance that an op comes with a snapshot, or with the removal of one.
	writes   int
	deposing int
	maxOSDs  int
}

// Random runs the cluster, workload and faults that seed picks, and verifies the outcome.
func Random(seed uint64, trace io.Writer) (Stats, error) { return random(seed, trace, replicatedPool) }

// RandomCoded is Random with an erasure-coded pool.
func RandomCoded(seed uint64, trace io.Writer) (Stats, error) { return random(seed, trace, codedPool) }

func random(seed uint64, trace io.Writer, pool func(uint64, *rand.Rand) monproto.CreatePool) (stats Stats, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v\n%s", p, debug.Stack())
		}
	}()
	r := rand.New(rand.NewPCG(seed, 1))
	s := &storm{Cluster: New(randomOptions(seed, r, pool(seed, r), trace))}
	s.maxOSDs, s.rots = len(s.OSDs)+r.IntN(3), r.IntN(3) == 0
	for i := range 2 + r.IntN(12) {
		s.names = append(s.names, fmt.Sprint("o", i))
	}
	s.Net.Loss, s.Net.Repeat, s.Net.Straggle = pick(r, 0, 0, 0.01, 0.1), pick(r, 0, 0.02, 0.2), pick(r, 0, 0.005, 0.05)
	s.Mon.Repeat, s.Mon.Straggle = pick(r, 0, 0.1), pick(r, 0, 0.05, 0.2)
	s.snaps = pick(r, 0, 0, 0.05, 0.2)
	s.admin = pick(r, 0, 0.15, 0.5)
	for range 2 + r.IntN(2) {
		cl := s.NewClient()
		for range 1 + r.IntN(2) {
			s.work(cl, pick(r, 5*ms, 50*ms, 200*ms))
		}
	}
	if r.IntN(4) == 0 {
		for _, cl := range s.Clients {
			cl.Watch(s.names[0]).Silent = r.IntN(4) == 0
		}
		s.chatter()
	}
	if rescue := rand.New(rand.NewPCG(seed, 2)); s.snaps == 0 && rescue.IntN(3) == 0 {
		s.loseMonitors(rescue)
	}
	pace := pick(r, 150*ms, 600*ms, 2*time.Second)
	for s.Faults < minFaults || s.Ops < minOps {
		if s.now > time.Hour {
			return stats, fmt.Errorf("only %d ops in an hour", s.Ops)
		}
		s.Run(s.upTo(pace))
		if s.Faults++; s.Faults%20 == 0 {
			// Without lulls that grow, some clusters would never finish a backfill and serve.
			s.Run(time.Duration(1+s.Faults/100) * 5 * time.Second)
		}
		if s.fault(); s.chance(s.admin) {
			s.After(s.upTo(pace), s.change)
		}
	}
	s.Run(s.upTo(pace))
	s.calm, s.Stats.Events = true, s.Cluster.Events
	return s.Stats, s.Verify()
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func replicatedPool(_ uint64, r *rand.Rand) monproto.CreatePool {
	pool := monproto.CreatePool{Size: pick(r, 1, 2, 3, 3, 3, 3, 4, 5), PGs: pick(r, 1, 1, 2, 4), Ack: pick(r, rados.AckQuorum, rados.AckAll)}
	pool.MinSize = pick(r, 0, 0, 1+r.IntN(pool.Size))
	return pool
}

func randomOptions(seed uint64, r *rand.Rand, pool monproto.CreatePool, trace io.Writer) Options {
	// Limits so small that a few ops reach them all.
	c := pg.Config{
		Resend: 100 * ms, Repeat: 300 * ms, Grace: pick(r, 20*ms, 300*ms), Patience: pick(r, 500*ms, 2*time.Second),
		Crowding: 100 * ms, Shun: 300 * ms, Hold: time.Second,
		Window: pick[object.Seq](r, 4, 16, 64), LogClean: pick[object.Seq](r, 0, 2, 8), LogDegraded: pick[object.Seq](r, 8, 8, 32, 1000),
		TrimBatch: pick[object.Seq](r, 1, 4), PageBytes: pick[int64](r, 4, 400, 4096), DeltaBytes: pick[int64](r, 4, 1000), PageItems: pick(r, 1, 3, 64),
	}
	gathered := int64(1 + seed%2*1000)
	return Options{Seed: seed, OSDs: pool.Size + r.IntN(3), Pool: pool, Trace: trace, Tune: func(real *pg.Config) {
		c.Self, c.Boot, c.Recovery, c.Scrubs, c.Starts, c.Earmarks = real.Self, real.Boot, real.Recovery, real.Scrubs, real.Starts, real.Earmarks
		c.Trims, c.Gathered = real.Trims, &pg.Budget{Limit: gathered}
		*real = c
	}}
}

// work keeps one op of cl in flight.
func (s *storm) work(cl *Client, think time.Duration) {
	s.After(s.upTo(think), func() {
		if s.calm {
			return
		}
		if s.Ops > 2*minOps && s.Faults < minFaults {
			think = 300 * ms // Long histories only slow the checker down.
		}
		s.Ops++
		call := cl.Start(s.randomCall(cl))
		call.then = func() { s.work(cl, think) }
		if s.chance(0.04) {
			s.After(s.upTo(pick(s.rand, 3*ms, time.Second)), call.Abandon)
		}
	})
}

// chatter keeps a notice on its way.
func (s *storm) chatter() {
	s.After(s.upTo(500*ms), func() {
		if !s.calm {
			pick(s.rand, s.Clients...).Notify(s.names[0], s.upTo(pick(s.rand, 10*ms, time.Second))).then = s.chatter
		}
	})
}

// setOf puts every other object into one of two sets.
func (s *storm) setOf(name string) clustermap.SnapSet {
	i := slices.Index(s.names, name)
	return clustermap.SnapSet(i % 4 * (i % 2))
}

func (s *storm) randomCall(cl *Client) (string, osdproto.Op) {
	r := s.rand
	i, op := r.IntN(len(s.names)), s.randomOp()
	if s.snaps == 0 {
		return s.names[i], op
	}
	if s.chance(s.snaps) {
		if live := s.Mon.State.Map().Snapshots; r.IntN(12) < len(live) {
			s.Mon.RemoveSnapshot(pick(r, live...).ID)
		} else {
			s.Mon.Snapshot(pick[clustermap.SnapSet](r, 0, 1, 3))
		}
	}
	if op.Kind == osdproto.Write && r.IntN(6) == 0 {
		op = Remove() // Families without a head are the hard ones to recover.
	}
	op.Set = s.setOf(s.names[i])
	if heard := int(cl.heard()); op.Kind == osdproto.Read && heard > 0 && r.IntN(2) == 0 {
		if at := s.GetAt(rados.SnapID(heard - r.IntN(min(heard, 6)))); at.Set == 0 || at.Set == op.Set {
			op = at
		}
	}
	return s.names[i], op
}

func (s *storm) randomOp() osdproto.Op {
	r := s.rand
	if r.IntN(3) == 0 {
		return Get()
	}
	s.writes++
	data := fmt.Sprintf("<%d>", s.writes)
	key := func() string { return pick(r, "a", "b", "c", "d") }
	space := pick(r, object.Omap, object.Omap, object.Xattrs)
	var op osdproto.Op
	switch r.IntN(12) {
	case 0:
		op = Put(data)
	case 1:
		op = Remove()
	case 2:
		op = Write("", object.Effect{Kind: object.Truncate, Off: r.Int64N(24)})
	case 3:
		op = Write("", object.Effect{Kind: object.Zero, Off: r.Int64N(16), Len: r.Int64N(8)})
	case 4, 5:
		op = WriteAt(r.Int64N(24), data)
	case 6, 7:
		op = Write("", object.Effect{Kind: object.SetAttr, Space: space, Key: key(), Value: pick(r, data, "v")})
	case 8:
		op = Write("", pick(r,
			object.Effect{Kind: object.DeleteAttr, Space: space, Key: key()},
			object.Effect{Kind: object.DeleteAttrs, Space: space, Key: key(), Value: pick(r, "", key())}))
	default:
		op = Append(data)
	}
	for r.IntN(4) == 0 {
		op.Guards = append(op.Guards, pick(r,
			osdproto.Guard{Kind: pick(r, osdproto.Exists, osdproto.Absent)},
			osdproto.Guard{Kind: osdproto.AttrIs, Space: space, Key: key(), Value: "v"},
			osdproto.Guard{Kind: osdproto.AttrAbsent, Space: space, Key: key()},
			osdproto.Guard{Kind: osdproto.AttrsEmpty, Space: space, Key: key(), Value: pick(r, "", key())}))
	}
	return op
}

// fault breaks something, and schedules its end.
func (s *storm) fault() {
	r := s.rand
	o := pick(r, s.OSDs...)
	if primary := s.Mon.Primary(r.IntN(s.Pool.PGs())); primary != rados.NoOSD && r.IntN(2) == 0 {
		o = s.OSDs[primary]
	}
	lasts := s.upTo(pick(r, 100*ms, time.Second, 4*time.Second))
	during := func(end func()) {
		s.After(lasts, func() {
			if !s.calm {
				end()
			}
		})
	}
	notice := func() {
		if wait := s.upTo(pick(r, 10*ms, 300*ms, 2*time.Second)); wait < lasts {
			s.After(wait, func() { s.Mon.MarkDown(o.ID) })
		}
	}
	if s.Pool.Coded() && r.IntN(8) == 0 {
		s.tear()
		return
	}
	switch r.IntN(23) {
	case 0, 1, 2:
		s.crash(o)
		notice()
		during(o.Restart)
	case 3:
		for _, o := range slices.Clone(s.OSDs) {
			if r.IntN(4) > 0 {
				s.crash(o)
				during(o.Restart)
			}
		}
	case 4:
		o.Pause()
		notice()
		during(o.Resume)
	case 5:
		s.depose()
	case 6:
		// Deposed without knowing it, and with a client that does not know either.
		cl := pick(r, s.Clients...)
		s.Net.Isolate(o.ID)
		o.Deaf, cl.Deaf = true, true
		notice()
		during(func() {
			s.Net.Mend()
			o.Deaf, cl.Deaf = false, false
			o.CatchUp()
			cl.CatchUp()
		})
	case 7:
		s.Net.Cut(o.ID, pick(r, s.OSDs...).ID)
		during(s.Net.Mend)
	case 8:
		s.Mon.MarkDown(o.ID)
	case 9:
		s.Mon.Away(lasts)
	case 10:
		o.Stuck, o.SlowDisk = r.IntN(2) == 0, 0.3
		during(func() { o.Stuck, o.SlowDisk = false, 0 })
	case 11:
		cl := pick(r, s.Clients...)
		cl.Mute = true
		s.After(s.upTo(100*ms), func() { cl.Mute = false; cl.Break() })
	case 12:
		o.Pressed, o.Journal.Room = true, pick[int64](r, 0, 12, math.MaxInt64/2)
		if r.IntN(2) == 0 { // It has to catch up without room.
			s.Mon.MarkDown(o.ID)
		}
		during(func() { o.Pressed, o.Journal.Room = false, math.MaxInt64/2 })
	case 13, 14:
		s.ambush()
		s.Mon.MarkDown(o.ID)
	case 15, 16:
		// A member falls behind unnoticed, and then the primary goes.
		s.Net.Cut(o.ID, pick(r, s.OSDs...).ID)
		s.ambush()
		s.After(s.upTo(400*ms), func() {
			if !s.calm {
				s.crash(o)
				s.Mon.MarkDown(o.ID)
				s.Net.Mend()
				during(o.Restart)
			}
		})
	case 17:
		if s.Mon.State.Map().OSD(o.ID) != nil {
			o.Rebuild()
			during(o.Restart)
		}
	case 18, 19:
		s.moveOne(o)
	case 20:
		s.Mon.StartScrub()
		s.ambush()
	case 21:
		if !s.rots {
			s.Mon.MarkDown(o.ID)
			break
		}
		for _, name := range s.names {
			key := object.NewKey("", name)
			if c, ok := o.Disk(s.Pool.PGOf(key.Hash).Index()).NextClone(key.At(rados.SnapID(r.IntN(1 + len(s.snapshots))))); ok {
				key = c.Key
			}
			o.rot(key, r.Int64N(12), 1+r.Int64N(6))
		}
	default:
		if len(s.OSDs) < s.maxOSDs {
			s.AddOSD()
		} else {
			s.Mon.MarkDown(o.ID)
		}
	}
}

// depose replaces a primary while its lease is fresh. Then one client writes, and
// another, which knows only the old primary, reads.
func (s *storm) depose() {
	name, stale, writer := pick(s.rand, s.names...), s.Clients[0], s.Clients[1]
	if s.deposing == 3 { // In a long outage they would pile up, and each doubles the checker's work.
		s.Mon.MarkDown(pick(s.rand, s.OSDs...).ID)
		return
	}
	s.deposing++
	stale.Start(name, Get()).then = func() {
		id := s.Mon.Primary(s.Pool.PGOf(rados.HashName("", name)).Index())
		if s.calm || id == rados.NoOSD {
			s.deposing--
			return
		}
		o := s.OSDs[id]
		s.Net.Isolate(id)
		o.Deaf, stale.Deaf = true, true
		s.Mon.MarkDown(id)
		if s.chance(s.admin) {
			s.Mon.SetPGs(min(8, 2*s.Pool.PGs()))
		}
		writer.CatchUp()
		op := Append("+")
		if s.snaps > 0 {
			op.Set = s.setOf(name)
		}
		writer.Start(name, op).then = func() { stale.Start(name, Get()).then = func() { s.deposing-- } }
		s.After(s.upTo(time.Second), func() {
			s.Net.Mend()
			o.Deaf, stale.Deaf = false, false
			o.CatchUp()
			stale.CatchUp()
		})
	}
}

// moveOne marks an OSD in, or out if the pool still fits.
func (s *storm) moveOne(o *OSD) {
	if osd := s.Mon.State.Map().OSD(o.ID); osd != nil {
		_ = s.Mon.Edit(monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{o.ID}, In: !osd.In}})
	}
}

// ambush crashes an end of one of the next messages of peering or catch-up,
// whose moments are too short for chance alone to hit.
func (s *storm) ambush() {
	skip := s.rand.IntN(12)
	s.Net.Filter = func(p *Packet) bool {
		switch p.Msg.(type) {
		case *pg.Replicate, *pg.Ack, *pg.Prepare, *pg.Fetch:
			return true
		}
		if skip--; skip < 0 {
			s.Net.Filter = nil
			o := s.OSDs[pick(s.rand, p.From, p.To)]
			s.After(s.upTo(4*ms), func() {
				if s.calm {
					return
				}
				if s.crash(o); s.chance(0.5) {
					s.Mon.MarkDown(o.ID)
				}
				s.After(s.upTo(time.Second), o.Restart)
			})
		}
		return true
	}
}

// tear crashes some OSDs in the middle of an overwrite, which has reached only some shards.
func (s *storm) tear() {
	skip := s.rand.IntN(2 * s.Pool.Size)
	s.Net.Filter = func(p *Packet) bool {
		if m, ok := p.Msg.(*pg.Replicate); !ok || m.Shard == 0 || m.Entry.Prev == 0 {
			return true
		}
		if skip--; skip == -1 {
			s.After(s.upTo(6*ms), func() {
				if s.Net.Filter = nil; s.calm {
					return
				}
				s.Cluster.Events[torn]++
				for _, id := range []rados.OSDID{p.From, p.To, pick(s.rand, s.OSDs...).ID} {
					if o := s.OSDs[id]; s.chance(0.6) {
						s.crash(o)
						s.Mon.MarkDown(id)
						s.After(s.upTo(2*time.Second), o.Restart)
					}
				}
			})
		}
		return skip >= 0
	}
}

const torn pg.EventKind = "torn"

// crash lets any prefix of the unflushed changes reach the disk.
func (s *storm) crash(o *OSD) {
	j := o.Journal
	j.Flush(j.Durable() + object.Ticket(s.rand.Uint64N(uint64(j.Last()-j.Durable())+1))*object.Ticket(s.rand.IntN(2)))
	o.Crash()
}
