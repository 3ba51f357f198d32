package cli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

type jsonImageSnapshot struct {
	ID      uint64    `json:"id"`
	Name    string    `json:"name"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
}

func imageSnapshotsOf(info rbd.Info) []jsonImageSnapshot {
	snaps := []jsonImageSnapshot{}
	for _, s := range info.Snapshots {
		snaps = append(snaps, jsonImageSnapshot{s.ID, s.Name, s.Size, s.Created.UTC()})
	}
	return snaps
}

func findImageSnapshot(info rbd.Info, spec imageSpec) (rbd.Snapshot, error) {
	var names []string
	for _, s := range info.Snapshots {
		names = append(names, s.Name)
	}
	if i := slices.Index(names, spec.snap); i >= 0 {
		return info.Snapshots[i], nil
	}
	return rbd.Snapshot{}, fmt.Errorf("%v: %w%s", spec, rbd.ErrNoSnapshot, suggest.Hint(spec.snap, names))
}

// statImageSnapshot also gives an id that no other snapshot of any image has.
func statImageSnapshot(c call, pool *librados.Pool, spec imageSpec) (id string, _ rbd.Snapshot, _ error) {
	info, err := rbd.Stat(c.ctx, pool, spec.image)
	if err != nil {
		return "", rbd.Snapshot{}, err
	}
	snap, err := findImageSnapshot(info, spec)
	return fmt.Sprint(info.ID, "@", snap.ID), snap, err
}

var imageSnapshotJSON jsonDoc[jsonImageSnapshot]

func (a *app) printImageSnapshot(info rbd.Info, spec imageSpec) error {
	s, err := findImageSnapshot(info, spec)
	if err != nil {
		return err
	}
	if a.json {
		return imageSnapshotJSON.print(jsonImageSnapshot{s.ID, s.Name, s.Size, s.Created.UTC()})
	}
	t := newTable(os.Stdout)
	fmt.Fprintf(t, "snapshot\t%v\nid\t%d\nsize\t%d (%s)\ncreated\t%s\n", spec, s.ID, s.Size, units.Format(s.Size), localTime(s.Created))
	return t.Flush()
}

func (a *app) rbdSnap() *cobra.Command {
	return group("snap", "Create, list, remove and roll back to snapshots",
		a.rbdSnapCreate(), a.rbdSnapLs(), a.rbdSnapRm(), a.rbdSnapPurge(), a.rbdSnapRollback(), a.rbdSnapProtect())
}

func (a *app) rbdSnapCreate() *cobra.Command {
	return a.onImage(&cobra.Command{
		Use:     "create POOL/IMAGE@SNAP",
		Aliases: []string{"add"},
		Short:   "Keep an image as it is now, also while it is in use",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		return adviseTaken(a.imageWork(c, spec, func(opts ...rbd.Option) error {
			return rbd.CreateSnapshot(c.ctx, pool, spec.image, spec.snap, opts...)
		}), "snap rm", spec)
	})
}

func (a *app) rbdSnapLs() *cobra.Command {
	var out jsonDoc[[]jsonImageSnapshot]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "ls POOL/IMAGE",
		Aliases: []string{"list"},
		Short:   "List an image's snapshots, oldest first",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		switch {
		case err != nil:
			return err
		case a.json:
			return out.print(imageSnapshotsOf(info))
		case len(info.Snapshots) == 0:
			notef(`%v has no snapshots; "shoal rbd snap create %s" makes one`, spec, spec.at("NAME").word())
			return nil
		}
		t := newTable(os.Stdout)
		fmt.Fprintln(t, "SNAPSHOT\tSIZE\tCREATED")
		for _, s := range info.Snapshots {
			fmt.Fprintf(t, "%s\t%s\t%s\n", display(s.Name), units.Format(s.Size), localTime(s.Created))
		}
		return t.Flush()
	}))
}

func (a *app) removeImageSnapshot(c call, pool *librados.Pool, spec imageSpec) error {
	err := a.imageWork(c, spec, func(opts ...rbd.Option) error {
		return rbd.RemoveSnapshot(c.ctx, pool, spec.image, spec.snap, opts...)
	})
	if c.dog.progress(); err == nil {
		notef("removed snapshot %v", spec)
	}
	return err
}

func (a *app) rbdSnapRm() *cobra.Command {
	var yes bool
	return yesFlag(a.onImage(&cobra.Command{
		Use:     "rm POOL/IMAGE@SNAP",
		Aliases: []string{"remove"},
		Short:   "Remove a snapshot; its space returns in the background",
		Long:    `Remove a snapshot; its space returns in the background. It asks first.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if _, err := agree(c, yes, func() (string, string, error) {
			id, snap, err := statImageSnapshot(c, pool, spec)
			return id, fmt.Sprintf("snapshot %v of %s", spec, localTime(snap.Created)), err
		}); err != nil {
			return err
		}
		return a.removeImageSnapshot(c, pool, spec)
	}), &yes)
}

func (a *app) rbdSnapPurge() *cobra.Command {
	var yes bool
	return yesFlag(a.onImage(&cobra.Command{
		Use:   "purge POOL/IMAGE",
		Short: "Remove all of an image's snapshots, oldest first",
		Long:  `Remove all of an image's snapshots, oldest first. It asks first.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		if err != nil || len(info.Snapshots) == 0 {
			return err
		}
		// Only those that were counted go, whatever is made while the question is open.
		if _, err := agree(c, yes, func() (string, string, error) {
			now, err := rbd.Stat(c.ctx, pool, spec.image)
			return now.ID, fmt.Sprintf("%s of %v", count(len(info.Snapshots), "snapshot"), spec), err
		}); err != nil {
			return err
		}
		for _, s := range info.Snapshots {
			if err := a.removeImageSnapshot(c, pool, spec.at(s.Name)); err != nil {
				return err
			}
		}
		return nil
	}), &yes)
}

func (a *app) rbdSnapRollback() *cobra.Command {
	var yes bool
	return yesFlag(a.onImage(&cobra.Command{
		Use:     "rollback POOL/IMAGE@SNAP",
		Aliases: []string{"revert"},
		Short:   "Give an image the content and size of a snapshot; all snapshots stay",
		Long:    `Give an image the content and size of a snapshot; all snapshots stay. It asks first.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if _, err := agree(c, yes, func() (string, string, error) {
			id, snap, err := statImageSnapshot(c, pool, spec)
			return id, fmt.Sprintf("what was written to %v since snapshot %s of %s", spec.at(""), display(spec.snap), localTime(snap.Created)), err
		}); err != nil {
			return err
		}
		return a.imageWork(c, spec, func(opts ...rbd.Option) error { return rbd.Rollback(c.ctx, pool, spec.image, spec.snap, opts...) })
	}), &yes)
}

// rbdSnapProtect lets scripts that were written for Ceph run on.
func (a *app) rbdSnapProtect() *cobra.Command {
	return a.onImage(&cobra.Command{
		Use:     "protect POOL/IMAGE@SNAP",
		Aliases: []string{"unprotect"},
		Short:   "Check that a snapshot exists; cloning needs no more",
		Hidden:  true,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		_, _, err := statImageSnapshot(c, pool, spec)
		if err == nil {
			notef("nothing to do: any snapshot can be cloned, and is protected for just as long as it has clones")
		}
		return err
	})
}
