//go:build system && linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// An omap lives in the index, so it fills that file system and not the device.
func TestSystemFullOfOmap(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	l := startLab(t, "--mons", "1", "--wire", "crc")
	l.run("lab", "down", l.dir)
	for _, d := range osds {
		index := filepath.Join(l.dir, d, "index")
		must(t, os.Rename(index, index+".old"))
		must(t, os.Mkdir(index, 0o700))
		must(t, unix.Mount("tmpfs", index, "tmpfs", 0, "size=224m"))
		// Lazily, since the daemons are stopped after this.
		t.Cleanup(func() { must(t, unix.Unmount(index, unix.MNT_DETACH)) })
		must(t, os.CopyFS(index, os.DirFS(index+".old")))
	}
	l.run("lab", "up", l.dir)
	l.run("wait")
	_, pool := l.connect("p")

	const keys, size = 32, 8 << 10
	omap := func(name string) map[string][]byte {
		values := make(map[string][]byte)
		for i := range keys {
			values[fmt.Sprint(i)] = content(fmt.Sprint(name, "/", i), size)
		}
		return values
	}
	write := func(name string) error { return pool.SetOmap(l.ctx, name, omap(name)) }
	// A compaction holds room that it gives back when it ends, so the first refusal need not be the last.
	var stored []string
	for more := l.fill(pool, 8, write); len(more) > 0; more = l.fillFrom(len(stored), pool, 8, write) {
		stored = append(stored, more...)
		time.Sleep(2 * time.Second)
	}
	t.Logf("the omaps hold %d MiB", len(stored)*keys*size>>20)
	if len(stored)*keys*size < 8<<20 {
		t.Fatal("that is too little for 64 MiB of room")
	}
	l.outlastFullness(pool, stored, write, func(name string) error {
		want := omap(name)
		for entry, err := range pool.Omap(l.ctx, name) {
			if err != nil {
				return err
			} else if !bytes.Equal(entry.Value, want[entry.Key]) {
				return fmt.Errorf("key %s of %s has a wrong value", entry.Key, name)
			}
			delete(want, entry.Key)
		}
		if len(want) > 0 {
			return fmt.Errorf("%s lacks %d keys", name, len(want))
		}
		return nil
	})
	l.fsckAll(osds...)
}
