package store

import (
	"context"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/internal/store/journal"
)

// checkpoint is the whole state at one point of the journal, as changes to the
// one before. It has the pending entries too, so they never pin the ring.
type checkpoint struct {
	rows    *index.Generation
	save    uint64 // The free map's.
	lastID  objectID
	spilled []alloc.Extent // They hold records up to this point.
	at      journal.Position
	done    atomic.Bool
}

// checkpoints is the state of checkpointing.
type checkpoints struct {
	tail        atomic.Uint64 // The first block of the ring that a replay would need.
	planned     atomic.Int64  // Bytes of the ring that are taken or promised since the last cut.
	uncommitted atomic.Int32
	wake        chan struct{}

	// Under the Store's mu.
	changed []*pg
	spills  []alloc.Extent
	ready   []*checkpoint // Their records are durable.
}

// A checkpoint is cut after a quarter of the ring, and a record of over an
// eighth is spilled, so none spans half.
func (s *Store) cutAfter() int64 { return int64(s.sb.ringBlocks) * blockSize / 4 }
func (s *Store) maxRecord() int  { return int(s.sb.ringBlocks) * blockSize / 8 }

// recordSlack is for the groups that one record can cause: its own, a seal, and
// the two of a barrier.
const recordSlack = 4 * journal.GroupOverhead

func (s *Store) dirtyBytes() int64 { return s.index.DirtyBytes() + s.free.DirtyBytes() }

func (s *Store) cutDue() bool {
	return s.planned.Load() > s.cutAfter() || s.dirtyBytes() > s.budget.dirty
}

// enter shares the gate for a change whose record takes at most size bytes of
// the ring. It first cuts a checkpoint if one is due, which waits for no I/O.
func (s *Store) enter(size int) {
	promised := int64(size + recordSlack)
	for {
		s.gate.RLock()
		if before := s.planned.Add(promised) - promised; before <= s.cutAfter() && s.dirtyBytes() <= s.budget.dirty || s.Err() != nil {
			return
		}
		s.planned.Add(-promised)
		s.gate.RUnlock()
		s.cutIf(s.cutDue)
	}
}

// leave ends the change that entered with size, and really took used bytes.
func (s *Store) leave(size, used int) {
	s.planned.Add(int64(used - size - recordSlack))
	s.gate.RUnlock()
}

func (s *Store) cutIf(due func() bool) *checkpoint {
	s.gate.Lock()
	defer s.gate.Unlock()
	if !due() {
		return nil
	}
	c := s.gather()
	s.uncommitted.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeBatch().ends = c
	s.planned.Store(0)
	return c
}

// gather closes the index's generation, and adds what lives in memory between
// checkpoints. No change may be under way.
func (s *Store) gather() *checkpoint {
	c := &checkpoint{rows: s.index.Cut(), lastID: objectID(s.lastID.Load())}
	s.mu.Lock()
	c.spilled, s.spills = s.spills, nil
	s.mu.Unlock()
	c.save = s.saveMemory(c.rows.Put)
	return c
}

// saveMemory passes put the rows of the PGs and the free map that have changed.
// It returns the number of the free map's save.
func (s *Store) saveMemory(put func(key, value []byte)) uint64 {
	s.mu.Lock()
	changed := s.changed
	s.changed = nil
	s.mu.Unlock()
	for _, p := range changed {
		p.save(put)
	}
	return s.free.Save(func(r alloc.Row, value []byte) { put(freeMapKey(r), value) })
}

// save needs the gate, not p's lock: it changes nothing that a lookup reads.
func (p *pg) save(put func(key, value []byte)) {
	var b []byte
	for i := len(p.pending) - 1; i >= 0 && !p.pending[i].saved; i-- {
		e := p.pending[i]
		b, e.saved = e.appendRow(b[:0]), true
		put(pgItemKey(rowPending, p.id, e.Seq), b)
	}
	for client := range p.changedClients {
		var row []byte
		if c := p.results[client]; c != nil {
			row = c.Append(b[:0])
		}
		put(pgItemKey(rowResults, p.id, client), row)
	}
	clear(p.changedClients)
	var row []byte
	if !p.blank() {
		row = p.appendHeader(b[:0])
	}
	put(pgKey(rowPG, p.id), row)
	p.changed = false
}

func (s *Store) queueCheckpoint(c *checkpoint, at journal.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.at, s.ready = at, append(s.ready, c)
	signal(s.checkpoints.wake)
}

func (s *Store) checkpointLoop() {
	for {
		select {
		case <-s.checkpoints.wake:
		case <-s.halted:
			return
		}
		s.mu.Lock()
		ready := s.ready
		s.ready = nil
		s.mu.Unlock()
		for _, c := range ready {
			if err := s.commitCheckpoint(c, c.at); err != nil {
				s.fail(err)
				return
			}
			c.done.Store(true)
			s.uncommitted.Add(-1)
			s.announce()
		}
	}
}

// commitCheckpoint makes c durable, and frees the ring before at. The records
// before at must be durable.
func (s *Store) commitCheckpoint(c *checkpoint, at journal.Position) error {
	// After a failed lookup, the rows may be wrong.
	if err := s.Err(); err != nil {
		return err
	}
	c.rows.Put(rootKey, root{salt: s.sb.salt, at: at, lastID: c.lastID}.append(nil))
	if err := s.index.Commit(c.rows); err != nil {
		return err
	}
	s.tail.Store(at.Block)
	s.free.Release(c.spilled)
	s.free.Settle(c.save)
	s.room.measure()
	return nil
}

// checkpointNow waits until the index holds all changes so far.
func (s *Store) checkpointNow() error {
	return s.await(context.Background(), s.cutIf(func() bool { return true }).done.Load)
}
