//go:build !unix

package node

import "os/exec"

func giveToServiceUser(string) error { return nil }

// Own does nothing on this system.
func (*Node) Own() error { return nil }

func (*Node) ownDisk(string) error { return nil }
func (*Node) runAsOwner(*exec.Cmd) {}
