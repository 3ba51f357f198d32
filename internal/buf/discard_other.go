//go:build !linux

package buf

func discard([]byte) {}
