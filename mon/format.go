package mon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// formattedFile lies beside the store, and outlives a store that is wiped.
const formattedFile = "formatted"

// Format creates the store of the monitor that config.Dir's mon.conf describes: one of
// a new cluster or, if the folder holds the seed that adding it gave, of a running one.
// If the monitor was formatted before, the error matches fs.ErrExist.
func Format(config Config) error {
	dir := config.Dir
	c, err := conf.LoadMon(dir)
	if err != nil {
		return err
	}
	marker, seed := filepath.Join(dir, formattedFile), filepath.Join(dir, conf.MonSeedFile)
	if _, err := os.Lstat(marker); err == nil {
		return rados.Errorf(rados.Exists, "mon.%d in %s was formatted before, and doing it again would lose its votes", c.ID, dir)
	}
	snap, err := readSeed(seed, c)
	if errors.Is(err, fs.ErrNotExist) {
		snap, err = firstSnapshot(dir, c)
	}
	if err != nil {
		return err
	}
	// A store without a marker is left by a Format that was interrupted.
	exists := createStore(dir, c.Cluster, c.ID, snap)
	if exists != nil && !errors.Is(exists, rados.Exists) {
		return exists
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return err
	}
	return cmp.Or(conf.SyncDir(dir), os.RemoveAll(seed), exists)
}

// firstSnapshot is where every monitor of a new cluster starts.
func firstSnapshot(dir string, c *conf.Mon) (*pb.Snapshot, error) {
	switch n := len(c.Monitors); {
	case n == 1: // Several could not agree on each other's hosts.
		c.Monitors[0].Host = c.Host
	case n != 3 && n != 5:
		return nil, rados.Errorf(rados.Invalid, "%s lists %d monitors; a cluster has 1, 3 or 5", filepath.Join(dir, conf.MonFile), n)
	}
	if c.Host != "" && (c.ID != 0 || len(c.Monitors) > 1) {
		return nil, rados.Errorf(rados.Invalid, "mon.%d belongs to a running cluster, and %s lacks its seed; run `shoal mon add` again", c.ID, dir)
	}
	return snapshotOf(monstate.New(c.Cluster, c.Wire, c.Monitors), 1, 1)
}

func readSeed(path string, c *conf.Mon) (*pb.Snapshot, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	snap := new(pb.Snapshot)
	if err := proto.Unmarshal(data, snap); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	state, err := monstate.Restore(snap.GetData())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if m := state.Map(); m.Cluster != c.Cluster || m.Mon(c.ID) == nil {
		return nil, rados.Errorf(rados.Invalid, "%s is not the seed of mon.%d of cluster %s", path, c.ID, c.Cluster)
	}
	return snap, nil
}
