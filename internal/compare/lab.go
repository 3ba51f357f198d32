//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// lab is a Shoal cluster with a pool.
type lab struct {
	shoal, dir string
	osds       int
	filled     map[int64]bool // By object size.

	serving context.Context // The NBD and S3 servers run until this ends.
	servers sync.WaitGroup
}

// defaultOSDSize is what "lab up" takes unless it is told otherwise.
const defaultOSDSize = 4 * gib

// withLab gives use a new lab, and leaves nothing of it behind.
func (b *bench) withLab(ctx context.Context, s shape, use func(*lab) error) (err error) {
	if err := errors.Join(context.Cause(ctx), b.needRoom(s)); err != nil {
		return err
	}
	serving, stopServers := context.WithCancel(context.Background())
	l := &lab{shoal: b.shoal, dir: filepath.Join(b.dir, "lab"), osds: s.layout.osds(), serving: serving, filled: map[int64]bool{}}
	defer func() {
		stopServers()
		l.servers.Wait()
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w%s", err, l.lastWords())
		}
		err = errors.Join(err, l.down(), b.discard(l.dir))
	}()
	up, create := []string{"lab", "up", l.dir}, []string{"pool", "create", pool}
	if s.wire != "" {
		up = append(up, "--mons=1", fmt.Sprint("--osds=", s.layout.osds()), fmt.Sprint("--osd-size=", s.osdSize), "--wire="+s.wire)
		redundancy := fmt.Sprint("--size=", copies)
		if s.layout == erasureCoded {
			redundancy = fmt.Sprintf("--ec=%d+%d", dataShards, parityShards)
		}
		create = append(create, redundancy, fmt.Sprint("--pgs=", pgs), "--ack=all")
	}
	say("starting Shoal in " + l.dir)
	if err := finish(l.shoal, up...); err != nil {
		return err
	}
	if _, err := l.run(ctx, create...); err != nil {
		return err
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	return use(l)
}

func (l *lab) down() error {
	if _, err := os.Stat(filepath.Join(l.dir, "lab.conf")); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return finish(l.shoal, "lab", "down", l.dir)
}

// lastWords gives the ends of the OSDs' logs, which are about to be deleted.
func (l *lab) lastWords() string {
	var s strings.Builder
	for id := range l.osds {
		if text, err := os.ReadFile(filepath.Join(l.dir, "log", osdName(id)+".log")); err == nil {
			fmt.Fprintf(&s, "\nThe log of %s ends:\n%s", osdName(id), tail(string(text)))
		}
	}
	return s.String()
}

func (l *lab) folder() string { return l.dir }

func (l *lab) environment() []string { return []string{"SHOAL_CONF=" + l.dir} }

func (l *lab) arguments(args ...string) []string { return append(args, "--conf", l.dir) }

func (l *lab) run(ctx context.Context, args ...string) (string, error) {
	return output(ctx, l.shoal, l.arguments(args...)...)
}

// settle waits until every daemon is up and every PG is clean.
func (l *lab) settle(ctx context.Context) error {
	_, err := l.run(ctx, "wait", "--timeout", startLimit.String())
	return err
}

func (l *lab) connect(ctx context.Context) (*librados.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	return librados.Connect(ctx, filepath.Join(l.dir, "shoal.conf"))
}

func (l *lab) measureObjects(ctx context.Context, ld load, objects int64, d time.Duration) (work, error) {
	return benchObjects(ld, objects, d, l.filled, func(flags ...string) (string, error) {
		return l.run(ctx, append([]string{"bench", ld.verb(), pool, "--json"}, flags...)...)
	})
}

// benchObjects gives run the flags of shoal bench for a load. filled has the sizes of the sets that exist.
func benchObjects(ld load, objects int64, d time.Duration, filled map[int64]bool, run func(flags ...string) (string, error)) (work, error) {
	flags := []string{"--size", fmt.Sprint(ld.size), "--concurrency", fmt.Sprint(ld.depth), "--objects", fmt.Sprint(objects), "--keep"}
	if !ld.write {
		// As with Ceph, the rows that read one size share a set, which is first read untimed.
		if flags = append(flags, "--name", fmt.Sprint("set-", ld.size)); !filled[ld.size] {
			if _, err := run(append(flags, "--duration", "1s")...); err != nil {
				return work{}, err
			}
			filled[ld.size] = true
		}
	}
	out, err := run(append(flags, "--duration", d.String())...)
	if err != nil {
		return work{}, err
	}
	return parseShoalBench(out)
}

// createImage also starts the image's server.
func (l *lab) createImage(ctx context.Context, name string, size int64) (image, error) {
	if _, err := l.run(ctx, "rbd", "create", pool+"/"+name, "--size", fmt.Sprint(size)); err != nil {
		return nil, err
	}
	uri, _, err := l.serve(ctx, name, "rbd", "serve", pool+"/"+name, "--socket", filepath.Join(l.dir, name+".sock"))
	return image{"--ioengine=nbd", "--uri=" + uri}, err
}

// serve starts a server that lasts as long as the lab, and gives the URL that it prints.
func (l *lab) serve(ctx context.Context, name string, args ...string) (url string, pid int, err error) {
	ready, ended := make(chan string, 1), make(chan error, 1)
	var process atomic.Int64
	l.servers.Go(func() {
		err := supervise(l.serving, func(pid int, r io.Reader) error {
			if line, err := bufio.NewReader(r).ReadString('\n'); err == nil {
				process.Store(int64(pid))
				ready <- strings.TrimSpace(line)
			}
			_, err := io.Copy(io.Discard, r)
			return err
		}, l.shoal, l.arguments(args...)...)
		if err != nil && l.serving.Err() == nil {
			say(err.Error())
		}
		ended <- fmt.Errorf("the server of %s has exited", name)
	})
	select {
	case url = <-ready:
		return url, int(process.Load()), nil
	case err := <-ended:
		return "", 0, err
	case <-ctx.Done():
		return "", 0, context.Cause(ctx)
	}
}
