package wire

import (
	"net"
	"slices"
	"sync"
	"time"
)

// lobby is the sockets whose handshakes are under way, oldest first.
type lobby struct {
	mu      sync.Mutex
	waiting []newcomer
	left    chan struct{} // Has a token after one has gone.
}

type newcomer struct {
	sock  net.Conn
	since time.Time
}

// enter waits for a place, unless stop is closed first. In a full lobby the oldest
// loses its place early, so that sockets without a key cannot keep the others out for long.
func (l *lobby) enter(sock net.Conn, lim *limits, stop <-chan struct{}) bool {
	for {
		l.mu.Lock()
		if len(l.waiting) < lim.handshakes {
			l.waiting = append(l.waiting, newcomer{sock, time.Now()})
			l.mu.Unlock()
			return true
		}
		var due <-chan time.Time
		if grace := lim.crowded - time.Since(l.waiting[0].since); grace > 0 {
			due = time.After(grace)
		} else {
			_ = l.waiting[0].sock.Close() // It leaves once its handshake has failed.
		}
		l.mu.Unlock()
		select {
		case <-l.left:
		case <-due:
		case <-stop:
			return false
		}
	}
}

func (l *lobby) leave(sock net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(n newcomer) bool { return n.sock == sock })
	select {
	case l.left <- struct{}{}:
	default:
	}
}
