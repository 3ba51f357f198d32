package nbd

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// Snapshots gives a Server the snapshots of its image.
type Snapshots interface {
	// List returns their names.
	List(ctx context.Context) ([]string, error)
	// Open opens a snapshot for one connection, which closes it.
	Open(ctx context.Context, name string) (Device, error)
}

// SnapshotsOf gives the snapshots that an image in p has at the time of each call.
func SnapshotsOf(p *librados.Pool, image *rbd.Image) Snapshots { return imageSnapshots{p, image} }

type imageSnapshots struct {
	pool  *librados.Pool
	image *rbd.Image
}

func (s imageSnapshots) List(ctx context.Context) (names []string, err error) {
	info, err := s.image.Stat(ctx)
	for _, snapshot := range info.Snapshots {
		names = append(names, snapshot.Name)
	}
	return names, err
}

// Open checks the id, since another image may have taken the name.
func (s imageSnapshots) Open(ctx context.Context, name string) (Device, error) {
	want, err := s.image.Stat(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, err := rbd.Open(ctx, s.pool, want.Name, rbd.AtSnapshot(name))
	if err != nil {
		return nil, err
	}
	got, err := snapshot.Stat(ctx)
	if err == nil && got.ID != want.ID {
		err = fmt.Errorf("the image that was opened as %q has been renamed; restart the server under its new name", want.Name)
	}
	if err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, nil
}
