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
	must(t, json.Unmarshal([]byte(h.run("osd", "add", "/dev/vdc", "--replace", "1", "--dry-run", "--json")), &preview))
	if s := h.status(); len(s.OSDs) != 3 || preview.Copies != s.Pools[0].PGs || preview.Bytes < hostObjectSize {
		t.Fatalf("the preview for %+v is %+v", s, preview)
	}
	if name := h.run("osd", "add", "/dev/vdc", "--replace", "1"); name != "osd.3\n" {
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

func TestSystemAReplacementThatIsTooSmallIsRefused(t *testing.T) {
	t.Parallel()
	h := newSite(t).host("node1", "10.7.0.1/24")
	h.run("cluster", "init")
	h.run("osd", "add", "/var/lib/shoal/large", "--size", "320M")
	h.run("pool", "create", "p", "--size", "1", "--pgs", "4")
	// That is less than the new disk, and more than its journal and its reserve leave.
	h.sh("head -c 232M /dev/urandom | shoal --timeout " + patience.String() + " put p/x -")
	h.addDisk("/dev/vdb")
	add := []string{"osd", "add", "/dev/vdb", "--replace", "0"}
	eventually(t, "the preview to count the object", func() bool {
		said, _ := h.command(patiently(append(add, "--dry-run"))...).CombinedOutput()
		return strings.Contains(string(said), "would overfill osd.1")
	})
	h.refuses("/dev/vdb cannot take the place of osd.0: that would overfill", add...)
	h.says("nothing", "disk", "ls")
}
