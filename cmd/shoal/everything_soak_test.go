//go:build linux && soak

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

var (
	soakSeed     = flag.Uint64("soak-seed", rand.Uint64(), "the loads and faults of TestSoakEverything")
	soakDuration = flag.Duration("soak-duration", 30*time.Minute, "how long TestSoakEverything keeps up its loads and faults")
)

const (
	codedPool  = "p" // The one that startGateway serves.
	copiedPool = "copies"
	soakImage  = codedPool + "/disk"

	// spaceMargin is what all OSDs together may use at the end, beyond what they did when new.
	spaceMargin = 256 << 10
	// lastingObjects are the empty lists of images and of buckets, and the file system's tree.
	lastingObjects = 3
)

var soakPools = []string{codedPool, copiedPool}

// soak is one cluster with every service on it.
type soak struct {
	*soakCluster
	fail context.CancelFunc // Ends the run at once.

	nbd         nbdServer
	ext4        *soakFiles
	unmountExt4 func()
	mounted     *mountProcess
	key         accessKey
	steady      *gatewayProcess // It is never killed.
	mortal      *soakGateway

	loads []*soakLoad
}

// TestSoakEverything has objects, ext4 on an image, S3 and a mount share a cluster under faults.
func TestSoakEverything(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("network namespaces and mounts need root")
	}
	if !inOwnNetwork(t) {
		return
	}
	fmt.Printf("replay: go test -tags soak -timeout 0 -v -run '^%s$' ./cmd/shoal -soak-seed %d -soak-duration %v\n", t.Name(), *soakSeed, *soakDuration)
	ctx, cancel := context.WithTimeout(t.Context(), *soakDuration+10*patience)
	defer cancel()
	s := &soak{soakCluster: newSoakCluster(ctx, t), fail: cancel}
	empty := s.usage().Used
	gauges := s.startServices()
	s.addLoads()
	faults := newSoakFaults(s)
	defer func() {
		for _, l := range s.loads {
			fmt.Println(l)
		}
		fmt.Printf("faults: %s; the fullest OSD used %d MiB\n", tally(faults.counts), s.fullest>>20)
	}()

	s.underLoad(gauges, faults.dealRounds)
	for _, g := range gauges {
		g.checkFlat(t)
	}
	s.readBack()
	for _, pool := range soakPools {
		r := decode[rados.ScrubReport](t, s.run("scrub", pool, "--json"))
		if s.note("scrubbed %d objects of %s in %s", r.Objects, units.Format(r.Bytes), pool); r.Objects == 0 || r.Repaired != 0 || r.Damaged != 0 {
			t.Errorf("the scrub gave %+v", r)
		}
	}
	s.settle()
	full := s.usage().Used
	s.deleteEverything()
	s.awaitSpace(empty, full)
	s.checkStores()
}

// startServices returns a gauge on each process that lasts for the whole run.
func (s *soak) startServices() []*soakGauge {
	gauges := []*soakGauge{s.daemonGauge(s.osds[0]), s.daemonGauge(s.mons[0])}
	s.run("rbd", "create", soakImage, "--size", "96M")
	s.ext4 = &soakFiles{dir: s.t.TempDir()}
	s.key = s.accessKey("create", "ann")
	gauges = append(gauges,
		s.clientGauge("rbd serve", 6061, func() int {
			s.mountExt4(func(device string) { s.tool("mkfs.ext4", "-q", "-b", "4096", device) })
			return s.nbd.Process.Pid
		}),
		s.clientGauge("fs mount", 6062, func() int {
			s.mounted = s.mountAt(copiedPool, s.t.TempDir())
			return s.mounted.cmd.Process.Pid
		}),
		s.clientGauge("s3 serve", 6063, func() int {
			s.steady = s.startGateway(shortGrace...)
			return s.steady.cmd.Process.Pid
		}))
	s.mortal = newSoakGateway(s.startGateway(shortGrace...), s.key)
	must(s.t, s.steady.as(s.key).MakeBucket(s.ctx, testBucket, minio.MakeBucketOptions{}))
	return gauges
}

// shortGrace keeps the garbage small beside the OSDs.
var shortGrace = []string{"--grace", "10s"}

// mountExt4 starts a server and a device, neither of which has anything cached.
func (s *soak) mountExt4(prepare func(device string)) {
	s.nbd = s.serveNBD(soakImage, "--socket", filepath.Join(shortDir(s.t), "s"))
	device, detach := s.loopOn(s.nbd.url)
	prepare(device)
	s.tool("mount", "-o", "discard,errors=remount-ro", device, s.ext4.dir)
	s.t.Cleanup(func() { _ = syscall.Unmount(s.ext4.dir, syscall.MNT_DETACH) })
	s.ext4.beneath = s.backingFile(device)
	s.unmountExt4 = func() {
		s.tool("umount", s.ext4.dir)
		detach()
		s.nbd.stop()
	}
}

