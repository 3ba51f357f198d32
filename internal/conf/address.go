package conf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const maxMonitors = 64

// CheckMonitors checks a list of the monitors' addresses.
func CheckMonitors(addrs []string) error {
	switch {
	case len(addrs) == 0:
		return errors.New(`no monitor is listed; give at least one, as in "10.0.0.1:7400"`)
	case len(addrs) > maxMonitors:
		return fmt.Errorf("%d monitors are listed, and the limit is %d", len(addrs), maxMonitors)
	}
	for i, addr := range addrs {
		if err := checkAddress(addr, false); err != nil {
			return err
		}
		if slices.Contains(addrs[:i], addr) {
			return fmt.Errorf("monitor %q is listed twice", addr)
		}
	}
	return nil
}

// checkAddress checks HOST:PORT. An address to listen on may leave out the
// host, and have port 0.
func checkAddress(addr string, listen bool) error {
	host, port, err := net.SplitHostPort(addr)
	odd := func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }
	if err != nil || host == "" && !listen || strings.ContainsFunc(addr, odd) {
		return fmt.Errorf("address %.80q is not HOST:PORT, as in 10.0.0.1:7400 or [fd00::1]:7400", addr)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 && !listen {
		return fmt.Errorf("address %.80q needs a port from 1 to 65535", addr)
	}
	return nil
}

func (d *document) monitors() []string {
	addrs := d.list("monitors")
	d.check("monitors", CheckMonitors(addrs))
	return addrs
}

func (d *document) listen() string {
	addr := d.text("listen", "")
	d.check("listen", checkAddress(addr, true))
	return addr
}

// CheckAddress checks a HOST:PORT that others are to dial.
func CheckAddress(addr string) error {
	if a, err := netip.ParseAddrPort(addr); err == nil && a.Addr().IsUnspecified() {
		return fmt.Errorf("nobody can dial %s; give one of the host's own addresses", addr)
	}
	return checkAddress(addr, false)
}

func (d *document) metricsPort() *int {
	if d.values["metrics_port"] == nil {
		return nil
	}
	return new(int(d.number("metrics_port", math.MaxUint16)))
}

func (r *render) metricsPort(port *int) {
	if port != nil {
		set(r, "metrics_port", int64(*port))
	}
}

func (d *document) advertise() string {
	addr := d.text("advertise", "")
	if addr != "" {
		d.check("advertise", CheckAddress(addr))
	}
	return addr
}
