//go:build unix

package cli

import (
	"os"
	"syscall"
)

// execAgain keeps the process id, so whatever supervises the daemon sees no exit.
func execAgain(program string) error { return syscall.Exec(program, os.Args, os.Environ()) }
