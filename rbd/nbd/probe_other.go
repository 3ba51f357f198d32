//go:build !linux

package nbd

import "net"

// hangUpProbe finds nothing here. Other systems report a client that has only
// finished sending as hung up, and its requests have to be run.
func hangUpProbe(net.Conn) func() bool { return func() bool { return false } }
