//go:build linux && soak

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// inOwnNetwork reports whether this process has a network namespace of its own, which
// can be plugged into a site. If not, it has run the test in one that has.
func inOwnNetwork(t *testing.T) bool {
	const mark = "SHOAL_TEST_OWN_NETWORK"
	if os.Getenv(mark) == strconv.Itoa(os.Getppid()) {
		return true
	}
	program, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$",
		fmt.Sprint("-soak-seed=", *soakSeed), fmt.Sprint("-soak-duration=", *soakDuration))
	cmd.Env = append(os.Environ(), fmt.Sprint(mark, "=", os.Getpid()))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Run())
	return false
}

// soakCluster is seven hosts with an OSD each, and monitors on the first three.
// This process and its children are one more machine on their switch.
type soakCluster struct {
	*testLab   // Only its conf file is there.
	mons, osds []*soakDaemon
	began      time.Time
	fullest    int64  // The most that an OSD was seen to use.
	evidence   string // A folder that outlives a failed test.
}

// soakDaemon is a host's monitor or its present OSD.
type soakDaemon struct {
	host       *host
	addr, name string
	disk       string // Of an OSD.
}

const (
	soakHosts      = 7
	soakClientAddr = "10.7.0.100"
	nodeDir        = "/var/lib/shoal"
)

func newSoakCluster(ctx context.Context, t *testing.T) *soakCluster {
	evidence, err := os.MkdirTemp("", "shoal-soak-")
	must(t, err)
	c := &soakCluster{testLab: &testLab{t, ctx, t.TempDir()}, began: time.Now(), evidence: evidence}
	site := newSite(t)
	site.ctx = ctx
	c.tool("ip", "link", "add", "eth0", "up", "type", "veth", "peer", "name", "clients", "netns", site.bridge.pid())
	c.tool("nsenter", "-t", site.bridge.pid(), "-n", "ip", "link", "set", "clients", "up", "master", "br0")
	c.tool("ip", "address", "add", soakClientAddr+"/24", "dev", "eth0")
	c.tool("ip", "link", "set", "lo", "up")
	hostEnv = append(hostEnv, "SHOAL_PPROF=127.0.0.1:0") // This process runs no other test.

	for i := range soakHosts {
		addr := fmt.Sprint("10.7.0.", i+1)
		c.osds = append(c.osds, &soakDaemon{host: site.host(fmt.Sprint("node", i+1), addr+"/24"), addr: addr})
	}
	t.Cleanup(c.keepEvidence)
	first := c.osds[0].host
	lines := strings.Split(first.run("cluster", "init"), "\n")
	for i, d := range c.osds {
		if i >= len(monitors) {
			d.host.join(first)
		} else {
			if i > 0 {
				d.host.run(strings.Fields(lines[i-1])[1:]...)
			}
			c.mons = append(c.mons, &soakDaemon{host: d.host, addr: d.addr, name: monitors[i]})
		}
		d.addDisk()
	}
	must(t, os.WriteFile(c.conf(), []byte(first.sh("cat /etc/shoal/shoal.conf")), 0o600))
	c.run("pool", "create", codedPool, "--ec", "4+2", "--pgs", "8")
	c.run("pool", "create", copiedPool, "--pgs", "8")
	c.settle()
	if s := c.status(); len(s.Monitors) != len(monitors) || len(s.OSDs) != soakHosts {
		t.Fatalf("the cluster is %+v", s)
	}
	return c
}

// addDisk makes d a new OSD. Its memory is small, so that its caches are full early in a run.
func (d *soakDaemon) addDisk(flags ...string) {
	d.disk = filepath.Join(nodeDir, "disk-after-"+d.name)
	d.name = strings.TrimSpace(d.host.run(append([]string{"osd", "add", d.disk, "--size", "256M", "--memory", "128M"}, flags...)...))
}

// folder is its name in the host's folder, and for "shoal node".
func (d *soakDaemon) folder() string {
	if d.disk == "" {
		return "mon"
	}
	return d.name
}

// pid is the one by which its host knows it.
func (d *soakDaemon) pid() string {
	return strings.TrimSpace(d.host.sh(fmt.Sprintf("cat %s/run/%s.pid", nodeDir, d.name)))
}

func (d *soakDaemon) signal(name string) { d.host.sh("kill -" + name + " " + d.pid()) }

func (d *soakDaemon) start() { d.host.run("node", "start", d.folder()) }

// note prints the time of day too, to hold against the daemons' logs.
func (c *soakCluster) note(format string, args ...any) {
	fmt.Printf("%s %7v  %s\n", time.Now().Format(time.TimeOnly), time.Since(c.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// settle waits until every daemon is up and every PG clean. No fault here harms
// stored bytes, so an OSD that has been repaired shows a bug that a later scrub would miss.
func (c *soakCluster) settle() {
	c.t.Helper()
	c.run("wait")
	for _, o := range c.status().OSDs {
		if c.fullest = max(c.fullest, o.Used); o.Repaired != 0 {
			c.t.Errorf("osd.%d has needed %d repairs", o.ID, o.Repaired)
		}
	}
}

func (c *soakCluster) usage() rados.Usage { return decode[rados.Usage](c.t, c.run("df", "--json")) }

// checkStores stops the OSDs, and has fsck look for blocks that are lost or used twice.
func (c *soakCluster) checkStores() {
	for _, d := range c.osds {
		d.host.run("node", "stop", d.name)
		d.host.run("osd", "fsck", filepath.Join(nodeDir, d.name))
	}
}

func (c *soakCluster) keepEvidence() {
	for _, d := range c.osds {
		if err := crashes(d.host.path(nodeDir)); err != nil {
			c.t.Fail() // The host's own cleanup reports it.
		}
	}
	if !c.t.Failed() {
		must(c.t, os.RemoveAll(c.evidence))
		return
	}
	for _, d := range c.osds {
		must(c.t, os.CopyFS(c.evidence, os.DirFS(d.host.path(nodeDir+"/log"))))
	}
	fmt.Println("the logs and profiles are kept in", c.evidence)
}
