//go:build !linux

package nowait

import "syscall"

// Elsewhere the ordinary calls serve, and those below are never made.
const supported = false

func read(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

type vector struct{}

func (*vector) write(uintptr, [][]byte) (taken, offered int) { return 0, 0 }
