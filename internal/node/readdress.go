package node

import (
	"context"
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
	if ip, _ := parseIP(n.Bind); a == (Address{}) && hostaddr.Own(ip) {
		a = Address{n.Bind, n.Advertise}
	}
	peers := monitors
	if peers == nil {
		peers = slices.DeleteFunc(c.Monitors, func(addr string) bool { return addr == n.MonAddr() })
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
	if d, ok := n.Mon(); ok && !d.Removed() {
		if err := n.moveMon(peers); err != nil {
			return err
		}
		peers = union([]string{n.MonAddr()}, peers)
	}
	for _, d := range n.osds() {
		err := n.editOSD(ctx, d, func(c *conf.OSD) { c.Listen, c.Advertise = hostPort(n.Bind, portOf(c)), hostPort(n.Advertise, portOf(c)) })
		if err != nil {
			return err
		}
	}
	if len(peers) > 0 {
		if err := n.PointAt(ctx, peers); err != nil {
			return err
		}
	}
	return n.StartAll(ctx, n.Daemons())
}

func (n *Node) moveMon(peers []string) error {
	c, err := conf.LoadMon(n.MonDir())
	if err != nil {
		return err
	}
	c.Listen, c.Advertise = hostPort(n.Bind, MonPort), n.MonAddr()
	c.Seeds = slices.DeleteFunc(union(peers, nil), func(addr string) bool { return addr == c.Advertise })
	return c.Write(n.MonDir())
}

func portOf(c *conf.OSD) int {
	_, text, _ := net.SplitHostPort(c.Listen) // LoadOSD has checked it.
	port, _ := net.LookupPort("tcp", text)
	return port
}
