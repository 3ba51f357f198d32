//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

// mounts reports whether anything that is selected needs FUSE.
func (o options) mounts() bool {
	return len(o.fileTools) > 0 || slices.ContainsFunc(o.checks, func(c check) bool { return c.mounts })
}

func (o options) usesFileSystem(name string) bool {
	return len(o.fileTools) > 0 && slices.Contains(o.fileSystems, name)
}

// findFileTools looks for what the mounts need, but for Ceph.
func (o options) findFileTools(ctx context.Context) error {
	if !o.mounts() {
		return nil
	}
	const without = `; ONLY="table checks" leaves the file system out`
	if os.Geteuid() != 0 {
		return errors.New("the file system's benchmarks mount, and need root" + without)
	}
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return fmt.Errorf("the file system's benchmarks need FUSE: %w%s", err, without)
	}
	var programs []string
	for _, tool := range o.fileTools {
		programs = append(programs, tool.program)
	}
	if o.usesFileSystem(s3fsName) {
		programs = append(programs, "s3fs")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not installed; run sudo apt-get install %[1]s", program)
		}
	}
	if slices.ContainsFunc(o.checks, func(c check) bool { return c.name == csvCheck }) {
		_, err := findBoto3(ctx)
		return err
	}
	return nil
}

// findBoto3 gives a Python that has it. Debian's package is only for Debian's own.
func findBoto3(ctx context.Context) (string, error) {
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if out, err := output(ctx, python, "-I", "-c", "import boto3, sys; print(sys.executable, end='')"); err == nil {
			return out, nil
		}
	}
	return "", cmp.Or(context.Cause(ctx), errors.New("boto3 is not installed; run sudo apt-get install python3-boto3"))
}
