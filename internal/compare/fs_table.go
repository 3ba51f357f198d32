//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	s3fsName   = "s3fs"
	cephFSName = "CephFS"

	cephFSPGs = 16 + 32 // In the pools that scripts/ceph-cluster makes for it.
)

var (
	allFileSystems = []string{shoalName, s3fsName, cephFSName}
	fileShape      = shape{osdSize: 3 * gib, wire: "crc"}
)

// fileSystem is a running cluster that can be mounted.
type fileSystem struct {
	name, media string
	serve       daemon
	// fill makes a folder with so many empty files. If nil, that is done on a mount.
	fill func(ctx context.Context, folder string, files int64) error
}

// runFileTools lets the file systems take turns, each time on a new cluster. It goes on
// after one has failed, and prints what was measured.
func (b *bench) runFileTools(ctx context.Context) error {
	if len(b.fileTools) == 0 {
		return nil
	}
	t := &fileTable{tools: b.fileTools, systems: b.fileSystems, media: b.media, figures: map[fileCell][]pace{}}
	var failures []error
	for run := 1; run <= b.runs && ctx.Err() == nil; run++ {
		for _, name := range b.fileSystems {
			if ctx.Err() == nil {
				failures = append(failures, b.withFileSystem(ctx, name, func(fs fileSystem) error { return b.measureFileTools(ctx, t, fs, run) }))
			}
		}
	}
	err := errors.Join(failures...)
	if len(t.figures) > 0 {
		title := "File systems, with three copies on three OSDs."
		if err != nil {
			title += " Incomplete: not every run was finished."
		}
		fmt.Printf("\n%s\n\n%s\n", title, t.markdown())
	}
	return err
}

// withFileSystem calls use for each setting that a file system is tried with.
func (b *bench) withFileSystem(ctx context.Context, name string, use func(fileSystem) error) error {
	switch name {
	case shoalName:
		return b.withLab(ctx, fileShape, func(l *lab) error { return use(fileSystem{name: name, serve: l.mountDaemon}) })
	case s3fsName:
		return b.withGateway(ctx, fileShape.osdSize, func(_ *lab, g *gateway) error {
			serve, err := g.s3fsDaemon()
			if err != nil {
				return err
			}
			return use(fileSystem{name: name, serve: serve, fill: g.fillFolder})
		})
	}
	for _, media := range b.media {
		err := b.withCeph(ctx, fileShape, media, func(c *ceph) error {
			if err := finish(cephScript, "fs", c.dir); err != nil {
				return err
			}
			// The script's own mount would be a second client, with which each of ours had to share.
			if err := errors.Join(detach(filepath.Join(c.dir, "mnt")), c.settle(ctx, pgs+cephFSPGs)); err != nil {
				return err
			}
			return use(fileSystem{name: name, media: media, serve: c.mountDaemon})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureFileTools(ctx context.Context, t *fileTable, fs fileSystem, run int) error {
	label := fmt.Sprintf("run %d, %s", run, strings.TrimSpace(fs.name+" "+fs.media))
	var failures []error
	for _, tool := range t.tools {
		paces, err := b.measureFileTool(ctx, fs, tool)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			say(fmt.Sprintf("%s: %s failed: %s", label, tool.name, reason))
			failures = append(failures, fmt.Errorf("%s, %s: %w", label, tool.name, err))
			continue
		}
		for i, r := range tool.rows {
			at := fileCell{fs.name, fs.media, r.label}
			t.figures[at] = append(t.figures[at], paces[i])
			say(fmt.Sprintf("%s: %s: %s", label, r.label, r.show(paces[i])))
		}
	}
	return errors.Join(failures...)
}

func (b *bench) measureFileTool(ctx context.Context, fs fileSystem, tool fileTool) (paces []pace, err error) {
	if fs.fill != nil {
		err = fs.fill(ctx, tool.name, tool.files)
	} else {
		err = b.withMount(ctx, fs.serve, toolLimit, func(dir string) error {
			// ceph-fuse starts by remounting, and aborts if it has been unmounted by then.
			return errors.Join(fillFolder(filepath.Join(dir, tool.name), tool.files), sleep.ForCause(ctx, time.Second))
		})
	}
	if err != nil {
		return nil, fmt.Errorf("making its folder: %w", err)
	}
	if err := sleep.ForCause(ctx, time.Second/time.Duration(b.shrink)); err != nil {
		return nil, err
	}
	err = b.withMount(ctx, fs.serve, b.limit, func(dir string) (err error) {
		paces, err = tool.measure(ctx, b, filepath.Join(dir, tool.name))
		return err
	})
	return paces, err
}

// fillFolder opens nothing, so that this process never holds a file of a mount.
func fillFolder(dir string, files int64) error {
	err := os.Mkdir(dir, 0o755)
	for i := int64(0); i < files && err == nil; i++ {
		err = unix.Mknod(filepath.Join(dir, listedFile(i)), unix.S_IFREG|0o644, 0)
	}
	return err
}

// fillFolder stores what s3fs would, in a small part of its time.
func (g *gateway) fillFolder(ctx context.Context, folder string, files int64) error {
	ctx, cancel := context.WithTimeout(ctx, toolLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	put := func(key, kind string, mode int) {
		group.Go(func() error {
			attrs := map[string]string{"mode": fmt.Sprint(mode), "uid": "0", "gid": "0", "mtime": fmt.Sprint(time.Now().Unix())}
			_, err := g.client.PutObject(ctx, bucket, key, bytes.NewReader(nil), 0,
				minio.PutObjectOptions{ContentType: kind, UserMetadata: attrs, DisableContentSha256: true})
			return err
		})
	}
	put(folder+"/", "application/x-directory", unix.S_IFDIR|0o755)
	for i := range files {
		put(folder+"/"+listedFile(i), "application/octet-stream", unix.S_IFREG|0o644)
	}
	return group.Wait()
}
