package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/hostaddr"
)

// Readdress moves the host's daemons to an address, and restarts them. What a
// leaves out is kept if it still works, and else found afresh. monitors are the
// other monitors' new addresses, if those have moved too; one is enough.
//
// It waits for no quorum, which the first hosts to move cannot have.
func (n *Node) Readdress(ctx context.Context, a Address, monitors []string) error {
	c, err := n.Client()
	if err != nil {
		return err
	}
	peers := monitors
	if peers == nil {
		peers = slices.DeleteFunc(c.Monitors, func(addr string) bool { return addr == n.MonAddr() })
	}
	if a, err = n.keep(a); err != nil {
		return err
	}
	if a, err = a.complete(ctx, peers); err != nil {
		return err
	}
	if err := n.StopAll(ctx, n.Daemons()); err != nil {
		return err
	}
	n.Bind, n.Advertise = a.Bind, a.Advertise
	if err := n.Write(n.Dir); err != nil {
		return err
	}
	// From here on, one daemon's damaged file must not leave the others stopped.
	if d, ok := n.Mon(); ok && !d.Removed() {
		err = n.moveMon(monitors)
		peers = union([]string{n.MonAddr()}, peers)
	}
	for _, d := range n.osds() {
		err = errors.Join(err, n.editOSD(ctx, d, func(c *conf.OSD) {
			c.Listen, c.Advertise = hostPort(n.Bind, portOf(c)), hostPort(n.Advertise, portOf(c))
		}))
	}
	if len(peers) > 0 {
		err = errors.Join(err, n.PointAt(ctx, peers))
	}
	return errors.Join(err, n.StartAll(ctx, n.Daemons()))
}

// keep fills in a with those of the host's settings that cannot be out of date.
func (n *Node) keep(a Address) (Address, error) {
	bind, _ := parseIP(n.Bind)
	public, numeric := parseIP(n.Advertise)
	switch {
	case a.Advertise != "":
	case !numeric:
		a.Advertise = n.Advertise
	case n.Advertise != n.Bind && !hostaddr.Own(public):
		return a, fmt.Errorf("this host has advertised %v, which is not its own and may have been forwarded to it; give --advertise", public)
	case a.Bind == "" && hostaddr.Own(public):
		a.Advertise = n.Advertise
	}
	if a.Bind == "" && n.Bind != n.Advertise && hostaddr.Own(bind) {
		a.Bind = n.Bind
	}
	return a, nil
}

// moveMon keeps the monitor's seeds if there are no new ones.
func (n *Node) moveMon(seeds []string) error {
	c, err := conf.LoadMon(n.MonDir())
	if err != nil {
		return err
	}
	c.Listen, c.Advertise = hostPort(n.Bind, MonPort), n.MonAddr()
	if seeds != nil {
		c.Seeds = slices.DeleteFunc(slices.Clone(seeds), func(addr string) bool { return addr == c.Advertise })
	}
	return c.Write(n.MonDir())
}

func portOf(c *conf.OSD) int {
	_, text, _ := net.SplitHostPort(c.Listen) // LoadOSD has checked it.
	port, _ := net.LookupPort("tcp", text)
	return port
}
