package provision

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/rados"
)

const (
	loopback = "127.0.0.1"

	// Services crowd the ports below this.
	lowestPort  = 10000
	highestPort = 65535
	portTries   = 1000
)

// freeAddresses finds n loopback addresses on which nothing listens.
func freeAddresses(n int) ([]string, error) {
	candidates := quietPorts(ephemeralRange())
	var addrs []string
	var err error
	for range portTries {
		var l net.Listener
		// At random, since a cluster that is stopped cannot be seen to own its ports.
		l, err = net.Listen("tcp", fmt.Sprintf("%s:%d", loopback, candidates[rand.IntN(len(candidates))]))
		if err != nil {
			continue
		}
		defer l.Close()
		if addrs = append(addrs, l.Addr().String()); len(addrs) == n {
			return addrs, nil
		}
	}
	return nil, fmt.Errorf("find %d free ports for the monitors: %w", n, err)
}

// freeMetricsPort avoids the ports of the monitors, none of which may be running yet.
func (l *Layout) freeMetricsPort() (*int, error) {
	taken := slices.Clone(l.Monitors)
	for id := range rados.MonID(l.Mons) {
		if c, err := conf.LoadMon(l.MonDir(id)); err == nil && c.MetricsPort != nil {
			taken = append(taken, fmt.Sprintf("%s:%d", loopback, *c.MetricsPort))
		}
	}
	addrs, err := freeAddresses(len(taken) + 1)
	if err != nil {
		return nil, err
	}
	addr, err := netip.ParseAddrPort(slices.DeleteFunc(addrs, func(a string) bool { return slices.Contains(taken, a) })[0])
	return new(int(addr.Port())), err
}

// quietPorts lists the ports that the kernel does not hand out by itself, as
// it does those from low to high. A monitor that restarts finds such a port
// free. If there are hardly any, all ports have to do.
func quietPorts(low, high int) []int {
	var quiet, all []int
	for port := lowestPort; port <= highestPort; port++ {
		if all = append(all, port); port < low || port > high {
			quiet = append(quiet, port)
		}
	}
	if len(quiet) < 500 {
		return all
	}
	return quiet
}

func ephemeralRange() (low, high int) {
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		if _, err := fmt.Sscan(string(text), &low, &high); err == nil {
			return low, high
		}
	}
	return 32768, highestPort // Covers the defaults of Linux, macOS and Windows.
}
