//go:build linux

package chaos

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	monCount = 3
	poolName = "p"
)

// cluster is a lab whose daemons are children of the test, which therefore
// learns how each one ended, and takes them along if it dies itself.
type cluster struct {
	t          testing.TB
	program    string
	layout     *provision.Layout
	network    *network // Nil on loopback.
	mons, osds []*daemon
	spare      int
	evidence   string      // A folder that outlives a failed test.
	events     *log.Logger // What the test did, with times to hold against the daemons' logs.
}

type clusterSpec struct {
	osds    int
	spare   int   // How many of them, at the end, start leaves alone.
	memory  int64 // Of each OSD. Zero is the default.
	network *network
}

// newCluster lays a cluster out and starts nothing.
func newCluster(t testing.TB, spec clusterSpec) *cluster {
	program, err := os.Executable()
	must(t, err)
	c := &cluster{t: t, program: program, network: spec.network, spare: spec.spare}
	dir := t.TempDir()
	c.openEvidence()
	if c.network != nil {
		c.placeMonitors(dir, spec.osds)
	}
	layout, lock, err := lab.Own(dir, provision.Spec{Mons: monCount, OSDs: spec.osds, OSDSize: provision.MinOSDSize}, provision.Spec{})
	must(t, err)
	must(t, lock.Close())
	must(t, layout.WriteConf())
	c.layout = layout
	for _, name := range lab.Daemons(layout) {
		d := &daemon{Daemon: name, cluster: c}
		if d.Kind == lab.Mon {
			c.mons = append(c.mons, d)
			continue
		}
		c.osds = append(c.osds, d)
		settings, err := conf.LoadOSD(d.Dir(layout))
		must(t, err)
		settings.Memory = spec.memory
		if c.network != nil {
			settings.Listen = net.JoinHostPort(c.network.add(d.String()), "0")
		}
		must(t, settings.Write(d.Dir(layout)))
	}
	t.Cleanup(c.tearDown)
	return c
}

// placeMonitors writes the file from which a lab's other conf files are made,
// with a host of the network for each monitor.
func (c *cluster) placeMonitors(dir string, osds int) {
	ca, err := auth.NewCA(rados.NewUUID())
	must(c.t, err)
	settings := conf.Lab{OSDs: osds, OSDSize: provision.MinOSDSize, Wire: rados.WireSecure, CA: ca}
	for id := range monCount {
		host := c.network.add(lab.Daemon{Kind: lab.Mon, ID: id}.String())
		settings.Monitors = append(settings.Monitors, net.JoinHostPort(host, "7400"))
	}
	must(c.t, settings.Write(dir))
}

// crashed finds what the survivors of a cluster would otherwise hide.
var crashed = regexp.MustCompile(`(?ms)^(panic: |fatal error: |WARNING: DATA RACE).{0,1000}.{0,1000}`)

func (c *cluster) openEvidence() {
	var err error
	c.evidence, err = os.MkdirTemp("", "shoal-chaos-")
	must(c.t, err)
	events, err := c.openLog("events")
	must(c.t, err)
	c.events = log.New(events, "", log.Ltime|log.Lmicroseconds)
	c.t.Cleanup(func() {
		events.Close()
		entries, err := os.ReadDir(c.evidence)
		must(c.t, err)
		for _, e := range entries {
			text, err := os.ReadFile(filepath.Join(c.evidence, e.Name()))
			must(c.t, err)
			if found := crashed.Find(text); found != nil {
				c.t.Errorf("%s:\n%s", e.Name(), found)
			}
		}
		if c.t.Failed() || *keepFlag {
			c.t.Logf("the logs are kept in %s", c.evidence)
		} else {
			must(c.t, os.RemoveAll(c.evidence))
		}
	})
}

