package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/rados"
)

func TestDamagedClientFileReleasesNoOSD(t *testing.T) {
	dir := t.TempDir()
	n := &Node{Dir: dir, Node: conf.Node{Client: filepath.Join(dir, conf.ClientFile)}}
	disk := disks.Disk{Path: "disk", Contents: store.Contents{Label: &store.Label{Cluster: rados.NewUUID(), OSD: 3}}}
	if _, err := n.release(t.Context(), disk); err != nil {
		t.Errorf("a host that has joined no cluster: %v", err)
	}
	if err := os.WriteFile(n.Node.Client, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := n.release(t.Context(), disk); err == nil || !strings.Contains(err.Error(), n.Node.Client) {
		t.Errorf("a host that cannot tell its cluster: %v", err)
	}
}

func TestUnreadablePartitionStopsAWipe(t *testing.T) {
	table := disks.Disk{Path: "sdb", Contents: store.Contents{What: "a GPT partition table"}}
	if what, err := withPartitions(table, []disks.Disk{{Path: "sdb1", Err: syscall.EIO}}); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %q and %v", what, err)
	}
}