// addLoads sets paces at which the data and a minute or two of garbage leave the OSDs room.
func (s *soak) addLoads() {
	add := func(name string, names int, pause time.Duration, store soakStore) {
		s.loads = append(s.loads, newSoakLoad(name, rand.New(rand.NewPCG(*soakSeed, uint64(1+len(s.loads)))), names, pause, store))
	}
	for _, name := range soakPools {
		_, pool := s.connect(name)
		in := func(namespace string) soakPool {
			p, err := pool.With(librados.InNamespace(namespace))
			must(s.t, err)
			return soakPool{s.ctx, p}
		}
		add("objects in "+name, 100, 30*time.Millisecond, soakObjects{in("plain")})
		add("omap in "+name, 300, 30*time.Millisecond, soakOmap{in("omap")})
		add("striped in "+name, 2, 10*time.Second, soakStriped{in("striped")})
	}
	add("ext4", 24, 100*time.Millisecond, s.ext4)
	add("mount", 24, 100*time.Millisecond, &soakFiles{dir: s.mounted.dir})
	reader := s.steady.as(s.key)
	add("S3", 24, 250*time.Millisecond, &soakBucket{s.testLab, "steady/", reader, newSoakGateway(s.steady, s.key)})
	add("S3 under kills", 12, 250*time.Millisecond, &soakBucket{s.testLab, "mortal/", reader, s.mortal})
}

// underLoad runs the loads and the gauges for as long as meanwhile takes.
func (s *soak) underLoad(gauges []*soakGauge, meanwhile func()) {
	var all sync.WaitGroup
	enough, stop := context.WithCancel(s.ctx)
	background := func(run func(context.Context) error) {
		all.Go(func() {
			if err := run(enough); err != nil && s.ctx.Err() == nil {
				s.t.Error(err)
				s.fail()
			}
		})
	}
	for _, l := range s.loads {
		background(l.run)
	}
	for _, g := range gauges {
		background(g.run)
	}
	defer func() {
		stop()
		if s.t.Failed() {
			s.fail()
		}
		// Ending the context kills the servers, which frees a load that is stuck in the kernel.
		defer time.AfterFunc(patience, s.fail).Stop()
		all.Wait()
		if s.ctx.Err() != nil {
			s.t.Fatal("the run was cut short")
		}
	}()
	meanwhile()
}

// readBack checks both file systems, and then reads everything through new servers.
func (s *soak) readBack() {
	s.unmountExt4()
	s.mountExt4(func(device string) { s.tool("e2fsck", "-fn", device) })
	s.mounted.unmount()
	files := s.cleanFiles(copiedPool).Files
	s.mounted = s.mountAt(copiedPool, s.mounted.dir)
	for _, l := range s.loads {
		if err := l.checkAll(); err != nil {
			s.t.Fatalf("%s: %v", l.name, err)
		}
		if l.name == "mount" && files != len(l.model) {
			s.t.Errorf("fsck counts %d files, want %d", files, len(l.model))
		}
	}
	s.note("e2fsck and fs fsck are clean, and everything was read back")
}

// deleteEverything leaves the pools. It collects garbage at once, which would else wait for a minute or two.
func (s *soak) deleteEverything() {
	for _, l := range s.loads {
		if err := l.removeAll(); err != nil {
			s.t.Fatalf("%s: %v", l.name, err)
		}
	}
	s.unmountExt4()
	s.run("rbd", "rm", soakImage, "--yes")
	s.mounted.unmount()
	s.run("fs", "gc", copiedPool)
	if r := s.cleanFiles(copiedPool); r.Files != 0 || r.Objects != 0 {
		s.t.Errorf("the emptied file system has %+v", r)
	}
	must(s.t, s.steady.as(s.key).RemoveBucket(s.ctx, testBucket))
	s.mortal.current.Load().stop()
	s.steady.stop()
	s.run("s3", "gc", codedPool, "--skip-grace")
	for _, name := range soakPools {
		_, pool := s.connect(name)
		_, err := pool.Collect(s.ctx, librados.SkipGrace())
		must(s.t, err)
	}
	s.note("everything is deleted")
}

// awaitSpace counts objects too, since one with little or no data takes no room on a device.
func (s *soak) awaitSpace(empty, full int64) {
	if full < empty+100*spaceMargin {
		s.t.Errorf("the data took only %d bytes, which is too little to judge by", full-empty)
	}
	for deadline := time.Now().Add(patience / 2); ; time.Sleep(time.Second) {
		u, objects := s.usage(), int64(0)
		for _, p := range u.Pools {
			objects += p.Objects
		}
		returned := u.Used <= empty+spaceMargin && objects <= lastingObjects
		if returned || time.Now().After(deadline) {
			s.note("the OSDs used %d KiB when new, %d KiB with the data, and now %d KiB; %d objects are left", empty>>10, full>>10, u.Used>>10, objects)
			if !returned {
				s.t.Errorf("want at most %s more than when new, and %d objects: %+v", units.Format(spaceMargin), lastingObjects, u)
			}
			return
		}
	}
}
