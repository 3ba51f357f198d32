//go:build !linux && !darwin

package wire

import "net"

// directWriter takes nothing here, where a write cannot be kept from waiting.
// All writes fall to the writer goroutine.
type directWriter struct{}

func (*directWriter) write(net.Conn, [][]byte) int { return 0 }
