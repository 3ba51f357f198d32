package journal

import (
	"errors"
	"math/rand/v2"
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
	s, err := read(ring)
	if err != nil {
		return nil, err
	}
	return s.recover(from)
}

// Restart empties the ring, and returns where it then goes on. That lies laps
// beyond all that it held, so Recover refuses every earlier position.
func Restart(ring Ring) (Position, error) {
	s, err := read(ring)
	if err != nil {
		return Position{}, err
	}
	// A ring that has lost its headers does not show how far it got, hence the random part.
	_, reach := s.ends()
	w := NewWriter(ring, Position{Block: (reach/ring.Blocks + 2 + rand.Uint64N(1<<20)) * ring.Blocks})
	if err := w.Commit(&Group{}, nil); err != nil {
		return Position{}, err
	}
	// Writing is what mends unreadable sectors.
	rest := s.image[device.BlockSize:]
	clear(rest)
	if err := ring.Device.Write([]device.Write{{Off: ring.Start + device.BlockSize, Bufs: [][]byte{rest}}}); err != nil {
		return Position{}, err
	}
	return w.Head(), ring.Device.Flush()
}

type scan struct {
	ring       Ring
	image      []byte
	unreadable map[uint64]bool // By slot.
}

func read(ring Ring) (scan, error) {
	s := scan{ring, buf.Aligned(int(ring.Blocks) * device.BlockSize), map[uint64]bool{}}
	var first uint64
	for part := range slices.Chunk(s.image, 1<<20) {
		lost := func(block int) { s.unreadable[first+uint64(block)] = true }
		if err := device.Salvage(ring.Device, part, ring.Start+int64(first)*device.BlockSize, lost); err != nil {
			return s, err
		}
		first += uint64(len(part) / device.BlockSize)
	}
	if uint64(len(s.unreadable)) == ring.Blocks {
		return s, errors.New("no block of the journal can be read: check the device and its connection")
	}
	// Such a group would otherwise pass for a torn tail, or for damage.
	for block := range slices.Chunk(s.image, device.BlockSize) {
		if v := laterVersion(block, ring.Salt); v != 0 {
			return s, rados.Errorf(rados.Unsupported,
				"its journal has format version %d, and this program reads version %d: run the release that wrote it, or a later one", v, version)
		}
	}
	return s, nil
}

// ends returns the highest mark, and the end of the last group.
func (s scan) ends() (mark, reach uint64) {
	for slot := range s.ring.Blocks {
		if h, ok := s.header(slot); ok {
			mark, reach = max(mark, h.mark), max(reach, h.end().Block)
		}
	}
	return mark, reach
}

// hides reports whether the group at at has a block that cannot be read. It may
// then be whole and acknowledged, though it looks torn.
func (s scan) hides(at Position) bool {
	end := at.Block + 1
	if h, ok := s.header(at.Block); ok && h.at == at {
		end = h.end().Block
	}
	for block := at.Block; block < end; block++ {
		if s.unreadable[block%s.ring.Blocks] {
			return true
		}
	}
	return false
}

func (s scan) header(block uint64) (header, bool) {
	slot := block % s.ring.Blocks
	h, ok := parseHeader(s.image[slot*device.BlockSize:], s.ring.Salt)
	return h, ok && h.at.Block%s.ring.Blocks == slot && blocksFor(uint64(h.length)) <= s.ring.Blocks
}

func (s scan) recover(from Position) ([]Found, error) {
	mark, reach := s.ends()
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
	if s.hides(at) {
		return nil, rados.Errorf(rados.Corrupt, "the journal is damaged: its group at block %d cannot be read", at.Block)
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
