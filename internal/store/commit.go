package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/journal"
)

const (
	// kickDelay is how long an urgent change waits for its Kick.
	kickDelay = time.Millisecond
	// lazyDelay is how long a lazy change, or a seal, waits for company.
	lazyDelay = 250 * time.Millisecond
	// maxBatchData closes a group, so that its first record is not acknowledged
	// only after a whole backlog has been written.
	maxBatchData = 16 << 20
)

// batch is one group of the journal, with the data that its records name.
type batch struct {
	group  journal.Group
	pieces []piece
	held   []buf.Buf
	bytes  int64
	last   object.Ticket
	ends   *checkpoint // The checkpoint that was cut right after it.
}

// piece is blocks that lie together in memory and on the device.
type piece struct {
	addr uint64
	b    []byte
}

// commits is the state of the group commit.
type commits struct {
	durable   atomic.Uint64
	unwritten atomic.Int64
	wake      chan struct{}

	// Under the Store's mu.
	last   object.Ticket
	open   *batch
	closed []*batch
	spare  *batch
	urgent bool // The open batch is not to wait for lazyDelay.
	idle   bool // The committer sleeps.
	timer  *time.Timer
	armed  bool

	// The committer's own.
	writer   *journal.Writer
	frontier frontier
	writes   []device.Write
	bufs     [][]byte
}

func (s *Store) isDurable(t object.Ticket) bool { return uint64(t) <= s.durable.Load() }

// enqueue gives an encoded record its ticket, and takes over the buffers of its
// payloads and of spill, which may be nil.
func (s *Store) enqueue(encoded []byte, r *record, spill *payload, urgent bool) object.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	if s.Err() != nil {
		return s.last
	}
	b := s.open
	before := b.bytes
	b.group.Add(encoded)
	b.bytes += int64(len(encoded))
	for p := range r.payloads {
		b.take(p)
	}
	if spill != nil {
		b.take(spill)
	}
	s.unwritten.Add(b.bytes - before)
	switch {
	case b.bytes >= maxBatchData:
		s.closeBatch()
	case urgent:
		s.hurry()
	case s.idle && !s.armed:
		s.arm(lazyDelay)
	}
	return s.last
}

func (b *batch) take(p *payload) {
	extent, within := 0, uint64(0)
	for _, data := range p.unwritten {
		b.held, b.bytes = append(b.held, data), b.bytes+int64(len(data.B))
		for rest := data.B; len(rest) > 0; {
			e := p.extents[extent]
			n := min(e.Len-within, uint64(len(rest)/blockSize))
			b.pieces, rest = append(b.pieces, piece{e.Start + within, rest[:n*blockSize]}), rest[n*blockSize:]
			if within += n; within == e.Len {
				extent, within = extent+1, 0
			}
		}
	}
	p.forgetBuffers()
}

// hurry, arm and closeBatch need mu.
func (s *Store) hurry() {
	if !s.urgent && s.idle {
		s.arm(kickDelay)
	}
	s.urgent = true
}

func (s *Store) arm(delay time.Duration) {
	s.timer.Reset(delay)
	s.armed = true
}

func (s *Store) closeBatch() *batch {
	b := s.open
	b.last, s.closed = s.last, append(s.closed, b)
	if s.open, s.spare, s.urgent = s.spare, nil, false; s.open == nil {
		s.open = &batch{}
	}
	s.planned.Add(journal.GroupOverhead)
	if s.idle {
		signal(s.commits.wake)
	}
	return b
}

// Kick says that a run of urgent changes is complete, and is to be committed now.
func (s *Store) Kick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.urgent && s.idle {
		signal(s.commits.wake)
	}
}

// flushSoon commits all changes so far, lazy ones too, and returns the last.
func (s *Store) flushSoon() object.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open.group.Empty() {
		s.urgent = true
		signal(s.commits.wake)
	}
	return s.last
}

