//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/units"
)

// bench is one invocation, with a folder that holds one cluster at a time.
type bench struct {
	options
	dir string
}

func newBench(ctx context.Context, o options) (*bench, error) {
	program, err := os.ReadFile(o.shoal)
	if err != nil {
		return nil, fmt.Errorf("%w; run make build, or give -shoal", err)
	}
	if err := o.findTools(ctx); err != nil {
		return nil, err
	}
	parent, err := filepath.Abs(o.parent)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "shoal-bench.")
	if err != nil {
		return nil, fmt.Errorf("%w; give -dir a folder on the disk to measure", err)
	}
	// A copy, so that a build meanwhile does not change what is measured.
	o.shoal = filepath.Join(dir, "shoal")
	if err := os.WriteFile(o.shoal, program, 0o700); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &bench{options: o, dir: dir}, nil
}

func (o options) usesFio() bool {
	return slices.ContainsFunc(o.rows, func(r row) bool { return r.images > 0 }) ||
		slices.ContainsFunc(o.checks, func(c check) bool { return c.fio })
}

// findTools looks for the other programs. Root gets Ceph installed.
func (o options) findTools(ctx context.Context) error {
	if err := o.findFileTools(ctx); err != nil {
		return err
	}
	if len(o.media) > 0 {
		if _, err := os.Stat(cephScript); err != nil {
			return fmt.Errorf("%w; run this from the root of the repository", err)
		}
		tools := []string{"ceph", "ceph-mon", "ceph-mgr", "ceph-osd", "rados", "rbd"}
		if slices.ContainsFunc(o.rows, func(r row) bool { return r.layout == behindGateway }) {
			tools = append(tools, "radosgw", "curl")
		}
		if o.usesFileSystem(cephFSName) {
			tools = append(tools, "ceph-mds", "ceph-fuse")
		}
		for _, tool := range tools {
			if _, err := exec.LookPath(tool); err == nil {
				continue
			}
			if os.Geteuid() != 0 {
				return fmt.Errorf("%s is not installed; run sudo %s install, or give -alone", tool, cephScript)
			}
			say("installing Ceph")
			if _, err := output(context.WithoutCancel(ctx), cephScript, "install"); err != nil {
				return err
			}
		}
	}
	if _, err := exec.LookPath("fio"); err != nil && o.usesFio() {
		return errors.New("fio is not installed; run sudo apt-get install fio")
	}
	return nil
}

// describe names the programs, the machine and the settings.
func (b *bench) describe(ctx context.Context) (string, error) {
	tools := []string{b.shoal}
	if len(b.media) > 0 {
		tools = append(tools, "rados")
	}
	if b.usesFio() {
		tools = append(tools, "fio")
	}
	if b.usesFileSystem(s3fsName) {
		tools = append(tools, "s3fs")
	}
	var versions []string
	for _, tool := range tools {
		out, err := output(ctx, tool, "--version")
		if err != nil {
			return "", err
		}
		version, _, _ := strings.Cut(strings.TrimSpace(out), "\n")
		versions = append(versions, version)
	}
	text := fmt.Sprintf("%s.\nCores: %d. Runs: %d, of %v a row.", strings.Join(versions, "; "), runtime.NumCPU(), b.runs, b.duration)
	if b.shrink > 1 {
		text += fmt.Sprintf("\nData sets and long waits are 1/%d of their size, so the verdicts do not count.", b.shrink)
	}
	return text, nil
}

// needRoom fails unless a cluster fits.
func (b *bench) needRoom(s shape) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(b.dir, &fs); err != nil {
		return err
	}
	free, need := int64(fs.Bavail)*int64(fs.Bsize), s.room() //nolint:unconvert // Bsize is narrower on some systems.
	if free < need {
		return fmt.Errorf("%s has %s free, and %s are needed; give another -dir", b.parent, units.Format(free), units.Format(need))
	}
	return nil
}

// discard deletes a cluster's folder, and has the file system finish with it
// now and not during the next cluster's rows.
func (b *bench) discard(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	f, err := os.Open(b.dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}
