//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// writeOverNBD makes one write on a connection of its own, and returns the answer.
func writeOverNBD(t *testing.T, socket string, off uint64, data []byte) nbdproto.Errno {
	t.Helper()
	c, err := net.Dial("unix", socket)
	must(t, err)
	defer c.Close()
	be := binary.BigEndian
	b := nbdproto.AppendOption(be.AppendUint32(nil, nbdproto.FixedNewstyle|nbdproto.NoZeroes), nbdproto.OptExportName, nil)
	b = be.AppendUint16(be.AppendUint16(be.AppendUint32(b, nbdproto.MagicRequest), 0), uint16(nbdproto.Write))
	b = be.AppendUint32(be.AppendUint64(be.AppendUint64(b, 1), off), uint32(len(data)))
	_, err = c.Write(append(b, data...))
	must(t, err)
	const greeting, export = 18, 10
	var answers [greeting + export + 16]byte
	_, err = io.ReadFull(c, answers[:])
	must(t, err)
	return nbdproto.Errno(be.Uint32(answers[greeting+export+4:]))
}

func TestF23WritesOverAQuotaAreRefusedWithTheCause(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := startLab(t)
	l.run("pool", "create", "q", "--pgs", "4", "--max-bytes", "1G", "--max-objects", "1000")
	contains(t, l.run("pool", "get", "q"), "1GiB", "1000")
	client, pool := l.connect("q")
	const striped = 5 << 20
	for _, name := range []string{"q/big", "q/big2"} {
		l.feed(stream(name, striped), "put", name, "-")
	}
	must(t, pool.Put(l.ctx, "small", []byte("old")))
	for _, image := range []string{"q/disk", "q/doomed"} {
		l.feed(stream(image, 1<<20), "rbd", "import", "-", image)
		l.run("rbd", "resize", image, "--size", "64M")
		l.run("rbd", "snap", "create", image+"@s")
	}
	l.run("pool", "snap", "create", "q", "before")
	socket := filepath.Join(shortDir(t), "s")
	server := l.serveNBD("q/disk", "--socket", socket)

	// A quota below the present use holds from the moment that it is set.
	l.says("pool set q max_bytes 2M", "already, so no object can grow")
	const cause = "pool \"q\" has reached its quota (max_bytes 2 MiB); remove data, or raise the quota with `shoal pool set q max_bytes SIZE`"
	refused := func(size int64, args ...string) {
		t.Helper()
		cmd := l.command(args...)
		cmd.Stdin = stream("refused", size)
		must(t, cmd.Start())
		l.exits(cmd, 1, cause)
	}
	refused(10, "put", "q/new", "-")
	refused(2*striped, "put", "q/big", "-")
	refused(1<<20, "rbd", "import", "-", "q/other")
	l.verify("q/big", "q/big", striped)
	if errno := writeOverNBD(t, socket, 32<<20, []byte("x")); errno != nbdproto.ENOSPC {
		t.Errorf("NBD answers a write over the quota with %v", errno)
	}
	if errno := writeOverNBD(t, socket, 0, []byte("x")); errno != 0 {
		t.Errorf("NBD answers an overwrite with %v", errno)
	}
	must(t, server.Process.Signal(syscall.SIGTERM))
	l.exits(server.Cmd, 0, "shoal pool set q max_bytes SIZE")
	overQuota := func(err error) bool {
		if err != nil && (!errors.Is(err, librados.ErrOverQuota) || !errors.Is(err, librados.ErrNoSpace) || errors.Is(err, librados.ErrOutcomeUnknown)) {
			t.Fatalf("got %v", err)
		}
		return err != nil
	}
	ok := func(_ *rados.Change, err error) { t.Helper(); must(t, err) }
	_, err := client.Pools(l.ctx)
	if err != nil || !overQuota(pool.Append(l.ctx, "small", []byte("er"))) || overQuota(pool.Put(l.ctx, "small", []byte("new"))) {
		t.Fatalf("only growth should be refused: %v", err)
	}
	contains(t, l.run("status"), "has reached its quota (max_bytes 2 MiB)")

	// A new leader has no counts, and must not take that for an empty pool.
	ok(client.SetPool(l.ctx, "q", "max_objects", "1"))
	leader := monitors[slices.IndexFunc(l.status().Monitors, func(m rados.MonStatus) bool { return m.Leader })]
	l.run("lab", "stop", l.dir, leader)
	l.run("lab", "start", l.dir, leader)
	l.run("wait")
	for _, mon := range monitors {
		if strings.Contains(l.log(mon), "crossed a quota") {
			t.Errorf("%s changed the flags of a pool that stayed over its quotas", mon)
		}
	}

	// Whatever frees space works with both quotas reached.
	l.run("rm", "q/big")
	l.run("rbd", "snap", "rm", "q/doomed@s", "--yes")
	l.run("rbd", "rm", "q/doomed", "--yes")
	l.run("pool", "snap", "rm", "q", "before", "--yes")
	ok(client.SetPool(l.ctx, "q", "max_bytes", "unlimited"))
	if err := pool.Put(l.ctx, "new", nil); !overQuota(err) || overQuota(pool.Append(l.ctx, "small", []byte("er"))) {
		t.Fatal("only a new object should be refused")
	} else {
		contains(t, err.Error(), "(max_objects 1)", "shoal pool set q max_objects N")
	}
	ok(client.SetPool(l.ctx, "q", "max_objects", "1000"))
	must(t, pool.Put(l.ctx, "new", nil))
	l.verify("q/big2", "q/big2", striped)

	// The leader sets and clears the flag by itself.
	l.run("pool", "create", "r", "--pgs", "2", "--max-bytes", "100k")
	_, pool = l.connect("r")
	must(t, pool.Put(l.ctx, "most", bytes.Repeat([]byte("x"), 95<<10)))
	l.awaitCheck("pool_nearfull", true)
	must(t, pool.Put(l.ctx, "rest", bytes.Repeat([]byte("x"), 5<<10)))
	eventually(t, "the quota to hold", func() bool { return overQuota(pool.Append(l.ctx, "rest", []byte("x"))) })
	must(t, pool.Remove(l.ctx, "most"))
	eventually(t, "writes to resume", func() bool { return !overQuota(pool.Append(l.ctx, "rest", []byte("x"))) })
	l.awaitCheck("pool_full", false)
}
