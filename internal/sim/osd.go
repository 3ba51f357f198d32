package sim

import (
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const tickEvery = 50 * ms

// OSD drives PGs as the real daemon does, on a disk that flushes when it likes.
type OSD struct {
	ID      rados.OSDID
	Journal *memdisk.Journal
	// Stuck keeps the disk from flushing, and SlowDisk is the chance that a
	// flush takes up to a second.
	Stuck    bool
	SlowDisk float64
	// Deaf keeps new maps from the OSD.
	Deaf bool
	// Pressed says that memory is short.
	Pressed bool

	c       *Cluster
	rate    int64 // Of its clock, in thousandths.
	offset  time.Duration
	scratch pg.Step
	stored  *clustermap.Map // The last that it has acted on, in any run.
	// destroyed is set once the disk is gone for good.
	destroyed bool

	// One run of the process.
	run      uint64
	running  bool
	paused   bool
	backlog  []func()
	config   *pg.Config
	pgs      []*held
	cmap     *clustermap.Map
	upFrom   rados.Epoch
	booting  bool
	nonce    uint64
	flushing bool
	ticks    int
	conns    []*conn
}

func (c *Cluster) newOSD() *OSD {
	o := &OSD{
		ID: rados.OSDID(len(c.OSDs)), Journal: memdisk.NewJournal(), c: c,
		rate: 960 + c.rand.Int64N(80), offset: c.upTo(time.Hour),
	}
	c.OSDs = append(c.OSDs, o)
	return o
}

// AddOSD boots an empty OSD, which moves some copies.
func (c *Cluster) AddOSD() *OSD {
	o := c.newOSD()
	o.Restart()
	return o
}

// Running reports whether the process exists, paused or not.
func (o *OSD) Running() bool { return o.running }

// Report is what the OSD would tell the monitors of a PG.
func (o *OSD) Report(index int) monproto.PGReport {
	g := o.find(o.c.Pool.PG(index))
	if g == nil {
		return monproto.PGReport{}
	}
	r, _ := g.Report()
	return r
}

func (o *OSD) now() pg.Time { return o.offset + time.Duration(int64(o.c.now)/1000*o.rate) }

func (o *OSD) bootRequest() monproto.Boot {
	o.nonce++
	return monproto.Boot{Disk: rados.UUID{byte(o.ID) + 1}, Nonce: o.nonce, Addr: o.host() + ":1", Host: o.host(), Size: 1 << 40}
}

func (o *OSD) host() string { return fmt.Sprint("host", o.ID) }

func (o *OSD) start() {
	o.run++
	o.running = true
	o.config = pg.NewConfig(o.ID, o.now())
	if tune := o.c.options.Tune; tune != nil {
		tune(o.config)
	}
	for _, d := range o.Journal.Disks() {
		o.open(d)
	}
	o.later(o.c.upTo(tickEvery), o.tick)
}

// Restart starts a crashed OSD.
func (o *OSD) Restart() {
	if !o.running && !o.destroyed {
		o.c.tracef("osd.%d starts", o.ID)
		o.start()
		o.booting = true
		o.c.Mon.boot(o)
	}
}

// Crash ends the process, and loses all that is not durable.
func (o *OSD) Crash() {
	o.c.tracef("osd.%d crashes", o.ID)
	o.Journal.Crash()
	for _, k := range o.conns {
		k.breakOff()
	}
	o.run++
	o.running, o.paused, o.flushing, o.Stuck = false, false, false, false
	o.backlog, o.pgs, o.cmap, o.upFrom, o.conns = nil, nil, nil, 0, nil
}

// Destroy ends an OSD that the map no longer has, and all that it held.
func (o *OSD) Destroy() {
	o.Crash()
	o.destroyed, o.Journal = true, memdisk.NewJournal()
}

// Rebuild crashes the OSD and, if the monitors allow it, empties its disk.
func (o *OSD) Rebuild() bool {
	o.Crash()
	if !o.c.Mon.rebuild(o) {
		return false
	}
	o.c.tracef("osd.%d is wiped", o.ID)
	o.Journal = memdisk.NewJournal()
	return true
}

// Tamper changes the OSD's copy of an object behind its back, if it has one.
func (o *OSD) Tamper(name, data string, effects ...object.Effect) {
	o.tamper(object.NewKey("", name), data, effects...)
}

func (o *OSD) tamper(key object.Key, data string, effects ...object.Effect) {
	o.Journal.Flush(o.Journal.Last())
	if d := o.Disk(o.c.Pool.PGOf(key.Hash).Index()); d.Stat(key).Exists() {
		o.c.tracef("osd.%d: %s@%d is tampered with: %v", o.ID, key.Name, key.Snap, effects)
		o.c.tampered = true
		d.Tamper(key, []byte(data), effects...)
	}
}

// Rot damages the bytes of an object that lie in a range.
func (o *OSD) Rot(name string, off, n int64) { o.rot(object.NewKey("", name), off, n) }

func (o *OSD) rot(key object.Key, off, n int64) {
	if n = min(n, o.Disk(o.c.Pool.PGOf(key.Hash).Index()).Stat(key).Size-off); n > 0 {
		o.tamper(key, "", object.Effect{Kind: object.Lost, Off: off, Len: n})
	}
}

// Pause freezes the process. Its clock runs on.
func (o *OSD) Pause() {
	o.c.tracef("osd.%d pauses", o.ID)
	o.paused = o.running
}

// Resume hands a paused OSD all that has arrived meanwhile.
func (o *OSD) Resume() {
	o.c.tracef("osd.%d resumes", o.ID)
	backlog := o.backlog
	o.paused, o.backlog = false, nil
	for _, f := range backlog {
		f()
	}
}

func (o *OSD) input(f func()) {
	switch {
	case o.paused:
		o.backlog = append(o.backlog, f)
	case o.running:
		f()
	}
}

// later schedules f for this run of the process.
func (o *OSD) later(d time.Duration, f func()) {
	run := o.run
	o.c.After(d, func() {
		if o.run == run {
			o.input(f)
		}
	})
}

func (o *OSD) tick() {
	o.later(tickEvery, o.tick)
	o.ticks++
	for _, g := range o.pgs {
		if o.ticks%20 == 0 || !g.Quiet() {
			o.stepOn(g, func(g *pg.PG, s *pg.Step) { g.Tick(s) })
		}
	}
	if o.ticks%20 == 0 {
		o.flushSoon(o.Journal.Last())
	}
}

func (o *OSD) setMap(m *clustermap.Map) {
	if o.Deaf || o.upFrom == 0 || m.Epoch < o.upFrom {
		return
	}
	if o.cmap == nil || m.Epoch > o.cmap.Epoch {
		o.cmap, o.stored = m, m
		o.showMap()
		o.reshape()
		o.showMap()
		for _, k := range o.conns {
			k.drain()
		}
	}
	if self := o.cmap.OSD(o.ID); (!self.Up || self.UpFrom != o.upFrom) && !o.booting {
		o.booting = true
		o.c.Mon.boot(o)
	}
}

// CatchUp gives the OSD the newest map.
func (o *OSD) CatchUp() { o.input(func() { o.setMap(o.c.Mon.State.Map()) }) }

func (o *OSD) showMap() {
	for _, g := range o.pgs {
		if g.Map() != o.cmap {
			o.stepOn(g, func(g *pg.PG, s *pg.Step) { g.SetMap(s, o.cmap) })
		}
	}
}

// step calls a PG if the OSD has it, and reports whether it has.
func (o *OSD) step(id rados.PGID, f func(*pg.PG, *pg.Step)) bool {
	g := o.find(id)
	if g != nil {
		o.stepOn(g, f)
	}
	return g != nil
}

// stepOn calls one PG, and carries out the effects.
func (o *OSD) stepOn(g *held, f func(*pg.PG, *pg.Step)) {
	c := o.c
	s := &o.scratch
	s.Reset()
	s.Now, s.Durable, s.Pressed = o.now(), o.Journal.Durable(), o.Pressed
	f(g.PG, s)
	for t, ok := g.Awaited(); ok && t <= s.Durable; t, ok = g.Awaited() {
		g.Wake(s)
	}
	o.checkApplied(g)
	for i := range s.Sends {
		c.Net.send(o.ID, g.ID(), &s.Sends[i])
	}
	for i := range s.Answers {
		visitOf(s.Answers[i].Op).answer(&s.Answers[i])
	}
	for _, op := range s.Released {
		visitOf(op).release()
	}
	for _, b := range s.Begins {
		c.Mon.begin(o, b.PG)
	}
	for _, p := range s.Proposals {
		c.Mon.propose(o, p)
	}
	for _, id := range s.Strays {
		c.Mon.record(o, id)
	}
	for _, sealed := range s.Seals {
		c.Mon.seal(o, sealed)
	}
	for _, l := range s.Loads {
		c.largestLoad = max(c.largestLoad, l.Parts.Len())
		o.later(c.upTo(2*ms), func() {
			if data, err := read(l.Parts); o.find(g.ID()) == g {
				o.stepOn(g, func(g *pg.PG, s *pg.Step) { g.Loaded(s, l, data, err) })
			}
		})
	}
	for _, b := range s.Spent {
		b.Release()
	}
	for _, e := range s.Events {
		c.Events[e.Kind]++
		c.tracef("%v osd.%d: %+v", g.ID(), o.ID, e)
	}
	o.flushSoon(o.Journal.Urgent())
}

func (o *OSD) flushSoon(through object.Ticket) {
	j, c := o.Journal, o.c
	if o.flushing || through <= j.Durable() {
		return
	}
	delay := c.upTo(3 * ms)
	if c.chance(o.SlowDisk) {
		delay = c.upTo(time.Second)
	}
	o.flushing = true
	o.later(delay, func() {
		o.flushing = false
		if !o.Stuck {
			j.Flush(through)
			for _, g := range o.pgs {
				if _, waits := g.Awaited(); waits {
					o.stepOn(g, func(g *pg.PG, s *pg.Step) { g.Wake(s) })
				}
			}
		}
	})
}
