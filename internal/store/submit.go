package store

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// maxScratch is the largest encoding buffer that a PG keeps.
const maxScratch = 16 << 10

// submit logs r and runs it. It needs p's lock. If r does not fit, nothing
// changes and its buffers are released.
func (p *pg) submit(r *record, c claim) (object.Ticket, error) {
	s := p.store
	require(!p.consumed, usedAgain)
	r.pg = p.id
	if broken := p.violates(r); broken != "" {
		// After a failed lookup the caller, or this PG, may have been misled.
		require(s.Err() != nil, broken)
		r.release()
		return s.enqueue(nil, r, nil, false), nil
	}
	encoded, blocks := r.appendContent(p.scratch[:0]), 0
	for data := range r.payloads {
		blocks += len(data.sums)
	}
	if c != claimAll && !s.hasRoom(int64(blocks), int64(len(encoded)), c) {
		r.release()
		return 0, rados.NoSpace
	}
	bound, used := min(len(encoded)+blocks*maxExtentBytes, s.maxRecord())+journal.RecordOverhead, 0
	s.enter(bound)
	defer func() { s.leave(bound, used) }()

	encoded, spill, ok := s.place(r, encoded, c)
	if !ok {
		r.release()
		return 0, rados.NoSpace
	}
	if cap(encoded) <= maxScratch {
		p.scratch = encoded
	}
	if used = len(encoded) + journal.RecordOverhead; spill != nil {
		// Counting the spill against the ring brings on the checkpoint that frees it.
		used += len(spill.unwritten[0].B)
	}
	t := s.enqueue(encoded, r, spill, r.kind != kindApply && r.kind != kindTrim && r.kind != kindRepin)
	p.run(r, t)
	return t, nil
}

// hasRoom decides on a change that stores blocks, or else only rows. Rows are
// refused on a full device too: an OSD is full or not, whatever is written.
func (s *Store) hasRoom(blocks, recordBytes int64, c claim) bool {
	if max(blocks*blockSize, recordBytes) > s.roomFor(c) {
		return false
	}
	s.room.charge(recordBytes)
	return true
}

// place allocates r's blocks and completes its encoding. If that is too large
// for the ring, it becomes the content of spill, and a pointer takes its place.
func (s *Store) place(r *record, content []byte, c claim) (encoded []byte, spill *payload, ok bool) {
	defer func() {
		if !ok {
			for p := range r.payloads {
				s.free.Cancel(p.extents)
			}
		}
	}()
	for p := range r.payloads {
		if p.extents, ok = s.allocate(p.extents, int64(len(p.sums)), c); !ok {
			return nil, nil, false
		}
	}
	if encoded = r.appendExtents(content); len(encoded) <= s.maxRecord() {
		return encoded, nil, true
	}
	spill = &payload{}
	if spill.extents, ok = s.allocate(nil, int64(roundUp(len(encoded))/blockSize), c); !ok {
		return nil, nil, false
	}
	pointer := spilled{len(encoded), journal.Checksum(encoded), spill.extents}.append(nil)
	if len(pointer) > s.maxRecord() {
		s.free.Cancel(spill.extents)
		return nil, nil, false
	}
	spill.unwritten = append(spill.unwritten, padded(encoded))
	s.free.Hold(spill.extents)
	s.mu.Lock()
	s.spills = append(s.spills, spill.extents...)
	s.mu.Unlock()
	return pointer, spill, true
}

func (c *record) release() {
	for p := range c.payloads {
		for _, b := range p.unwritten {
			b.Release()
		}
		p.forgetBuffers()
	}
}

// note submits a small record without data, which cannot lack space.
func (p *pg) note(r *record) object.Ticket {
	t, err := p.submit(r, claimAll)
	require(err == nil, "a record without data must fit the ring")
	return t
}

// claimFor is how far effects may reach into the reserve.
func claimFor(effects []object.Effect, reserve bool) claim {
	stores := slices.ContainsFunc(effects, func(e object.Effect) bool {
		return e.Kind == object.SetAttr || e.Kind == object.Write && e.Len > 0
	})
	switch {
	case !stores:
		return claimAll
	case reserve:
		return claimReserve
	}
	return claimRoom
}
