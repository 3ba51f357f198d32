//go:build linux

package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
)

const idSize = 8

// payload gives the bytes of a write: its id, then noise that depends on it.
// The sizes cover objects in the index, parts of blocks, and runs of extents.
func payload(id uint64) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], id)
	noise := rand.NewChaCha8(seed)
	rng := rand.New(noise)
	most := 300
	switch n := rng.IntN(200); {
	case n == 0:
		most = 512 << 10
	case n < 10:
		most = 64 << 10
	case n < 80:
		most = 8 << 10
	}
	b := make([]byte, idSize+rng.IntN(most))
	copy(b, seed[:idSize])
	_, _ = noise.Read(b[idSize:]) // The generator cannot fail.
	return b
}

// describe names the writes that an object's bytes came from, as Value.Data
// does. Any other bytes give a text that no writes can.
func describe(data []byte) string {
	if len(data) == 0 {
		return "empty"
	}
	var text strings.Builder
	for rest := data; len(rest) > 0; {
		var id uint64
		if len(rest) >= idSize {
			id = binary.LittleEndian.Uint64(rest)
		}
		after, ok := bytes.CutPrefix(rest, payload(id))
		if !ok {
			return fmt.Sprintf("%s, then wrong bytes in the write at %d of %d", &text, len(data)-len(rest), len(data))
		}
		fmt.Fprintf(&text, "+%d", id)
		rest = after
	}
	return text.String()
}
