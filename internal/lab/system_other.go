//go:build !unix

package lab

import (
	"errors"
	"os"
	"os/exec"
)

var errSystem = errors.New(`daemons run as processes only on Unix systems; use "shoal dev"`)

// Claim marks a daemon's folder as belonging to this process.
type Claim struct{}

// ClaimDir fails on this system.
func ClaimDir(string) (*Claim, error) { return nil, errSystem }

// Serving fails on this system.
func (*Claim) Serving(string) error { return errSystem }

// Closing fails on this system.
func (*Claim) Closing() error { return errSystem }

func claimant(string) (int, bool, error) { return 0, false, errSystem }
func detach(*exec.Cmd)                   {}
func terminate(*os.Process) error        { return errSystem }
func tryShare(*os.File) (bool, error)    { return false, errSystem }
func freeSpace(string) (int64, bool)     { return 0, false }
