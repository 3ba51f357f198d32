//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"
)

const (
	cephScript    = "scripts/ceph-cluster"
	cephCodedPool = "ec"
)

type ceph struct {
	dir      string
	dataPool string         // Of objects, and of the data of images.
	filled   map[int64]bool // The object sizes for which there is a set to read.
}

// withCeph gives use a new cluster, and leaves nothing of it behind.
func (b *bench) withCeph(ctx context.Context, s shape, media string, use func(*ceph) error) (err error) {
	if err := errors.Join(context.Cause(ctx), b.needRoom(s)); err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	c := &ceph{dir: filepath.Join(b.dir, "ceph"), dataPool: pool, filled: map[int64]bool{}}
	defer func() { err = errors.Join(err, finish(cephScript, "down", c.dir), b.discard(c.dir)) }()
	say("starting Ceph with MEDIA=" + media)
	err = finish("env", "MEDIA="+media, fmt.Sprint("OSD_BYTES=", s.osdSize), fmt.Sprint("PORT=", port),
		cephScript, "up", c.dir, fmt.Sprint(s.layout.osds()))
	if err != nil {
		return err
	}
	allPGs := pgs
	if s.layout == erasureCoded {
		if err := finish(cephScript, "ec", c.dir); err != nil {
			return err
		}
		c.dataPool, allPGs = cephCodedPool, 2*pgs
	}
	if err := c.settle(ctx, allPGs); err != nil {
		return err
	}
	// With the cache on, a write would complete before it is durable.
	cache, err := c.run(ctx, "ceph-conf", "--name", "client.admin", "--show-config-value", "rbd_cache")
	if err != nil {
		return err
	}
	if cache = strings.TrimSpace(cache); cache != "false" {
		return fmt.Errorf("rbd_cache is %q, and must be false for equal guarantees; look at $CEPH_ARGS", cache)
	}
	return use(c)
}

// settle waits until there are so many PGs or more, and all are clean.
func (c *ceph) settle(ctx context.Context, least int) error {
	return await(ctx, "Ceph's PGs to be clean", 250*time.Millisecond, func() (bool, error) {
		stat, err := c.run(ctx, "ceph", "pg", "stat")
		return allClean(stat, least), err
	})
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

func (c *ceph) folder() string { return c.dir }

func (c *ceph) environment() []string {
	return []string{"CEPH_CONF=" + filepath.Join(c.dir, "ceph.conf")}
}

func (c *ceph) run(ctx context.Context, args ...string) (string, error) {
	return output(ctx, "env", append(c.environment(), args...)...)
}

func (c *ceph) radosBench(ctx context.Context, d time.Duration, mode, name string, depth int, extra ...string) (work, error) {
	args := []string{"rados", "-p", c.dataPool, "bench", fmt.Sprint(int(d.Seconds())), mode, "--run-name", name, "-t", fmt.Sprint(depth)}
	out, err := c.run(ctx, append(args, extra...)...)
	if err != nil {
		return work{}, err
	}
	return parseRadosBench(out)
}

func (c *ceph) measureObjects(ctx context.Context, l load, objects int64, d time.Duration) (work, error) {
	writing := []string{"-b", fmt.Sprint(l.size), "--max-objects", fmt.Sprint(objects), "--no-cleanup"}
	if l.write {
		return c.radosBench(ctx, d, "write", "written", l.depth, writing...)
	}
	set := fmt.Sprint("set-", l.size)
	if !c.filled[l.size] {
		depth := min(64, 64*mib/l.size, objects)
		if _, err := c.radosBench(ctx, toolLimit, "write", set, int(depth), writing...); err != nil {
			return work{}, err
		}
		// BlueStore caches what is read and not what is written, so without this
		// pass a good part of a short row would be spent cold.
		if _, err := c.radosBench(ctx, toolLimit, "seq", set, int(depth)); err != nil {
			return work{}, err
		}
		c.filled[l.size] = true
	}
	return c.radosBench(ctx, d, "rand", set, l.depth)
}

func (c *ceph) createImage(ctx context.Context, name string, size int64) (image, error) {
	args := []string{"rbd", "create", pool + "/" + name, "--size", fmt.Sprint(size/mib, "M")}
	if c.dataPool != pool {
		// An image's header needs omap, which only Ceph's replicated pools have.
		args = append(args, "--data-pool", c.dataPool)
	}
	_, err := c.run(ctx, args...)
	return image{"--ioengine=rbd", "--clientname=admin", "--pool=" + pool, "--rbdname=" + name}, err
}
