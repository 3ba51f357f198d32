package dashboard

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// cluster is what the monitors know.
type cluster struct {
	Status *rados.Status `json:"status"`
	Usage  *rados.Usage  `json:"usage"`
	// The topology is flat, as a bucket with several parents could make a nested one huge.
	Roots   []string `json:"roots"`
	Buckets []bucket `json:"buckets"`
}

type bucket struct {
	Name    string        `json:"name"`
	Type    string        `json:"type"`
	Buckets []string      `json:"buckets,omitempty"`
	OSDs    []rados.OSDID `json:"osds,omitempty"`
}

func askCluster(ctx context.Context, client *librados.Client) (c *cluster, err error) {
	c = new(cluster)
	if c.Status, err = client.Status(ctx); err != nil {
		return nil, err
	}
	if c.Usage, err = client.Usage(ctx); err != nil {
		return nil, err
	}
	c.setTopology(clustermap.Of(client).Topology)
	return c, nil
}

func (c *cluster) setTopology(t *placement.Topology) {
	c.Roots = hierarchy.Of(t).Roots()
	for _, b := range t.Spec().Buckets {
		c.Buckets = append(c.Buckets, bucket{b.Name, b.Type, b.Buckets, slices.Sorted(slices.Values(b.OSDs))})
	}
}
