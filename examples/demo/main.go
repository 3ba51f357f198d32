// Demo starts a cluster inside this process, stores a file in it, shows where
// the file went, and reads it back with one of its OSDs stopped. Then it starts
// that OSD again, and shows it catching up on the writes that it missed.
//
//	go run ./examples/demo [FILE]
//
// Without FILE it stores its own executable.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

func main() {
	// A closed pipe too would otherwise leave the cluster's files behind.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	path, err := os.Executable()
	if len(os.Args) > 1 {
		path, err = os.Args[1], nil
	}
	if err == nil {
		err = run(ctx, os.Stdout, path)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, path string) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "shoal-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	began := time.Now()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDs(4), embedded.OSDSize(256<<20+info.Size()*3/2))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	fmt.Fprintf(out, "Started a monitor and 4 OSDs in %s (%v)\n", dir, since(began))

	pool, err := cluster.Client().CreatePool(ctx, "demo")
	if err != nil {
		return err
	}
	began = time.Now()
	name, stored := filepath.Base(path), sha256.New()
	size, err := pool.PutFrom(ctx, name, io.TeeReader(file, stored))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Stored %q, %d bytes, in 3 copies (%v)\n", name, size, since(began))

	at, err := pool.Locate(name)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "  name -> hash %016x -> PG %v -> OSDs %v, led by osd.%d\n", uint64(at.Hash), at.PG, at.OSDs, at.Primary)
	if object, err := pool.Stat(ctx, name); err != nil {
		return err
	} else if object.Striped {
		fmt.Fprintln(out, "  That is its head. Its parts are placed in the same way, all over the pool.")
	}

	if err := cluster.Client().WaitSettled(ctx); err != nil {
		return err
	}
	if err := cluster.StopOSD(at.Primary); err != nil {
		return err
	}
	fmt.Fprintf(out, "Stopped osd.%d\n", at.Primary)

	began = time.Now()
	read, err := digest(ctx, pool, name)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Read it back from the others (%v)\n  stored  sha256 %x\n  read    sha256 %x\n", since(began), stored.Sum(nil), read)
	if !bytes.Equal(read, stored.Sum(nil)) {
		return errors.New("what was read differs from the file")
	}
	fmt.Fprintln(out, "They are identical.")
	return heal(ctx, out, cluster, pool, at.Primary)
}

// heal writes behind the back of a stopped OSD, starts it, and follows its recovery.
func heal(ctx context.Context, out io.Writer, cluster *embedded.Cluster, pool *librados.Pool, stopped rados.OSDID) error {
	const objects, size = 100, 64 << 10
	began := time.Now()
	for i := range objects {
		if err := pool.Put(ctx, fmt.Sprint("missed-", i), bytes.Repeat([]byte{byte(i + 1)}, size)); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Wrote %d more objects without osd.%d (%v)\n", objects, stopped, since(began))

	client, last := cluster.Client(), ""
	show := func(s *rados.Status) {
		if line := describe(s); line != last {
			fmt.Fprintln(out, " ", line)
			last = line
		}
	}
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	show(status)

	began = time.Now()
	if err := cluster.StartOSD(ctx, stopped); err != nil {
		return err
	}
	fmt.Fprintf(out, "Started osd.%d again\n", stopped)
	if err := client.WaitSettled(ctx, librados.OnStatus(show)); err != nil {
		return err
	}
	fmt.Fprintf(out, "The cluster has healed (%v)\n", since(began))

	began = time.Now()
	report, err := client.Scrub(ctx, pool.Name())
	if err != nil {
		return err
	}
	if report.Repaired+report.Damaged > 0 {
		return fmt.Errorf("a scrub repaired %d objects, and could not repair %d", report.Repaired, report.Damaged)
	}
	fmt.Fprintf(out, "A scrub found all 3 copies of %d objects sound and equal (%v)\n", report.Objects, since(began))
	return nil
}

func describe(s *rados.Status) string {
	var pgs []string
	for _, state := range slices.Sorted(maps.Keys(s.PGs)) {
		pgs = append(pgs, fmt.Sprintf("%d %s", s.PGs[state], state))
	}
	return fmt.Sprintf("health %-5s PGs: %s", s.Health, strings.Join(pgs, ", "))
}

func digest(ctx context.Context, pool *librados.Pool, name string) ([]byte, error) {
	r, err := pool.Open(ctx, name, librados.StreamContext(ctx))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, r)
	return sum.Sum(nil), err
}

func since(t time.Time) time.Duration { return time.Since(t).Round(time.Millisecond) }
