// Package hostaddr finds the address by which others can reach this host. It
// sends no packet.
package hostaddr

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// candidate is an interface, and its best address.
type candidate struct {
	link string
	ip   netip.Addr
}

// Default returns the address of the only interface that has one, or else of
// the one with the default route. It prefers IPv4.
func Default() (netip.Addr, error) {
	links, err := net.Interfaces()
	if err != nil {
		return netip.Addr{}, err
	}
	var all []candidate
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 || link.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, err := link.Addrs()
		if err != nil {
			return netip.Addr{}, err
		}
		var best netip.Addr
		for _, addr := range addrs {
			p, err := netip.ParsePrefix(addr.String())
			if ip := p.Addr(); err == nil && ip.IsGlobalUnicast() && (!best.IsValid() || ip.Is4() && !best.Is4()) {
				best = ip
			}
		}
		if best.IsValid() {
			all = append(all, candidate{link.Name, best})
		}
	}
	// Other systems than Linux have no such files, and need --advertise more often.
	v4, _ := os.ReadFile("/proc/net/route")
	v6, _ := os.ReadFile("/proc/net/ipv6_route")
	return choose(all, defaultLinks(string(v4), string(v6)))
}

func choose(all []candidate, routed []string) (netip.Addr, error) {
	switch len(all) {
	case 0:
		return netip.Addr{}, errors.New("this host has no address that others could reach")
	case 1:
		return all[0].ip, nil
	}
	for _, link := range routed {
		if i := slices.IndexFunc(all, func(c candidate) bool { return c.link == link }); i >= 0 {
			return all[i].ip, nil
		}
	}
	var names []string
	for _, c := range all {
		names = append(names, fmt.Sprintf("%v on %s", c.ip, c.link))
	}
	return netip.Addr{}, fmt.Errorf("this host has several addresses (%s) and no default route", strings.Join(names, ", "))
}

// defaultLinks names the interfaces of the default routes in the kernel's two tables.
func defaultLinks(v4, v6 string) (links []string) {
	zero := func(hex string) bool { return strings.Trim(hex, "0") == "" }
	for line := range strings.Lines(v4) {
		if f := strings.Fields(line); len(f) > 7 && zero(f[1]) && zero(f[7]) {
			links = append(links, f[0])
		}
	}
	for line := range strings.Lines(v6) {
		if f := strings.Fields(line); len(f) > 9 && zero(f[0]) && zero(f[1]) {
			links = append(links, f[9])
		}
	}
	return links
}

// Toward returns the address from which this host would talk to HOST:PORT.
// Only a name in peer needs the network, to be looked up.
func Toward(peer string) (netip.Addr, error) {
	conn, err := net.Dial("udp", peer) // This only consults the routing table.
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// Own reports whether a server could listen on ip.
func Own(ip netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	return err == nil && conn.Close() == nil
}
