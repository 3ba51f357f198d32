package osdproto

import (
	"fmt"
	"math"

	"github.com/shoal-storage/shoal/internal/codec"
)

// MaxProgram bounds the bytes of Hello.Program.
const MaxProgram = 64

// Hello may come before a connection's ops. It tells apart the clients that share
// a key and a host, and opens nothing.
type Hello struct {
	Instance uint64 // Random, and the same on all of a client's connections.
	PID      int
	Program  string
}

// Append encodes h, and cuts a name that is too long.
func (h Hello) Append(b []byte) []byte {
	return codec.Bytes(codec.Uint(codec.Uint(b, h.Instance), h.PID), h.Program[:min(len(h.Program), MaxProgram)])
}

// DecodeHello decodes a frame's head.
func DecodeHello(head []byte) (Hello, error) {
	r := codec.NewReader(head)
	h := Hello{Instance: r.Uint(), PID: int(r.UpTo(math.MaxInt32)), Program: r.String(MaxProgram)}
	if err := r.End(); err != nil {
		return Hello{}, fmt.Errorf("hello: %w", err)
	}
	return h, nil
}
