package osd

import (
	"context"
	"fmt"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/store"
)

// CheckReport is what Check found.
type CheckReport struct {
	PGs      int64    `json:"pgs"`      // Those of which it stores a copy or a shard, complete or not.
	Objects  int64    `json:"objects"`  // In those PGs, without the Clones.
	Clones   int64    `json:"clones"`   // Earlier versions, which snapshots show.
	Bytes    int64    `json:"bytes"`    // The sizes of Objects, holes included. A shard counts as its whole object.
	Problems []string `json:"problems"` // Empty if the OSD is sound.
	// NeedsRebuild says that the journal or index is damaged. Once the OSD runs and
	// meets the damage, it empties its store, if the monitors allow that.
	NeedsRebuild bool `json:"needs_rebuild"`
}

// Check verifies the journal, the index and every block of a stopped OSD. It
// repairs nothing.
func Check(ctx context.Context, config Config) (*CheckReport, error) {
	c, err := conf.LoadOSD(config.Dir)
	if err != nil {
		return nil, err
	}
	r, err := store.Fsck(ctx, store.Options{IndexDir: c.Index, Device: c.Device, Cluster: c.Cluster, OSD: c.ID, Memory: c.Memory / 2})
	if err != nil {
		return nil, fmt.Errorf("osd.%d: %w", c.ID, err)
	}
	return &CheckReport{PGs: r.PGs, Objects: r.Objects, Clones: r.Clones, Bytes: r.Bytes, Problems: append([]string{}, r.Problems...), NeedsRebuild: r.NeedsRebuild}, nil
}