// hurryLast makes the latest ticket urgent. It fails if that one is durable, as
// OnDurable would not tell of it again.
func (s *Store) hurryLast() (object.Ticket, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open.group.Empty() {
		s.hurry()
	}
	return s.last, !s.isDurable(s.last)
}

// barrier returns the latest ticket, and has a mark that covers it made durable
// before anything of a later record is written. Blocks that were freed up to
// that ticket can therefore be handed out at once, without waiting for the mark.
func (s *Store) barrier() object.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open.group.Empty() {
		s.closeBatch()
	}
	if n := len(s.closed); n == 0 || !s.closed[n-1].group.Empty() {
		s.closeBatch()
	}
	return s.last
}

func (s *Store) commitLoop() {
	for unsealed := false; ; {
		b := s.nextBatch(unsealed)
		if b == nil {
			return
		}
		unsealed = !b.group.Empty()
		marked := s.durable.Load()
		if err := s.write(b); err != nil {
			s.fail(err)
		}
		if s.Err() != nil {
			return
		}
		last := b.last
		s.durable.Store(uint64(last))
		s.free.Reclaim(marked)
		if b.ends != nil {
			s.queueCheckpoint(b.ends, s.writer.Head())
		}
		s.recycle(b)
		s.announce()
		if uint64(last) > marked {
			s.opts.OnDurable(last)
		}
	}
}

// nextBatch waits for a batch to write, and returns nil once the store halts. A
// busy committer waits for no Kick: what came during one flush is the next group.
func (s *Store) nextBatch(unsealed bool) *batch {
	for due := false; ; {
		s.mu.Lock()
		s.idle = false
		owed := unsealed || !s.open.group.Empty()
		if len(s.closed) == 0 && (s.urgent || due && owed) {
			s.closeBatch()
		}
		if len(s.closed) > 0 {
			b := s.closed[0]
			s.closed = slices.Delete(s.closed, 0, 1)
			if s.armed {
				s.timer.Stop()
				s.armed = false
			}
			s.mu.Unlock()
			return b
		}
		if s.idle, s.armed = true, s.armed && !due; owed && !s.armed {
			s.arm(lazyDelay)
		}
		s.mu.Unlock()
		select {
		case <-s.commits.wake:
			due = false
		case <-s.timer.C:
			due = true
		case <-s.halted:
			return nil
		}
	}
}

func (s *Store) write(b *batch) error {
	// This wait ends: no checkpoint spans half the ring, so the one that frees
	// the space has all its groups behind it. One block stays for a replay's seal.
	end := s.writer.Head().Block + b.group.Blocks()
	if err := s.await(context.Background(), func() bool { return end < s.tail.Load()+s.sb.ringBlocks }); err != nil {
		return err
	}
	slices.SortFunc(b.pieces, func(x, y piece) int { return cmp.Compare(x.addr, y.addr) })
	s.writes, s.bufs = s.writes[:0], slices.Grow(s.bufs[:0], len(b.pieces)+1)
	first, next := 0, uint64(0)
	for i, p := range b.pieces {
		if p.addr != next {
			s.writes, first = append(s.writes, device.Write{Off: int64(p.addr) * blockSize}), i
		}
		s.bufs, next = append(s.bufs, p.b), p.addr+uint64(len(p.b)/blockSize)
		s.writes[len(s.writes)-1].Bufs = s.bufs[first:]
	}
	s.frontier.pass(s.writes)
	s.writes = slices.Grow(s.writes, 2) // For the journal's own.
	defer clear(s.bufs)
	if err := s.writer.Commit(&b.group, s.writes); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

func (s *Store) recycle(b *batch) {
	for _, data := range b.held {
		data.Release()
	}
	s.unwritten.Add(-b.bytes)
	clear(b.held)
	clear(b.pieces)
	b.group.Reset()
	*b = batch{group: b.group, pieces: b.pieces[:0], held: b.held[:0]}
	s.mu.Lock()
	s.spare = b
	s.mu.Unlock()
}
