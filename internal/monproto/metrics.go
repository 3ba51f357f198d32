package monproto

import (
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// DiscoveryCall is for the holder of any key.
const DiscoveryCall wire.Method[None, Discovery] = "discovery"

// Discovery says where the monitors serve their lists of Prometheus's targets.
type Discovery struct {
	URLs    []string
	Remote  bool          // The setting remote_metrics.
	Unknown []rados.MonID // Those whose port the leader has not heard.
}
