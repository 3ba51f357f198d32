//go:build linux

package chaos

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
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

// patchOf gives an overwrite. It falls in the first stripes of a coded object, or past the end.
func patchOf(id uint64) (off int, data []byte) {
	rng := rand.New(rand.NewPCG(id, 0))
	return rng.IntN(1 << (8 + rng.IntN(9))), payload(id)
}

var oneWrite = regexp.MustCompile(`[+@]\d+`)

// render gives the bytes that the writes in a Value.Data leave.
func render(writes string) (data []byte) {
	for _, w := range oneWrite.FindAllString(writes, -1) {
		id, _ := strconv.ParseUint(w[1:], 10, 64) // The model has printed it.
		off, b := patchOf(id)
		if w[0] == '+' {
			off = len(data)
		}
		data = append(data, make([]byte, max(0, off+len(b)-len(data)))...)
		copy(data[off:], b)
	}
	return data
}

// describe names the writes that an object's bytes came from, as Value.Data
// does. Any other bytes, such as overwrites leave, give their hash.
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
			return fmt.Sprintf("%s, then other bytes from %d to %d, with the hash %.12x", &text, len(data)-len(rest), len(data), sha256.Sum256(rest))
		}
		fmt.Fprintf(&text, "+%d", id)
		rest = after
	}
	return text.String()
}
