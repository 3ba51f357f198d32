package monproto

import (
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The calls. Only the leader answers those other than SubscribeCall: the rest
// say rados.Again or rados.NoQuorum.
const (
	// For the holder of any key.
	SubscribeCall wire.Method[Subscribe, Update]  = "subscribe"
	LatestCall    wire.Method[Latest, Update]     = "latest"
	StatusCall    wire.Method[None, rados.Status] = "status"

	// For OSDs, which speak for the id in their key. An admin may also call DownCall.
	BootCall        wire.Method[Boot, EpochReply]        = "boot"
	DownCall        wire.Method[Down, EpochReply]        = "down"
	UnreachableCall wire.Method[Unreachable, None]       = "unreachable"
	BeginCall       wire.Method[Begin, BeginReply]       = "begin"
	ActivateCall    wire.Method[Activate, ActivateReply] = "activate"
	ReportCall      wire.Method[Report, None]            = "report"

	// For clients and admins.
	FenceCall wire.Method[Fence, EpochReply] = "fence"

	// For admins.
	CreatePoolCall wire.Method[CreatePool, PoolReply]  = "create-pool"
	RemovePoolCall wire.Method[RemovePool, EpochReply] = "remove-pool"
)
