package store

import (
	"errors"
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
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
	ring := s.sb.ring(s.dev)
	groups, err := journal.Recover(ring, from.at)
	if err != nil {
		return err
	}
	head := from.at
	for _, g := range groups {
		records, err := s.readGroup(g)
		if errors.Is(err, errTorn) {
			s.opts.Logger.Info("dropped an unfinished write", "records", len(g.Records))
			break
		} else if err != nil {
			return err
		}
		for i, r := range records {
			if err := s.redo(r, object.Ticket(head.Records)+object.Ticket(i)+1); err != nil {
				return err
			}
		}
		if head = g.End; s.dirtyBytes() > s.budget.dirty {
			if err := s.commitCheckpoint(s.gather(), head); err != nil {
				return err
			}
		}
	}
	// The seal marks what was replayed, and overwrites the header of a dropped
	// group, which a resent write could otherwise complete with the same data.
	s.writer = journal.NewWriter(ring, head)
	if err := s.writer.Commit(&journal.Group{}, nil); err != nil {
		return err
	}
	s.last, s.replayed = object.Ticket(head.Records), object.Ticket(head.Records)
	s.durable.Store(head.Records)
	// Until this checkpoint, the blocks of spilled records look free and are not.
	return s.commitCheckpoint(s.gather(), s.writer.Head())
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
		var io ioError
		if errors.As(err, &io) {
			return nil, io.error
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
		if b = b[:sp.length]; journal.Checksum(b) != sp.sum {
			return nil, errMismatch
		}
	}
	r, err := decodeRecord(b)
	if err != nil || !verify {
		return r, err
	}
	for p := range r.payloads {
		var sums []uint32
		if err := s.eachBlock(p.extents, func(block []byte) { sums = append(sums, journal.Checksum(block)) }); err != nil {
			return nil, err
		}
		if !slices.Equal(sums, p.sums) {
			return nil, errMismatch
		}
	}
	return r, nil
}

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
			if err := s.dev.ReadAt(part, int64(at)*blockSize); err != nil {
				return ioError{err}
			}
			for block := range slices.Chunk(part, blockSize) {
				visit(block)
			}
		}
	}
	return nil
}

func (s *Store) redo(r *record, t object.Ticket) error {
	p := s.pg(r.pg)
	if broken := p.violates(r); broken != "" && s.Err() == nil {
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
