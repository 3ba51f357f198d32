package extmap

import (
	"bytes"
	"testing"
)

// content takes a block to be filled with the low byte of its checksum.
func content(s *Shard) []byte {
	var b []byte
	for _, block := range s.Blocks {
		b = append(b, bytes.Repeat([]byte{byte(block.Sum)}, blockSize)...)
	}
	for _, f := range s.Fragments {
		f.CopyTo(b[f.Off:])
	}
	return b
}

func FuzzEdits(f *testing.F) {
	f.Add([]byte{0, 1, 0, 1, 70, 9, 1, 79, 3, 2, 72, 2, 2, 100, 200, 0, 2, 0, 1, 5, 255})
	f.Fuzz(func(t *testing.T, script []byte) {
		const step = 64
		s, want := &Shard{}, make([]byte, Size)
		for n := byte(1); len(script) >= 3 && n < 100; n, script = n+1, script[3:] {
			off, length := int(script[1])*step, 1+int(script[2])*step
			switch script[0] % 3 {
			case 0:
				i := int(script[1]) % Blocks
				s.SetBlock(i, Block{Addr: uint64(1 + i + int(script[2])), Sum: uint32(n)})
				copy(want[i*blockSize:], bytes.Repeat([]byte{n}, blockSize))
			case 1:
				data := bytes.Repeat([]byte{n}, min(length, blockSize-off%blockSize))
				s.Put(off, data)
				copy(want[off:], data)
			case 2:
				s.Clear(off, off+length, func(int, Block) {})
				clear(want[off : off+length])
			}
		}
		if err := s.Decode(s.Append(nil)); err != nil || !bytes.Equal(content(s), want) {
			t.Fatalf("the content differs (error: %v)", err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add((&Shard{Blocks: [Blocks]Block{3: {7, 1}, 4: {8, 2}}, Fragments: []Fragment{{1, 2, []byte("ab")}, {9, 4, nil}}}).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		var s, again Shard
		if s.Decode(b) != nil {
			return
		}
		if err := again.Decode(s.Append(nil)); err != nil || again.Blocks != s.Blocks || !bytes.Equal(content(&again), content(&s)) {
			t.Fatalf("the shard changed (error: %v)", err)
		}
	})
}
