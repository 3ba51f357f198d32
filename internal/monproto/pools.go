package monproto

import "github.com/shoal-storage/shoal/rados"

// SetPool changes the properties of a pool that are not nil.
type SetPool struct {
	Request rados.UUID // As in CreatePool.
	Pool    rados.PoolID
	DryRun  bool

	Name       *string
	Size       *int
	MinSize    *int
	Ack        *rados.AckMode
	Rule       *string
	PGs        *int // Turns the autoscaler off.
	Autoscale  *bool
	MaxBytes   *int64 // Zero lifts the quota.
	MaxObjects *int64
}
