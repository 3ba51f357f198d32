// Package bench loads a pool, a bucket or a disk through the client's ordinary blocking
// calls, one goroutine for each op in flight, and reports rate and latency.
package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// Op is a kind of call.
type Op uint8

// The calls on a pool, those on a disk, and a multipart upload from start to end.
const (
	Get Op = iota
	Stat
	Put
	Delete
	List
	DiskRead
	DiskWrite
	Upload
	numOps
)

var opNames = [numOps]string{"get", "stat", "put", "delete", "list", "read", "write", "upload"}

func (o Op) String() string { return opNames[o] }

// Kind is a kind of load.
type Kind string

// The kinds.
const (
	Writes  Kind = "write"
	Reads   Kind = "read"
	Stats   Kind = "stat"
	Lists   Kind = "list"
	Deletes Kind = "delete"
	Mixed   Kind = "mixed"

	Multiparts Kind = "multipart"
	Aborts     Kind = "abort"
)

// InParts reports whether a load is made of multipart uploads, which only S3 has.
func (k Kind) InParts() bool { return k == Multiparts || k == Aborts }

// makesObjects reports whether each op has a new name. Other loads first write the objects that they work on.
func (k Kind) makesObjects() bool { return k == Writes || k.InParts() }

// The limits keep a generator's memory in bounds.
const (
	maxConcurrency = 4096
	maxInFlight    = 4 << 30 // Bytes.
	maxSet         = 10_000_000
	maxWeight      = 1_000_000
)

// Load describes the work of one generator.
type Load struct {
	Kind        Kind
	Mix         Mix // Of a Mixed load.
	Sizes       Sizes
	Concurrency int           // Ops in flight.
	Duration    time.Duration // No op is started after this.
	Tolerance   float64       // Unless zero, the run ends once its rate stays within this share of its mean.
	Objects     int64         // The most objects that exist at once. Zero until Fit has chosen it.
	Reuse       bool          // An earlier run with this id may have left some of the objects.
	PartSize    int64         // Of Multiparts.
	Parallel    int           // The parts of one of those uploads that are in flight.
}

// Check refuses a load that cannot be run, in the words of the command line.
func (l Load) Check() error {
	switch {
	case !slices.Contains([]Kind{Writes, Reads, Stats, Lists, Deletes, Mixed, Multiparts, Aborts}, l.Kind):
		return fmt.Errorf("%q is not a kind of load", l.Kind)
	case l.Sizes.Min < 1 || l.Sizes.Max < l.Sizes.Min || l.Concurrency < 1 || l.Duration <= 0 || l.Objects < 0:
		return errors.New("a load's size, concurrency and duration must be above zero")
	case l.Concurrency > maxConcurrency:
		return fmt.Errorf("--concurrency is limited to %d", maxConcurrency)
	case l.Kind.InParts():
		return l.checkParts()
	case l.Sizes.Max > rados.MaxObject:
		return fmt.Errorf("--size is limited to %s, the size of a plain object; on S3, \"bench multipart\" takes more", units.Format(rados.MaxObject))
	case l.Sizes.Max*int64(l.Concurrency) > maxInFlight:
		return fmt.Errorf("--size times --concurrency is limited to %s; lower one of them", units.Format(maxInFlight))
	case l.Kind != Writes && l.Objects > maxSet:
		return fmt.Errorf("--objects is limited to %d", maxSet)
	case l.Kind != Mixed:
		return nil
	case l.Objects != 0 && l.Objects < int64(l.Concurrency):
		return errors.New("a mixed load needs an object for each op in flight; raise --objects or lower --concurrency")
	}
	return l.Mix.check()
}

// Fit chooses the number of objects, so that the load takes at most half of room.
func (l *Load) Fit(room int64) error {
	const block, indexEntry = 4096, 512
	fit := room / 2 / ((l.Sizes.Max+block-1)/block*block + indexEntry)
	least, wanted := int64(1), min(10_000, 256<<20/l.Sizes.Max)
	switch l.Kind {
	case Writes, Multiparts:
		wanted = fit
	case Aborts: // They keep nothing.
		l.Objects = math.MaxInt32
		return nil
	case Lists:
		wanted = min(wanted, 1000)
	case Deletes:
		wanted = min(50_000, 1<<30/l.Sizes.Max)
	case Mixed:
		least = int64(l.Concurrency)
		fit /= 2 // An object that is being replaced takes its room twice.
	}
	if fit < least {
		return fmt.Errorf("the pool has room for %s, and half of that is too little for this load; "+
			"lower --size or --concurrency, or give --objects to use more of it", units.Format(room))
	}
	l.Objects = max(least, min(wanted, fit))
	return nil
}

// Sizes is a range of object sizes, which can stand as a flag.
type Sizes struct{ Min, Max int64 }

// Type names the value in a command's help.
func (*Sizes) Type() string { return "size[-size]" }

func (s Sizes) String() string {
	if s.Min == s.Max {
		return units.Size(s.Min).String()
	}
	return units.Size(s.Min).String() + "-" + units.Size(s.Max).String()
}

// Set reads one size, or two with a dash between them.
func (s *Sizes) Set(text string) error {
	low, high, ranged := strings.Cut(text, "-")
	if !ranged {
		high = low
	}
	least, lowErr := units.Parse(strings.TrimSpace(low))
	most, highErr := units.Parse(strings.TrimSpace(high))
	if lowErr != nil && !ranged {
		return lowErr
	}
	if lowErr != nil || highErr != nil || least < 1 || most < least {
		return fmt.Errorf("%q is not a size above zero, such as 4k, or a rising range, such as 4k-1M", text)
	}
	*s = Sizes{least, most}
	return nil
}
