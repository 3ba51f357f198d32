package placement

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/shoal-storage/shoal/internal/formats"
)

// formatVersion also stands for the way of drawing: a program that would place
// differently must refuse the topology.
const formatVersion = formats.Topology

// MarshalBinary encodes t. Equal topologies give equal bytes.
func (t *Topology) MarshalBinary() ([]byte, error) {
	e := encoder{formatVersion}
	e.number(len(t.spec.Devices))
	for _, d := range t.spec.Devices {
		e.number(int(d.ID))
		e.uint32(d.Key)
		e.uint32(uint32(d.Weight))
		e.name(d.Class)
	}
	e.number(len(t.spec.Buckets))
	for _, b := range t.spec.Buckets {
		e.name(b.Name)
		e.name(b.Type)
		e.number(len(b.Buckets))
		for _, name := range b.Buckets {
			e.name(name)
		}
		e.number(len(b.OSDs))
		for _, id := range b.OSDs {
			e.number(int(id))
		}
	}
	e.number(len(t.spec.Rules))
	for _, r := range t.spec.Rules {
		e.name(r.Name)
		e.number(len(r.Takes))
		for _, take := range r.Takes {
			e.name(take.Root)
			e.name(take.Class)
			e.number(len(take.Steps))
			for _, s := range take.Steps {
				e.number(s.Count + MaxCopies)
				e.name(s.Type)
			}
		}
	}
	return e, nil
}

// UnmarshalBinary reverses MarshalBinary, with all the checks of New. It is for
// decoders, and must not be called on a topology that is in use.
func (t *Topology) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return errEncoding
	}
	if data[0] != formatVersion {
		return fmt.Errorf("the topology has format %d, and this program reads format %d: upgrade it", data[0], formatVersion)
	}
	d := &decoder{rest: data[1:]}
	spec := Spec{
		Devices: decodeList(d, maxOSDs, d.device),
		Buckets: decodeList(d, maxBuckets, d.bucket),
		Rules:   decodeList(d, maxRules, d.rule),
	}
	if d.failed || len(d.rest) > 0 {
		return errEncoding
	}
	decoded, err := New(spec)
	if err != nil {
		return fmt.Errorf("invalid topology: %w", err)
	}
	*t = *decoded
	return nil
}

var errEncoding = errors.New("the encoded topology is cut short, malformed or past a limit")

type encoder []byte

func (e *encoder) uint32(v uint32) { *e = binary.AppendUvarint(*e, uint64(v)) }
func (e *encoder) number(v int)    { e.uint32(uint32(v)) }

func (e *encoder) name(s string) {
	e.number(len(s))
	*e = append(*e, s...)
}

// A decoder gives zero values once it has failed.
type decoder struct {
	rest   []byte
	items  int // In all lists so far.
	failed bool
}

// maxItems is more than the lists of any valid topology hold together.
const maxItems = maxOSDs + maxBuckets + maxReach + maxRules*(1+MaxCopies*(1+maxLevels))

func (d *decoder) number(limit uint32) uint32 {
	v, n := binary.Uvarint(d.rest)
	if d.failed || n <= 0 || v > uint64(limit) {
		d.failed = true
		return 0
	}
	d.rest = d.rest[n:]
	return uint32(v)
}

func (d *decoder) name() string {
	n := int(d.number(maxName))
	if n > len(d.rest) {
		d.failed = true
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

// decodeList grows the list as items arrive, so a false count allocates nothing.
func decodeList[T any](d *decoder, limit uint32, item func() T) (list []T) {
	n := int(d.number(limit))
	if d.items += n; d.items > maxItems {
		d.failed = true
	}
	for ; n > 0 && !d.failed; n-- {
		list = append(list, item())
	}
	return list
}

func (d *decoder) osd() OSD { return OSD(d.number(math.MaxInt32)) }

func (d *decoder) device() Device {
	return Device{ID: d.osd(), Key: d.number(math.MaxUint32), Weight: Weight(d.number(math.MaxUint32)), Class: d.name()}
}

func (d *decoder) bucket() Bucket {
	return Bucket{Name: d.name(), Type: d.name(), Buckets: decodeList(d, maxBuckets, d.name), OSDs: decodeList(d, maxOSDs, d.osd)}
}

func (d *decoder) rule() Rule {
	return Rule{Name: d.name(), Takes: decodeList(d, MaxCopies, d.take)}
}

func (d *decoder) take() Take {
	return Take{Root: d.name(), Class: d.name(), Steps: decodeList(d, maxLevels, d.step)}
}

func (d *decoder) step() Step {
	return Step{Count: int(d.number(2*MaxCopies)) - MaxCopies, Type: d.name()}
}