func (c *cluster) openLog(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(c.evidence, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (c *cluster) daemons() []*daemon { return append(c.mons[:monCount:monCount], c.osds...) }

// start returns once every daemon but the spare OSDs listens.
func (c *cluster) start() {
	daemons := c.daemons()[:monCount+len(c.osds)-c.spare]
	for _, d := range daemons {
		d.start()
	}
	for _, d := range daemons {
		d.awaitListening()
	}
	if c.t.Failed() {
		c.t.FailNow()
	}
}

// tearDown ends the daemons. After a failure they log their goroutines first.
func (c *cluster) tearDown() {
	sig := syscall.SIGKILL
	if c.t.Failed() {
		sig = syscall.SIGQUIT
	}
	for _, d := range c.daemons() {
		if d.run != nil {
			d.end(sig)
		}
	}
}

// command prepares the test binary to play a role on a host.
func (c *cluster) command(host, role string, args ...string) *exec.Cmd {
	cmd := child(c.program, args...)
	if c.network != nil {
		cmd = c.network.command(host, c.program, args...)
	}
	cmd.Env = append(os.Environ(), roleVar+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// child prepares a process that cannot outlive this one.
func child(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// connect gives a client in this process, so the cluster must be on loopback.
func (c *cluster) connect() *librados.Client {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	client, err := librados.Connect(ctx, c.layout.ConfPath())
	must(c.t, err)
	c.t.Cleanup(func() { client.Close() })
	return client
}

// daemon is a monitor or an OSD. One goroutine at a time may use it. Its methods
// fail the test without ending it, so that need not be the test's own.
type daemon struct {
	lab.Daemon
	cluster *cluster
	run     *run // Nil while it is stopped.
}

// run is one process of a daemon.
type run struct {
	cmd        *exec.Cmd
	doomed     atomic.Bool   // The test has told it to end.
	listening  chan struct{} // Closed once it listens, or has exited.
	exited     chan struct{}
	startReads int64 // The bytes that it had read when it listened.
}

// start does not wait for the daemon, so the next fault may find it starting.
func (d *daemon) start() {
	if err := d.spawn(); err != nil {
		d.cluster.t.Errorf("start %v: %v", d, err)
	}
}

func (d *daemon) spawn() error {
	c := d.cluster
	stderr, err := c.openLog(d.String())
	if err != nil {
		return err
	}
	defer stderr.Close()
	fmt.Fprintln(stderr, "--- started by the test")
	r := &run{listening: make(chan struct{}), exited: make(chan struct{})}
	r.cmd = c.command(d.String(), roleShoal, string(d.Kind), "run", d.Dir(c.layout))
	r.cmd.Stderr = stderr
	r.cmd.SysProcAttr.Setsid = true // As in a lab. The kernel may share the CPU out by session.
	stdout, err := r.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := r.cmd.Start(); err != nil {
		return err
	}
	c.events.Printf("%v: started as process %d", d, r.cmd.Process.Pid)
	d.run = r
	go func() {
		defer close(r.exited)
		_, _ = bufio.NewReader(stdout).ReadString('\n')                // Its URL.
		r.startReads, _ = procField(r.cmd.Process.Pid, "io", "rchar:") // It may have been killed.
		close(r.listening)
		_ = r.cmd.Wait() // ProcessState tells how it ended.
		if !r.doomed.Load() {
			c.events.Printf("%v: died by itself", d)
			c.t.Errorf("%v died by itself: %v", d, r.cmd.ProcessState)
		}
	}()
	return nil
}

// procField reads the number that follows a label in one of a process's files.
func procField(pid int, file, label string) (n int64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err == nil {
		_, field, _ := strings.Cut(string(text), label)
		_, err = fmt.Sscan(field, &n)
	}
	return n, err
}

func (d *daemon) awaitListening() {
	if d.run == nil {
		return
	}
	select {
	case <-d.run.listening:
	case <-time.After(patience):
		d.cluster.t.Errorf("%v is not listening after %v", d, patience)
	}
}

func (d *daemon) signal(sig syscall.Signal) {
	if d.run != nil {
		d.cluster.events.Printf("%v: signal %d (%v)", d, sig, sig)
		_ = d.run.cmd.Process.Signal(sig) // If it is gone, that has been reported.
	}
}

// end sends SIGKILL, SIGTERM or SIGQUIT, and returns when the daemon is gone.
func (d *daemon) end(sig syscall.Signal) {
	r, t := d.run, d.cluster.t
	if r == nil {
		return
	}
	if sig == syscall.SIGTERM {
		d.awaitListening() // Until then it may have no handler.
	}
	r.doomed.Store(true)
	d.signal(sig)
	_ = r.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-r.exited:
	case <-time.After(patience):
		t.Errorf("%v is still running %v after signal %d", d, patience, sig)
		d.signal(syscall.SIGQUIT)
		defer time.AfterFunc(patience, func() { _ = r.cmd.Process.Kill() }).Stop()
		<-r.exited
	}
	d.run = nil
	// It may have failed just before the signal came.
	state := r.cmd.ProcessState
	killed := state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	if sig == syscall.SIGKILL && !killed || sig == syscall.SIGTERM && !state.Success() {
		t.Errorf("%v was sent signal %d, and ended with %v", d, sig, state)
	}
}
