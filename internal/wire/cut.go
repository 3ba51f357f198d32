package wire

import (
	"fmt"
	"net"
	"time"
)

// TCP doubles its pause after each lost packet, so after a cut it would stay silent
// for about as long again. Nothing here lets that pause grow: a connection that is
// cut is given up, and a dial sends afresh.
const (
	lookEvery  = 500 * time.Millisecond
	cutLooks   = 4
	cutAfter   = cutLooks * lookEvery
	dialAfresh = time.Second
)

var firstLook = time.Now()

var errCut = fmt.Errorf("%w: the peer's host has acknowledged nothing for %v", ErrStalled, cutAfter)

// keepAlive makes an end that only waits notice a cut too, or that the other end has
// given up during one.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 30}

// watch closes the socket once the peer's host has stopped answering. A peer that
// does not read, or is frozen, is left alone, since its kernel still answers.
// TCP_USER_TIMEOUT would end those connections too.
func (l *link) watch(tcp *net.TCPConn, looks int) {
	// All links look at the same moments, so that an idle process wakes once for them.
	time.AfterFunc(lookEvery-time.Since(firstLook)%lookEvery, func() {
		switch silence, err := unanswered(tcp); {
		case err != nil: // The socket is closed, or this system does not tell.
		case silence == 0:
			l.watch(tcp, 0)
		case looks+1 < cutLooks || silence < cutAfter:
			l.watch(tcp, looks+1)
		default:
			l.cut.Store(true)
			_ = tcp.SetLinger(0) // Or the kernel would go on sending.
			_ = tcp.Close()
		}
	})
}

// blame replaces the errors that follow from watch's closing of the socket.
func (l *link) blame(err error) error {
	if err != nil && l.cut.Load() {
		return errCut
	}
	return err
}
