package gossip

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-storage/shoal/internal/hostaddr"
)

const lookupPatience = 5 * time.Second

// addresses says where a daemon's node listens, and where others find it. Port 0 is a free one.
func addresses(listen, advertise string) (bind, public netip.AddrPort, err error) {
	own, err := netip.ParseAddrPort(listen)
	ip := own.Addr().Unmap()
	if err != nil || ip.Zone() != "" || ip.IsUnspecified() && advertise == "" {
		return bind, public, fmt.Errorf("gossip needs one IP address of this host, and the daemon listens on %q", listen)
	}
	if advertise == "" {
		return netip.AddrPortFrom(ip, 0), netip.AddrPortFrom(ip, 0), nil
	}
	host, text, _ := net.SplitHostPort(advertise)
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || max(uint16(port), own.Port()) == math.MaxUint16 {
		return bind, public, fmt.Errorf("gossip needs the ports after those of %s and %s", listen, advertise)
	}
	outer, err := resolve(host, ip)
	if err != nil {
		return bind, public, fmt.Errorf("gossip needs the IP address of %s: %w", host, err)
	}
	return netip.AddrPortFrom(ip, own.Port()+1), netip.AddrPortFrom(outer, uint16(port)+1), nil
}

// resolve gives the one IP address that memberlist takes for a host.
func resolve(host string, bound netip.Addr) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupPatience)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	// Debian maps a host's own name to 127.0.1.1, which is not what the others see.
	switch i := slices.IndexFunc(ips, netip.Addr.IsGlobalUnicast); {
	case slices.Contains(ips, bound), i < 0 && !bound.IsUnspecified():
		return bound, nil
	case i >= 0:
		return ips[i], nil
	}
	return hostaddr.Default()
}
