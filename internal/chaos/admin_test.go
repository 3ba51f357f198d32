//go:build linux

package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// settle waits until the cluster is clean, with that many OSDs up and in.
func settle(ctx context.Context, client *librados.Client, osds int) (status rados.Status, err error) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		if err := client.WaitSettled(ctx, librados.OnStatus(func(s *rados.Status) { status = *s })); err != nil {
			return status, fmt.Errorf("%w\nThe last status was %+v", err, status)
		}
		present := 0
		for _, o := range status.OSDs {
			if o.Up && o.In {
				present++
			}
		}
		if present == osds {
			return status, nil
		}
	}
}

// createPool waits for a new cluster's OSDs, and returns once the pool is clean.
func createPool(ctx context.Context, client *librados.Client, osds int, opts ...librados.CreatePoolOption) (*librados.Pool, error) {
	if _, err := settle(ctx, client, osds); err != nil {
		return nil, err
	}
	pool, err := client.CreatePool(ctx, poolName, opts...)
	if err != nil {
		return nil, err
	}
	return pool, client.WaitSettled(ctx)
}

func newestMap(ctx context.Context, client *librados.Client) (*clustermap.Map, error) {
	_, err := client.Pools(ctx) // It asks the monitors.
	return clustermap.Of(client), err
}
