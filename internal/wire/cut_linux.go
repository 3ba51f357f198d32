package wire

import (
	"cmp"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// unanswered returns for how long the peer's host has been silent, or zero if it
// has answered the last thing that was sent: data, or a probe of either kind.
func unanswered(tcp *net.TCPConn) (time.Duration, error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	var info *unix.TCPInfo
	closed := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if err := cmp.Or(closed, err); err != nil {
		return 0, err
	}
	// A host without room for data answers it, and yet leaves it unacknowledged.
	if info.Probes > 0 || info.Unacked > 0 && info.Last_data_sent < info.Last_ack_recv {
		return time.Duration(info.Last_ack_recv) * time.Millisecond, nil
	}
	return 0, nil
}
