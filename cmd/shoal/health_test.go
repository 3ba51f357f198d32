//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// The health checks that scripts may rely on.
const (
	checkDamaged    = "object_damaged"
	checkFull       = "osd_full"
	checkNearFull   = "osd_nearfull"
	checkOSDDamaged = "osd_damaged"
	checkPGDown     = "pg_down"
)

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &v))
	return v
}

// failing runs a command that must report something and then fail, and returns its stdout.
func (l *testLab) failing(message string, args ...string) string {
	l.t.Helper()
	var stdout strings.Builder
	cmd := l.command(args...)
	cmd.Stdout = &stdout
	must(l.t, cmd.Start())
	l.exits(cmd, 1, message)
	return stdout.String()
}

func (l *testLab) status() rados.Status {
	l.t.Helper()
	return decode[rados.Status](l.t, l.run("status", "--json"))
}

func (l *testLab) pgs(pool string) []rados.PGStatus {
	l.t.Helper()
	return decode[[]rados.PGStatus](l.t, l.run("pg", "ls", pool, "--json"))
}

// awaitStatus returns the first status that will do, and shows the last if none does.
func (l *testLab) awaitStatus(what string, ok func(*rados.Status) bool) (status *rados.Status) {
	l.t.Helper()
	client, err := librados.Connect(l.ctx, l.conf())
	must(l.t, err)
	defer client.Close()
	defer func() {
		if l.t.Failed() {
			l.t.Logf("the last status was %+v", status)
		}
	}()
	eventually(l.t, what, func() bool {
		status, err = client.Status(l.ctx)
		must(l.t, err)
		return ok(status)
	})
	return status
}

func (l *testLab) awaitCheck(name string, present bool) {
	l.t.Helper()
	l.awaitStatus(fmt.Sprintf("the presence of %s to be %v", name, present), func(s *rados.Status) bool {
		return slices.ContainsFunc(s.Checks, func(c rados.Check) bool { return c.Name == name }) == present
	})
}

func inParallel(names []string, do func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range names {
		group.Go(func() error { return do(name) })
	}
	return group.Wait()
}

// dataset is objects of one size, whose content follows from their names.
type dataset struct {
	names []string
	size  int
}

func (l *testLab) store(pool *librados.Pool, prefix string, n, size int) dataset {
	l.t.Helper()
	d := dataset{size: size}
	for i := range n {
		d.names = append(d.names, fmt.Sprint(prefix, i))
	}
	must(l.t, inParallel(d.names, func(name string) error { return pool.Put(l.ctx, name, content(name, size)) }))
	return d
}

func (d dataset) bytes() int64 { return int64(len(d.names) * d.size) }

func (d dataset) check(l *testLab, pool *librados.Pool) {
	l.t.Helper()
	must(l.t, inParallel(d.names, func(name string) error { return l.holds(pool, name, d.size) }))
}

// holds checks that an object has the content that follows from its name.
func (l *testLab) holds(pool *librados.Pool, name string, size int) error {
	got, err := pool.Get(l.ctx, name)
	if err == nil && !bytes.Equal(got, content(name, size)) {
		err = fmt.Errorf("%s has wrong content", name)
	}
	return err
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
