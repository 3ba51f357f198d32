package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/hostaddr"
)

// The fixed ports. Each daemon gossips on the one after its own.
const (
	MonPort      = 7400
	firstOSDPort = 7410
	lastOSDPort  = 7664 // Of the 128th OSD of a host.

	metricsOffset = 300 // From a daemon's port to that of its metrics.
)

// everywhere is the Bind for all of a host's addresses, IPv6 ones included.
const everywhere = "0.0.0.0"

// Address says where a host's daemons listen, and where others find them.
type Address struct {
	Bind      string // An IP address.
	Advertise string // An IP address or a host name.
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// MonAddr is where others find this host's monitor.
func (n *Node) MonAddr() string { return hostPort(n.Advertise, MonPort) }

func parseIP(text string) (netip.Addr, bool) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		text = strings.TrimSuffix(inner, "]")
	}
	ip, err := netip.ParseAddr(text)
	return ip.Unmap(), err == nil
}

// A last label of digits alone is a mistyped IP address.
var validName = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[a-zA-Z][\w-]*\.?$`)

// cleanHost checks an IP address or a host name that others are to dial.
func cleanHost(text string) (string, error) {
	switch ip, ok := parseIP(text); {
	case ok && (ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" || ip.Is6() && ip.IsLinkLocalUnicast()):
		return "", fmt.Errorf("other hosts cannot dial %s; give an ordinary address", text)
	case ok:
		return ip.String(), nil
	case len(text) > 180 || !validName.MatchString(text):
		return "", fmt.Errorf("%.80q is not an IP address or a host name; write it like 10.0.0.1, fd00::1 or node1.example.net, without a port", text)
	}
	return text, nil
}

// ParseMonitor reads a monitor's address, whose port may be left out.
func ParseMonitor(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, strconv.Itoa(MonPort)
	}
	if host, err = cleanHost(host); err != nil {
		return "", err
	}
	addr := net.JoinHostPort(host, port)
	return addr, conf.CheckAddress(addr)
}

// Check refuses what is wrong on any host.
func (a Address) Check() error {
	_, err := a.clean()
	return err
}

func (a Address) clean() (_ Address, err error) {
	if a.Bind != "" {
		ip, ok := parseIP(a.Bind)
		if !ok || ip.IsMulticast() {
			return a, fmt.Errorf("--bind: %.80q is not an IP address; write it like 10.0.0.1 or fd00::1, without a port, or %s for all", a.Bind, everywhere)
		}
		a.Bind = ip.String()
	}
	if a.Advertise != "" {
		if a.Advertise, err = cleanHost(a.Advertise); err != nil {
			return a, fmt.Errorf("--advertise: %w", err)
		}
	}
	return a, nil
}

// complete fills in what was left out, and checks the result against this host.
func (a Address) complete(ctx context.Context, peers []string) (_ Address, err error) {
	if a, err = a.clean(); err != nil {
		return a, err
	}
	bind, bound := parseIP(a.Bind)
	if bound && !hostaddr.Own(bind) {
		return a, fmt.Errorf("--bind: this host has no address %s", a.Bind)
	}
	if a.Advertise == "" {
		ip := bind
		if !bound || bind.IsUnspecified() {
			ip, err = ownAddress(peers)
		}
		if err == nil {
			a.Advertise, err = cleanHost(ip.String())
		}
		if err != nil {
			return a, fmt.Errorf("%w; say with --advertise where the other hosts reach this one", err)
		}
	}
	switch ip, numeric := parseIP(a.Advertise); {
	case !numeric:
		if _, err := net.DefaultResolver.LookupHost(ctx, a.Advertise); err != nil {
			return a, fmt.Errorf("--advertise: %w; every host must be able to look that name up", err)
		}
		if !bound { // What the name stands for may change.
			a.Bind = everywhere
		}
	case bound:
	case !hostaddr.Own(ip):
		return a, fmt.Errorf("--advertise: this host has no address %v; if that is forwarded to it, add --bind %s", ip, everywhere)
	default:
		a.Bind = a.Advertise
	}
	return a, nil
}

func ownAddress(peers []string) (netip.Addr, error) {
	for _, peer := range peers {
		if ip, err := hostaddr.Toward(peer); err == nil {
			return ip, nil
		}
	}
	return hostaddr.Default()
}

// checkFree keeps a daemon that could never start out of the cluster.
func (n *Node) checkFree(port int) error {
	l, err := net.Listen("tcp", hostPort(n.Bind, port))
	if err != nil {
		return fmt.Errorf(`%w; stop what has that port or, if this host's address has changed, run "shoal cluster readdress"`, err)
	}
	return l.Close()
}
