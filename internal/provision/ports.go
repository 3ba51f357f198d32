package provision

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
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
