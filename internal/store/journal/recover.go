package journal

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/rados"
)

// Found is a group that Recover read back whole.
type Found struct {
	Records [][]byte
	End     Position
	// Marked is set if a mark covers the group. If not, its flush may never have
	// ended, and the data that its records name has to be checked.
	Marked bool
}

// Recover returns the unbroken chain of groups that starts at from, which an
// index has named. If the break is anything but a torn tail, or the index
// belongs to another time, the error matches rados.Corrupt.
func Recover(ring Ring, from Position) ([]Found, error) {
	image := buf.Aligned(int(ring.Blocks) * device.BlockSize)
	off := ring.Start
	for part := range slices.Chunk(image, 4<<20) {
		if err := ring.Device.ReadAt(part, off); err != nil {
			return nil, err
		}
		off += int64(len(part))
	}
	return scan{ring, image}.recover(from)
}

type scan struct {
	ring  Ring
	image []byte
}

func (s scan) header(block uint64) (header, bool) {
	slot := block % s.ring.Blocks
	h, ok := parseHeader(s.image[slot*device.BlockSize:], s.ring.Salt)
	return h, ok && h.at.Block%s.ring.Blocks == slot && blocksFor(uint64(h.length)) <= s.ring.Blocks
}

func (s scan) recover(from Position) ([]Found, error) {
	var mark, reach uint64
	for slot := range s.ring.Blocks {
		if h, ok := s.header(slot); ok {
			mark, reach = max(mark, h.mark), max(reach, h.end().Block)
		}
	}
	if reach < from.Block {
		return nil, rados.Errorf(rados.Corrupt, "the index is newer than the journal: it starts at block %d, and the journal ends at %d", from.Block, reach)
	}
	if mark > from.Block+s.ring.Blocks {
		return nil, rados.Errorf(rados.Corrupt, "the index is older than the journal: it needs block %d, which was overwritten", from.Block)
	}
	var groups []Found
	at := from
	for {
		h, ok := s.header(at.Block)
		if !ok || h.at != at {
			break
		}
		records, ok := s.records(h)
		if !ok {
			break
		}
		at = h.end()
		groups = append(groups, Found{Records: records, End: at, Marked: at.Block <= mark})
	}
	if mark > at.Block {
		return nil, rados.Errorf(rados.Corrupt, "the journal is damaged at block %d, and was durable up to block %d", at.Block, mark)
	}
	return groups, nil
}

func (s scan) records(h header) ([][]byte, bool) {
	body := s.image[h.at.Block%s.ring.Blocks*device.BlockSize+headerSize:]
	if wrapped := int(h.length) - len(body); wrapped > 0 {
		body = slices.Concat(body, s.image[:wrapped])
	}
	body = body[:h.length]
	if Checksum(body) != h.bodySum {
		return nil, false
	}
	var records [][]byte
	r := codec.NewReader(body)
	for r.Len() > 0 {
		records = append(records, r.View(r.Len()))
	}
	return records, r.Err() == nil && len(records) == int(h.count)
}
