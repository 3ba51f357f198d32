//go:build linux && system

package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// The commands are those of docs/operations.md.
func TestSystemReplaceADisk(t *testing.T) {
	t.Parallel()
	_, hosts := threeHosts(t)
	h := hosts[1]
	h.put("p/x")
	h.run("node", "stop", "osd.1")
	h.addDisk("/dev/vdc")

	var preview rados.Change
	must(t, json.Unmarshal([]byte(h.run("osd", "add", "/dev/vdc", "--replaces", "1", "--dry-run", "--json")), &preview))
	if s := h.status(); len(s.OSDs) != 3 || preview.Copies != s.Pools[0].PGs || preview.Bytes < hostObjectSize {
		t.Fatalf("the preview for %+v is %+v", s, preview)
	}
	if name := h.run("osd", "add", "/dev/vdc", "--replaces", "1"); name != "osd.3\n" {
		t.Fatalf("the new disk is %q", name)
	}
	h.run("osd", "drain", "1")
	h.run("osd", "rm", "1", "--yes")
	h.run("osd", "wipe", "/dev/vdb", "--yes")
	h.run("wait")

	// With another host off, the new disk has to serve.
	hosts[0].powerOff()
	h.verify("p/x")
	if list := h.run("disk", "ls"); strings.Contains(list, "osd.1") || !strings.Contains(list, "osd.3") {
		t.Fatalf("the disks are\n%s", list)
	}
}
