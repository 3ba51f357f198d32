package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
)

// listenForWeb binds the address of a --listen flag, and returns the name under which a client finds it.
func listenForWeb(ctx context.Context, address, usualPort string) (l net.Listener, name string, err error) {
	name, port, err := splitListen(address, usualPort)
	if err != nil {
		return nil, "", err
	}
	network := "tcp"
	if addr, err := netip.ParseAddr(name); err == nil && addr.Is4() {
		network = "tcp4" // Or 0.0.0.0 would take in IPv6.
	}
	l, err = new(net.ListenConfig).Listen(ctx, network, net.JoinHostPort(name, strconv.Itoa(int(port))))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, "", withStep(err, "Give another port with --listen; 0 picks a free one.")
	} else if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if l.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		if name, err = os.Hostname(); err != nil {
			name = "localhost"
		}
	}
	return l, name, nil
}
