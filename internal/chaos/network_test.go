//go:build linux

package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

// network is hosts on one bridge. Each host, and the bridge, has a network
// namespace of its own, and nothing leads out. The namespaces have no names and
// last only as long as the test's children, so even a killed test leaves nothing.
type network struct {
	t     testing.TB
	hosts map[string]host
}

type host struct {
	holder int // A process that keeps the namespace alive.
	addr   string
}

const bridgeHost = "bridge"

func newNetwork(t testing.TB) *network {
	if os.Geteuid() != 0 {
		t.Fatal("making network namespaces needs root")
	}
	for tool, pkg := range map[string]string{"ip": "iproute2", "nft": "nftables", "nsenter": "util-linux"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Fatalf("%v; install the package %s", err, pkg)
		}
	}
	n := &network{t: t, hosts: map[string]host{}}
	n.hosts[bridgeHost] = host{holder: n.newNamespace()}
	n.ip(bridgeHost, "link add name br0 type bridge", "link set dev br0 up")
	return n
}

func (n *network) newNamespace() (holder int) {
	cmd := child("sleep", "infinity")
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	must(n.t, cmd.Start())
	n.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}

// add plugs in a new host and returns its address, from the range for documentation.
func (n *network) add(name string) string {
	number := len(n.hosts)
	h := host{holder: n.newNamespace(), addr: fmt.Sprintf("192.0.2.%d", number)}
	n.hosts[name] = h
	n.ip(bridgeHost,
		fmt.Sprintf("link add name port%d type veth peer name eth0 netns %d", number, h.holder),
		fmt.Sprintf("link set dev port%d master br0 up", number))
	n.ip(name, "address add "+h.addr+"/24 dev eth0", "link set dev eth0 up", "link set dev lo up")
	return h.addr
}

// command prepares a program to run on a host. nsenter becomes that program, so signals reach it.
func (n *network) command(name, program string, args ...string) *exec.Cmd {
	h, ok := n.hosts[name]
	if !ok {
		panic("chaos: the network has no host " + name)
	}
	return child("nsenter", append([]string{"--target", strconv.Itoa(h.holder), "--net", "--", program}, args...)...)
}

func (n *network) feed(name, script, program string, args ...string) (string, error) {
	cmd := n.command(name, program, args...)
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %q on %s: %w: %s\nIts input was:\n%s", program, args, name, err, out, script)
	}
	return string(out), nil
}

func (n *network) ip(name string, lines ...string) {
	_, err := n.feed(name, strings.Join(lines, "\n")+"\n", "ip", "-batch", "-")
	must(n.t, err)
}

// cut says which packets get lost.
type cut struct {
	deaf      map[string][]string // For a host, those whose packets do not reach it.
	onlyLarge bool                // As behind a link with too small an MTU.
}

// block loses the packets that go from some hosts to others.
func (c *cut) block(from, to []string) {
	if c.deaf == nil {
		c.deaf = map[string][]string{}
	}
	for _, name := range to {
		c.deaf[name] = append(c.deaf[name], from...)
	}
}

func (c *cut) separate(a, b []string) {
	c.block(a, b)
	c.block(b, a)
}

var somePackets = regexp.MustCompile(`counter packets [1-9]`)

// onEach works on a cut's hosts side by side, or it would creep across them for seconds.
func (n *network) onEach(c cut, do func(name string) error) {
	var group errgroup.Group
	for name := range c.deaf {
		group.Go(func() error { return do(name) })
	}
	must(n.t, group.Wait())
}

// apply makes a cut. Packets are dropped on arrival, so their sender is told nothing.
func (n *network) apply(c cut) {
	size := ""
	if c.onlyLarge {
		size = "meta length > 600"
	}
	n.onEach(c, func(name string) error {
		rules := "add table ip cut\nadd chain ip cut input { type filter hook input priority 0; }\n"
		for _, from := range c.deaf[name] {
			rules += fmt.Sprintf("add rule ip cut input ip saddr %s %s counter drop\n", n.hosts[from].addr, size)
		}
		_, err := n.feed(name, rules, "nft", "-f", "-")
		return err
	})
}

// hasBitten reports whether a cut has lost a packet yet.
func (n *network) hasBitten(c cut) bool {
	var bitten atomic.Bool
	n.onEach(c, func(name string) error {
		listing, err := n.feed(name, "", "nft", "list", "table", "ip", "cut")
		if somePackets.MatchString(listing) {
			bitten.Store(true)
		}
		return err
	})
	return bitten.Load()
}

func (n *network) heal(c cut) {
	n.onEach(c, func(name string) error {
		_, err := n.feed(name, "", "nft", "delete", "table", "ip", "cut")
		return err
	})
}
