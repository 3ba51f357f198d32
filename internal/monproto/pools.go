package monproto

import (
	"cmp"

	"github.com/shoal-storage/shoal/rados"
)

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
	SetCap
}

// SetCap changes the limits that are not nil. Zero lifts one.
type SetCap struct{ MaxIOPS, MaxBandwidth *int64 }

// Of returns c as changed.
func (s SetCap) Of(c rados.Cap) rados.Cap {
	return rados.Cap{IOPS: *cmp.Or(s.MaxIOPS, &c.IOPS), Bandwidth: *cmp.Or(s.MaxBandwidth, &c.Bandwidth)}
}
