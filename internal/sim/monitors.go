package sim

import (
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// What the monitors add to a Cluster's Events.
const (
	split  pg.EventKind = "split"
	merged pg.EventKind = "merged"
)

// Monitors stands for the Raft group: one state, behind slow and repeated requests.
type Monitors struct {
	State *monstate.State
	// The chances that a request is repeated, and that a request, an answer or a
	// map takes seconds.
	Repeat, Straggle float64
	// Hold, if set, sees each proposal and returns true to keep it back. A
	// script may call commit later.
	Hold func(p pg.Proposal, commit func()) bool

	c         *Cluster
	awayUntil time.Duration
	published rados.Epoch
	reshaping bool
}

// Away takes the quorum away for a time. Requests wait.
func (m *Monitors) Away(d time.Duration) { m.awayUntil = m.c.now + d }

// Record is a PG's current record.
func (m *Monitors) Record(index int) pgrecord.Record { return m.State.Record(m.c.Pool.PG(index)) }

// Primary is the OSD that the newest map names for a PG.
func (m *Monitors) Primary(index int) rados.OSDID { return m.State.Map().Primary(m.c.Pool.PG(index)) }

// MarkDown is the failure detector's verdict, right or wrong.
func (m *Monitors) MarkDown(id rados.OSDID) {
	if osd := m.State.Map().OSD(id); osd != nil {
		m.c.tracef("mon: osd.%d is down", id)
		must(m.State.Down(monproto.Down{OSD: id, UpFrom: osd.UpFrom, Reason: "silent"}))
		m.publish()
	}
}

// Fence bars a session.
func (m *Monitors) Fence(id rados.SessionID) {
	must(m.State.Fence(monproto.Fence{Session: id}))
	m.publish()
}

func (m *Monitors) delay() time.Duration {
	if m.c.chance(m.Straggle) {
		return m.c.upTo(2 * time.Second)
	}
	return m.c.upTo(5 * ms)
}

// publish sends a new map to everyone, each at their own pace.
func (m *Monitors) publish() {
	cmap := m.State.Map()
	if cmap.Epoch == m.published {
		return
	}
	pool := *cmap.Pool(m.c.Pool.ID)
	if was := m.c.Pool.PGBits; pool.PGBits != was {
		m.c.tracef("mon: the pool has %d PGs", pool.PGs())
		m.c.Events[map[bool]pg.EventKind{true: split, false: merged}[pool.PGBits > was]]++
	}
	m.published, m.c.Pool = cmap.Epoch, pool
	for _, o := range m.c.OSDs {
		m.c.After(m.delay(), func() { o.input(func() { o.setMap(cmap) }) })
	}
	for _, cl := range m.c.Clients {
		m.c.After(m.delay(), func() { cl.setMap(cmap) })
	}
}

// ask commits a request, perhaps more than once, and gives o one of the
// answers. A request outlives its sender; its answer does not.
func (m *Monitors) ask(o *OSD, commit func() (answer func())) {
	run, answered := o.run, false
	var try func()
	try = func() {
		if wait := m.awayUntil - m.c.now; wait > 0 {
			m.c.After(wait+m.delay(), try)
			return
		}
		answer := commit()
		m.publish()
		m.c.After(m.delay(), func() {
			if !answered && o.run == run {
				answered = true
				o.input(answer)
			}
		})
	}
	for again := true; again; again = m.c.chance(m.Repeat) {
		m.c.After(m.delay(), try)
	}
}

func (m *Monitors) boot(o *OSD) {
	req := o.bootRequest()
	m.ask(o, func() func() {
		upFrom, err := m.State.Boot(o.ID, req)
		if (err != nil) != o.destroyed {
			panic(fmt.Sprintf("sim: the boot of osd.%d gave %v", o.ID, err))
		}
		m.c.tracef("mon: osd.%d is up from %d", o.ID, upFrom)
		return func() {
			o.upFrom, o.booting = upFrom, false
			o.setMap(m.State.Map())
		}
	})
}

func (m *Monitors) begin(o *OSD, id rados.PGID) {
	m.ask(o, func() func() {
		reply := m.State.Begin(o.ID, monproto.Begin{PGs: []rados.PGID{id}})
		m.c.tracef("%v mon: begin by osd.%d: %+v", id, o.ID, reply)
		return func() {
			o.step(id, func(g *pg.PG, s *pg.Step) { g.Begun(s, reply.Epoch, reply.PGs[0]) })
		}
	})
}

func (m *Monitors) propose(o *OSD, p pg.Proposal) {
	commit := func() {
		m.ask(o, func() func() {
			reply := m.State.Activate(o.ID, monproto.Activate{PGs: []monproto.Proposal{monproto.Proposal(p)}})
			m.c.tracef("%v mon: activate %+v: %v", p.PG, p.Record, reply.Codes[0])
			if reply.Codes[0] == rados.OK {
				m.c.checkRecord(p.PG)
			}
			return func() {
				o.step(p.PG, func(g *pg.PG, s *pg.Step) { g.Activated(s, p.Record.Ballot, reply.Codes[0]) })
			}
		})
	}
	if m.Hold == nil || !m.Hold(p, commit) {
		commit()
	}
}

func (m *Monitors) seal(o *OSD, sealed monproto.Sealed) {
	m.ask(o, func() func() {
		m.c.tracef("%v mon: %+v", sealed.PG, sealed)
		m.State.Seal(o.ID, monproto.Seal{PGs: []monproto.Sealed{sealed}})
		return func() {}
	})
}

// reshape does the leader's chores for a pool that changes, without its regard for how the PGs are doing.
func (m *Monitors) reshape() {
	pool := &m.c.Pool
	if m.reshaping = pool.PendingBits != 0 || pool.NextMinSize != 0; !m.reshaping {
		return
	}
	if m.c.now >= m.awayUntil {
		_, _ = m.State.Reshape(monstate.Reshape{Pool: pool.ID, PGBits: pool.PGBits}) // It is tried again.
		for _, due := range m.State.DueMinSizes() {
			m.State.Apply(monstate.Command{RaiseMinSize: &due})
		}
		m.publish()
	}
	m.c.After(m.c.upTo(time.Second), m.reshape)
}

// SetPool changes the pool, if the monitors agree.
func (m *Monitors) SetPool(req monproto.SetPool) error {
	req.Pool = m.c.Pool.ID
	_, _, err := m.State.SetPool(monstate.SetPool{SetPool: req})
	m.publish()
	m.c.tracef("mon: the pool is %+v: %v", m.c.Pool, err)
	if !m.reshaping {
		m.reshape()
	}
	return err
}

// SetPGs starts to split or merge.
func (m *Monitors) SetPGs(n int) {
	if err := m.SetPool(monproto.SetPool{PGs: &n}); err != nil {
		panic(err)
	}
}

// Edit changes the topology, if the monitors agree.
func (m *Monitors) Edit(req monproto.Edit) error {
	_, _, err := m.State.Edit(req)
	m.c.tracef("mon: %v: %v", req, err)
	m.publish()
	return err
}

func (m *Monitors) record(o *OSD, id rados.PGID) {
	m.ask(o, func() func() {
		r := m.State.Record(id)
		return func() { o.step(id, func(g *pg.PG, s *pg.Step) { g.Recorded(s, r) }) }
	})
}

func (m *Monitors) rebuild(o *OSD) bool {
	_, err := m.State.Rebuild(o.ID, monproto.Rebuild{Disk: o.bootRequest().Disk, Cause: "rot"})
	m.publish()
	return err == nil
}

// SetIn marks an OSD in or out, if the monitors agree.
func (m *Monitors) SetIn(id rados.OSDID, in bool) {
	_, err := m.State.SetIn(id, in)
	m.c.tracef("mon: osd.%d in=%v: %v", id, in, err)
	m.publish()
}

// StartScrub begins a round, and returns its number.
func (m *Monitors) StartScrub() uint64 {
	must(m.State.StartScrub(m.c.Pool.ID))
	m.publish()
	return m.State.Map().Pool(m.c.Pool.ID).ScrubRound
}

// Lose gives an OSD up, with any writes that only it holds.
func (m *Monitors) Lose(id rados.OSDID) {
	must(m.State.Lost(id))
	clear(m.c.applied)
	m.publish()
}

// LimitRecovery sets the bytes a second that an OSD takes in.
func (m *Monitors) LimitRecovery(limit int64) {
	settings := m.State.Map().Settings
	settings.RecoveryLimit = limit
	must(m.State.SetSettings(settings))
	m.publish()
}
