//go:build !soak

package store

// scale picks a test's size: the full one only under the tag soak.
func scale(quick, _ int) int { return quick }
