package extmap

import "bytes"

// Differences yields, in order, the parts of [from, to) in which x and y, whose
// objects end at xEnd and yEnd, may read differently. That range lies in one block.
// Nothing tells what a lost block held, so it differs from any other.
func Differences(x, y *Shard, xEnd, yEnd, from, to int, yield func(from, to int)) {
	for from < to {
		a, b := x.pieceAt(from, to), y.pieceAt(from, to)
		n := min(a.length, b.length)
		if a.addr != b.addr || a.addr == LostAddr || !bytes.Equal(a.data[:min(n, len(a.data))], b.data[:min(n, len(b.data))]) {
			if held := min(n, max(a.held(xEnd-from), b.held(yEnd-from))); held > 0 {
				yield(from, from+held)
			}
		}
		from += n
	}
}

// piece is bytes that come from one place: a block, data, or else a hole.
type piece struct {
	length int
	addr   uint64
	data   []byte
}

// held is how many of p's first n bytes are not a hole.
func (p piece) held(n int) int {
	if p.addr == 0 && p.data == nil {
		return 0
	}
	return min(n, p.length)
}

// pieceAt returns the first piece of [from, to).
func (s *Shard) pieceAt(from, to int) piece {
	if over := s.Overlapping(from, to); len(over) > 0 && over[0].Off <= from {
		f := over[0].Clip(from, to)
		return piece{length: f.Len, data: f.Data}
	} else if len(over) > 0 {
		to = over[0].Off
	}
	return piece{length: to - from, addr: s.Blocks[from/blockSize].Addr}
}
