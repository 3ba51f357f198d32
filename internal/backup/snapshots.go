package backup

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/rbd"
)

// ownPrefix starts the names of the snapshots that are taken for this store, and a backup's ID ends
// them. It keeps backups to several stores from removing each other's bases.
func (s *Store) ownPrefix() string {
	return "backup-" + sumOf([]byte(s.client.EndpointURL().Host + " " + s.String()))[:8] + "-"
}

// isOwn also asks the manifests and drafts, since the store may have been reached through another endpoint.
func (j *job) isOwn(snap rbd.Snapshot) bool {
	id, ok := strings.CutPrefix(snap.Name, j.store.ownPrefix())
	took := func(m *Manifest) bool { return m.Snapshot.Own && m.Snapshot.is(snap) }
	return ok && isID(id) || slices.ContainsFunc(j.known, took) || slices.ContainsFunc(j.killed, took)
}

// dropOldSnapshots removes those that a backup has replaced as the base of the next.
func (j *job) dropOldSnapshots(ctx context.Context, latest *Manifest) {
	j.dropSnapshots(ctx, func(snap rbd.Snapshot) bool { return snap.ID < latest.Snapshot.ID })
}

// dropSnapshots removes the needless among the snapshots that were taken for this store.
func (j *job) dropSnapshots(ctx context.Context, needless func(rbd.Snapshot) bool) {
	info, err := rbd.Stat(ctx, j.Pool, j.Image)
	if err != nil {
		j.Notef("cannot look for snapshots that earlier backups took: %v", err)
	}
	for _, snap := range info.Snapshots {
		if info.ID != j.image.ID || snap.Name == j.Snapshot || !j.isOwn(snap) || !needless(snap) {
			continue
		}
		if err := rbd.RemoveSnapshot(ctx, j.Pool, j.Image, snap.Name, j.Options...); err != nil && !errors.Is(err, rbd.ErrNoSnapshot) {
			j.Notef("snapshot %s is no longer needed, but stays: %v", snap.Name, err)
		}
		j.store.alive()
	}
}
