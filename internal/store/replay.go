package store

import (
	"errors"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// replay brings the index from its checkpoint to the end of the journal. It can
// be interrupted anywhere: it writes only checkpoints, and one seal at the end.
func (s *Store) replay(from root) error {
	// A killed predecessor may have left writes that show but are not durable.
	if err := s.dev.Flush(); err != nil {
		return err
	}
	head, err := s.redoFrom(from.at)
	if err != nil {
		return err
	}
	// The seal marks what was replayed, and overwrites the header of a dropped
	// group, which a resent write could otherwise complete with the same data.
	s.writer = journal.NewWriter(s.sb.ring(s.dev), head)
	if err := s.writer.Commit(&journal.Group{}, nil); err != nil {
		return err
	}
	s.last, s.replayed = object.Ticket(head.Records), object.Ticket(head.Records)
	s.durable.Store(head.Records)
	// Until this checkpoint, the blocks of spilled records look free and are not.
	return s.commitCheckpoint(s.gather(), s.writer.Head())
}

// redoFrom runs the journal's records from head on, and returns where they end.
func (s *Store) redoFrom(head journal.Position) (journal.Position, error) {
	groups, err := journal.Recover(s.sb.ring(s.dev), head)
	if err != nil {
		return head, err
	}
	for _, g := range groups {
		records, err := s.readGroup(g)
		if errors.Is(err, errTorn) {
			s.opts.Logger.Info("dropped an unfinished write", "records", len(g.Records))
			break
		} else if err != nil {
			return head, err
		}
		for i, r := range records {
			if err := s.redo(r, object.Ticket(head.Records)+object.Ticket(i)+1); err != nil {
				return head, err
			}
		}
		if head = g.End; s.dirtyBytes() > s.budget.dirty && !s.inspecting {
			if err := s.commitCheckpoint(s.gather(), head); err != nil {
				return head, err
			}
		}
	}
	return head, nil
}

var (
	errTorn     = errors.New("the group was not flushed")
	errMismatch = errors.New("its data fails its checksum")
)

// readGroup decodes a group's records. If no mark covers the group, it counts
// only if all its data reached the device too.
func (s *Store) readGroup(g journal.Found) ([]*record, error) {
	records := make([]*record, len(g.Records))
	for i, b := range g.Records {
		var err error
		if records[i], err = s.readRecord(b, !g.Marked); err == nil {
			continue
		}
		if errors.Is(err, errMismatch) && !g.Marked {
			return nil, errTorn
		}
		if failed, ok := errors.AsType[ioError](err); ok {
			return nil, failed.error
		}
		return nil, rados.Errorf(rados.Corrupt, "journal record %d is damaged: %v", g.End.Records-uint64(len(g.Records)-i-1), err)
	}
	return records, nil
}

// ioError is a device's failure to read, which says nothing of what it holds.
type ioError struct{ error }

func (s *Store) readRecord(b []byte, verify bool) (*record, error) {
	if isSpilled(b) {
		sp, err := decodeSpilled(b)
		if err != nil {
			return nil, err
		}
		b = nil
		if err := s.eachBlock(sp.extents, func(block []byte) { b = append(b, block...) }); err != nil {
			return nil, err
		}
		if len(b) < roundUp(sp.length) {
			return nil, errors.New("it has a block that cannot be read")
		}
		if b = b[:sp.length]; journal.Checksum(b) != sp.sum {
			return nil, errMismatch
		}
	}
	r, err := decodeRecord(b)
	if err != nil || !verify {
		return r, err
	}
	for p := range r.payloads {
		// An unreadable block does not show that the group is torn. Reads report it.
		sums, torn := p.sums, false
		err := s.eachBlock(p.extents, func(block []byte) {
			sums, torn = sums[1:], torn || block != nil && journal.Checksum(block) != sums[0]
		})
		if err != nil {
			return nil, err
		}
		if torn {
			return nil, errMismatch
		}
	}
	return r, nil
}

// eachBlock visits an unreadable block as nil.
func (s *Store) eachBlock(extents []alloc.Extent, visit func([]byte)) error {
	const step = 256
	b := buf.Get(step * blockSize)
	defer b.Release()
	for _, e := range extents {
		if !e.Within(s.sb.area()) {
			return errors.New("it names blocks outside the data area")
		}
		for at := e.Start; at < e.End(); at += step {
			part := b.B[:min(step, e.End()-at)*blockSize]
			var lost [step]bool
			if err := device.Salvage(s.dev, part, int64(at)*blockSize, func(i int) { lost[i] = true }); err != nil {
				return ioError{err}
			}
			for i := range len(part) / blockSize {
				if lost[i] {
					visit(nil)
				} else {
					visit(part[i*blockSize : (i+1)*blockSize])
				}
			}
		}
	}
	return nil
}

func (s *Store) redo(r *record, t object.Ticket) error {
	p, err := s.restore(r.pg)
	if err == nil && r.kind == kindUnite && isLowerHalf(r.pg) {
		r.upper, err = s.restore(upperOf(r.pg))
	}
	if err != nil {
		return rados.Errorf(rados.Corrupt, "journal record %d does not follow from the index: %v", t, err)
	}
	if broken := p.violates(r); broken != "" {
		if err := s.Err(); err != nil {
			return err
		}
		return rados.Errorf(rados.Corrupt, "journal record %d does not follow from the index: %s", t, broken)
	}
	for data := range r.payloads {
		s.free.Claim(data.extents)
		s.lastID.Store(max(s.lastID.Load(), uint64(data.id)))
	}
	s.lastID.Store(max(s.lastID.Load(), uint64(r.floor)))
	p.run(r, t)
	// A later record may name these blocks again, and nothing writes to them before the seal.
	s.free.Reclaim(uint64(t))
	return s.Err()
}
