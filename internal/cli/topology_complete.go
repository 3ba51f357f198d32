package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/librados"
)

// completeTopology lists what an operand may be, if it names a part of the topology.
func (a *app) completeTopology(ctx context.Context, kind string) []string {
	osds := strings.HasPrefix(kind, "OSD") || kind == "OLD" || kind == "NEW" || kind == "ITEM"
	hosts, buckets := strings.Contains(kind, "HOST"), kind == "BUCKET" || kind == "ITEM"
	if !osds && !hosts && !buckets && kind != "RULE" {
		return nil
	}
	return a.fromCluster(ctx, func(_ context.Context, client *librados.Client) (names []string) {
		m := clustermap.Of(client)
		switch {
		case hosts:
			names = hierarchy.Of(m.Topology).Names(hierarchy.TypeHost)
		case buckets:
			names = hierarchy.Of(m.Topology).Names("")
		case !osds:
			for _, r := range m.Topology.Spec().Rules {
				names = append(names, r.Name)
			}
		}
		if osds {
			for _, o := range m.OSDs {
				names = append(names, fmt.Sprintf("osd.%d", o.ID))
			}
		}
		return names
	})
}
