//go:build !linux

package wire

import (
	"errors"
	"net"
	"time"
)

func unanswered(*net.TCPConn) (time.Duration, error) { return 0, errors.ErrUnsupported }
