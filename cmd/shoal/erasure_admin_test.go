//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

func TestErasureCodedPoolAsAnAdminSeesIt(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "6", "--osd-size", "256M")
	l.run("config", "set", "slow_ping", "never")
	for flags, want := range map[string]string{
		"4": "as in 4+2", "4+0": "1 parity shard", "4+2 --size 3": "leave out --size", "4+2 --ack quorum": "leave out --ack", "4+2 --min-size 3": "from 4",
	} {
		l.refuses(2, want, strings.Fields("pool create x --ec "+flags)...)
	}
	l.refuses(1, "such as 4+2", "pool", "create", "x", "--ec", "8+3")
	l.says("pool create x --ec 4+2 --pgs 2", "erasure code 4+2, min-size 5")
	l.says("pool create bold --ec 2+1 --min-size 2 --pgs 1", "warning: with min_size 2")
	l.run("pool", "create", "copies", "--pgs", "1")
	l.refuses(1, "cannot change", "pool", "set", "x", "size", "3")
	l.refuses(1, "waits for all", "pool", "set", "x", "ack", "quorum")
	l.refuses(2, "keeps the code", "pool", "set", "x", "ec", "2+1")
	contains(t, l.run("pool", "get", "x", "ec"), "4+2")
	contains(t, l.run("pool", "get", "x", "--json"), `"4+2"`)
	contains(t, l.run("status"), "4+2")

	client, pool := l.connect("x")
	data := l.store(pool, "o", 8, 1<<20)
	copies, err := client.Pool(l.ctx, "copies")
	must(t, err)
	l.store(copies, "o", 1, 1<<20)
	l.run("wait")
	usage := decode[rados.Usage](t, l.run("df", "--json"))
	if x := usage.Pools[0]; x.Bytes != 8<<20 || x.Raw != 12<<20 || x.Usable > usage.Room*2/3 || x.Usable < usage.Room*6/10 || usage.Pools[2].Raw != 3<<20 {
		t.Errorf("the usage is %+v", usage)
	}
	contains(t, l.run("df"), "RAW", "4+2", "12 MiB")
	pg := decode[[]rados.PGStatus](t, l.run("pg", "ls", "x", "--json"))[0]
	if got := strings.Join(slices.Sorted(slices.Values(pg.Shards)), ""); got != "012345" {
		t.Fatalf("the PG is %+v", pg)
	}
	contains(t, l.run("pg", "ls", "x"), "SHARDS", strings.Join(pg.Shards, ","))
	contains(t, l.run("pg", "query", pg.ID), fmt.Sprintf("%s on osd.%d", pg.Shards[0], pg.OSDs[0]), "6 of 6 to write, 4 to peer")

	l.run("lab", "stop", l.dir, "osd.4")
	l.run("lab", "stop", l.dir, "osd.5")
	eventually(t, "health to offer a lower min size", func() bool { return strings.Contains(l.run("status"), "`shoal pool set x min_size 4`") })
	l.says("pool set x min_size 4", "no shard to spare")
	data.check(l, pool)
}

func TestSuggestedRuleWorksWhenPasted(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "4", "--osd-size", "256M")
	l.run("config", "set", "slow_ping", "never")
	for _, c := range []struct {
		pool     string
		moves    []string
		survives string
	}{
		{"pairs", []string{"osd.2 host0", "osd.3 host1"}, "survives the loss of 1 host or any 2 OSDs"},
		{"alone", []string{"osd.1 host0", "osd.3 host0"}, "the loss of one host LOSES DATA"},
	} {
		for _, move := range c.moves {
			l.run(strings.Fields("bucket move " + move)...)
		}
		cmd := l.command("pool", "create", c.pool, "--ec", "2+2", "--pgs", "2")
		l.start(cmd)
		l.exits(cmd, 1, c.survives)
		pasted := strings.Split(strings.Split(fmt.Sprint(cmd.Stderr), "`")[1], " && ")
		l.says(strings.TrimPrefix(pasted[0], "shoal "), "created rule")
		l.says(strings.TrimPrefix(pasted[1], "shoal "), "erasure code 2+2, min-size 3, 2 PGs", c.survives)
		_, pool := l.connect(c.pool)
		l.store(pool, "o", 4, 64<<10).check(l, pool)
		l.run("pool", "rm", c.pool, "--yes")
	}
}
