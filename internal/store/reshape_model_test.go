package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/rados"
)

// maxModelBits keeps the model's PGs few enough to be busy.
const maxModelBits = 3

func TestCrashesLeaveAPrefixOfSplitsAndMerges(t *testing.T) {
	for seed := range uint64(shorter(scale(6, 300), 1)) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := newModelRun(t, seed)
			m.reshaping, m.cloning, m.roots, m.pgs = true, seed%3 == 2, m.roots[2:], m.pgs[2:]
			for range shorter(8, 3) {
				m.runUntilCrash()
			}
			m.destroyAll()
		})
	}
}

func newModelPG(d *memdisk.Disk) *modelPG { return &modelPG{d.ID(), d, map[object.Key]bool{}} }

func vacant(d object.Disk) bool {
	return d.State() == object.State{} && d.Usage() == object.Usage{} && len(d.Results()) == 0
}

// reshapeStep splits p, or merges it with its other half. Now and then it does
// neither to the store, but destroys the old PGs and opens the new ones.
func (m *modelRun) reshapeStep(p *modelPG) {
	i := slices.Index(m.pgs, p)
	if !slices.Contains(m.roots, p.id) && (p.id.Bits == maxModelBits || m.oneIn(2)) {
		if i -= p.id.Index() % 2; i+1 < len(m.pgs) && p.id.Whole().Halves() == [2]rados.PGID{m.pgs[i].id, m.pgs[i+1].id} {
			m.pgs = slices.Replace(m.pgs, i, i+2, m.mergeBoth(m.pgs[i], m.pgs[i+1]))
		}
		return
	}
	m.pgs = slices.Replace(m.pgs, i, i+1, m.splitBoth(p)...)
}

func (m *modelRun) vacate(pgs ...*modelPG) {
	for _, p := range pgs {
		m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Destroy(object.Standing{}), nil })
	}
}

func (m *modelRun) splitBoth(p *modelPG) (halves []*modelPG) {
	if m.oneIn(5) {
		m.vacate(p)
		return []*modelPG{newModelPG(memdisk.New(p.id.Halves()[0], m.journal)), newModelPG(memdisk.New(p.id.Halves()[1], m.journal))}
	}
	standings := [2]object.Standing{m.standing(), m.standing()}
	disks, ticket := m.PG(p.id).Split(standings)
	models, _ := p.model.Split(standings)
	m.pair(ticket)
	for i, id := range p.id.Halves() {
		m.same("the store shows a new half", m.PG(id) == disks[i], true)
		halves = append(halves, newModelPG(models[i].(*memdisk.Disk)))
	}
	return halves
}

func (m *modelRun) mergeBoth(lower, upper *modelPG) *modelPG {
	if m.oneIn(5) {
		m.vacate(lower, upper)
		return newModelPG(memdisk.New(lower.id.Whole(), m.journal))
	}
	at, standing := object.Pos{Ballot: m.ballot, Seq: max(lower.model.State().Last.Seq, upper.model.State().Last.Seq) + 1}, m.standing()
	disk, ticket := m.PG(lower.id).Merge(m.PG(upper.id), at, standing)
	model, _ := lower.model.Merge(upper.model, at, standing)
	m.pair(ticket)
	m.same("the store shows the new whole", m.PG(lower.id.Whole()) == disk, true)
	return newModelPG(model.(*memdisk.Disk))
}

// cover returns PGs that make up id after a crash: those that hold anything, and
// between them empty ones, of any width.
func (m *modelRun) cover(id rados.PGID) []*modelPG {
	finer := m.reshaping && id.Bits < maxModelBits && m.oneIn(3)
	for _, d := range m.journal.Disks() {
		if at := d.ID(); at == id && !vacant(d) {
			return []*modelPG{newModelPG(d)}
		} else if at.Pool == id.Pool && at.Bits > id.Bits && id.Contains(at.Start) && !vacant(d) {
			finer = true
		}
	}
	if finer {
		return append(m.cover(id.Halves()[0]), m.cover(id.Halves()[1])...)
	}
	return []*modelPG{newModelPG(memdisk.New(id, m.journal))}
}

// finishCounts does at once what the chore would.
func finishCounts(s *Store) {
	for _, p := range s.allPGs() {
		for p.countSome() != 0 {
		}
	}
}
