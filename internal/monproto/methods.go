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
	UsageCall     wire.Method[None, rados.Usage]  = "usage"
	ListPGsCall   wire.Method[ListPGs, PGList]    = "list-pgs"

	// For OSDs, which speak for the id in their key. An admin may also call DownCall.
	BootCall        wire.Method[Boot, EpochReply]        = "boot"
	DownCall        wire.Method[Down, EpochReply]        = "down"
	UnreachableCall wire.Method[Unreachable, None]       = "unreachable"
	BeginCall       wire.Method[Begin, BeginReply]       = "begin"
	ActivateCall    wire.Method[Activate, ActivateReply] = "activate"
	ReportCall      wire.Method[Report, None]            = "report"
	RecordsCall     wire.Method[Records, RecordsReply]   = "records"
	RebuildCall     wire.Method[Rebuild, EpochReply]     = "rebuild"

	// For clients and admins.
	FenceCall           wire.Method[Fence, EpochReply]             = "fence"
	CreateSnapshotCall  wire.Method[CreateSnapshot, SnapshotReply] = "create-snapshot"
	RemoveSnapshotsCall wire.Method[RemoveSnapshots, EpochReply]   = "remove-snapshots"

	// For admins.
	CreatePoolCall     wire.Method[CreatePool, PoolReply]            = "create-pool"
	RemovePoolCall     wire.Method[RemovePool, EpochReply]           = "remove-pool"
	SetPoolCall        wire.Method[SetPool, rados.Change]            = "set-pool"
	EditCall           wire.Method[Edit, rados.Change]               = "edit"
	SetSettingCall     wire.Method[SetSetting, EpochReply]           = "set-setting"
	PreviewSettingCall wire.Method[SetSetting, rados.Change]         = "preview-setting"
	StartScrubCall     wire.Method[StartScrub, PoolReply]            = "start-scrub"
	ScrubProgressCall  wire.Method[ScrubProgress, rados.ScrubReport] = "scrub-progress"
	OKToStopCall       wire.Method[OSDs, rados.Safety]               = "ok-to-stop"
	SafeToDestroyCall  wire.Method[OSDs, rados.Safety]               = "safe-to-destroy"
	PreviewLostCall    wire.Method[PreviewLost, rados.Loss]          = "preview-lost"
	MarkLostCall       wire.Method[MarkLost, EpochReply]             = "mark-lost"
	AuditCall          wire.Method[None, []AuditEntry]               = "audit"
)
