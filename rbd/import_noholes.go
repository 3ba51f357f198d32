//go:build !(linux || darwin || freebsd)

package rbd

import "io"

// seekData takes everything for data, since this system does not tell where a file's holes are.
func seekData(_ io.Seeker, off, _ int64) int64 { return off }
