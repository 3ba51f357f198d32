package osd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

// An OSD keeps a copy of the map beside its index. From it the OSD finds
// monitors that its conf does not list, and shuns removed ones; and monitors
// that were all lost are rebuilt from the newest such copy. PGs never act on it.
//
// The file is a format byte, the map, and a CRC32C of both.
const (
	mapFile   = "map"
	mapFormat = formats.OSDMap
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func mapPath(c *conf.OSD) string { return filepath.Join(filepath.Dir(c.Index), mapFile) }

// loadMap does without a file that it cannot use: the monitors have a better one.
func (o *daemon) loadMap() {
	m, err := readMap(mapPath(o.conf), o.conf.Cluster)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		o.log.Warn("ignoring the stored map", "file", mapPath(o.conf), "cause", err)
	}
	o.stored.Store(m)
}

func readMap(path string, cluster rados.UUID) (*clustermap.Map, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	end := len(data) - crc32.Size
	if end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, errors.New("it is damaged")
	}
	if data[0] != mapFormat {
		return nil, fmt.Errorf("it has format %d and this program reads %d", data[0], mapFormat)
	}
	m := new(clustermap.Map)
	if err := codec.Unmarshal(data[1:end], m); err != nil {
		return nil, err
	}
	if m.Cluster != cluster {
		return nil, errors.New("it is another cluster's")
	}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	return m, nil
}

// storeMap comes before PGs act on m. A failure stops nothing, since a full OSD must go on serving.
func (o *daemon) storeMap(m *clustermap.Map) {
	if old := o.stored.Load(); old != nil && (m.Epoch <= old.Epoch || alike(old, m)) {
		return
	}
	data, err := codec.Marshal(m)
	if err == nil {
		data = slices.Insert(data, 0, mapFormat)
		err = conf.WriteFile(mapPath(o.conf), binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)))
	}
	if err != nil {
		o.log.Warn("cannot store the map", "cause", err)
	}
	o.stored.Store(m)
}

// alike ignores who is up and who leads, so that a failover waits for no flush.
func alike(a, b *clustermap.Map) bool {
	sameOSD := func(x, y clustermap.OSD) bool {
		x.Up, x.Slow, x.UpFrom, x.Reason = y.Up, y.Slow, y.UpFrom, y.Reason
		return x == y
	}
	return a.Topology == b.Topology && a.Settings == b.Settings && a.Wire == b.Wire && a.LastKey == b.LastKey && len(a.Keys) == len(b.Keys) &&
		a.FenceFloor == b.FenceFloor && len(a.Fences) == len(b.Fences) && len(a.RemovedOSDs) == len(b.RemovedOSDs) &&
		slices.Equal(a.Mons, b.Mons) && slices.Equal(a.Pools, b.Pools) && // A change of snapshots shows in its pool.
		slices.Equal(a.Replacements, b.Replacements) && slices.EqualFunc(a.OSDs, b.OSDs, sameOSD)
}

// newestMap is nil if the OSD has never seen one.
func (o *daemon) newestMap() *clustermap.Map {
	m, stored := o.mon.Map(), o.stored.Load()
	if m == nil || stored != nil && m.Predates(stored) {
		return stored
	}
	return m
}
