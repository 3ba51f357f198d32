package control

import (
	"time"

	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The calls that ask an OSD about its clients' ops.
const (
	LoadCall wire.Method[None, meter.Sample] = "load"
	OpsCall  wire.Method[Ops, rados.SlowOps] = "ops"
)

// Ops asks for the ops that have waited at least that long.
type Ops struct{ Age time.Duration }
