package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/placement"
)

// CreateScratchPool makes a default pool, with fewer copies if the cluster has too few hosts for three.
func CreateScratchPool(ctx context.Context, client *librados.Client, name string) error {
	copies := 3
	for copies > 1 && client.Map().CheckPlaceable(placement.DefaultRule, copies) != nil {
		copies--
	}
	_, err := client.CreatePool(ctx, name, librados.PoolSize(copies))
	return err
}

// AwaitRoom is Room, but waits for the OSDs of a cluster that has only just started to report theirs.
func AwaitRoom(ctx context.Context, client *librados.Client, pool string) (int64, error) {
	for {
		status, err := client.Status(ctx)
		if err != nil {
			return 0, err
		}
		if room, known := Room(status, pool); known {
			return room, nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return 0, fmt.Errorf("%w while waiting for the OSDs to report their free space", context.Cause(ctx))
		}
	}
}
