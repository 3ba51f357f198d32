//go:build !unix

package cli

// stdinClosed is false, since on these systems using a closed stdin fails by itself.
func stdinClosed() bool { return false }
