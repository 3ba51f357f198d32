// Demo starts a cluster inside this process, stores a file in it, shows where
// the file went, and reads it back with one of its OSDs stopped.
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
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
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
	return nil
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
