package crushtext

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/placement"
)

const typeOSD = "osd"

// standardTypes are those of a new Ceph cluster, by number.
var standardTypes = []string{
	typeOSD, "host", "chassis", "rack", "row", "pdu", "pod", "room", "datacenter", "zone", "region", "root",
}

// A resolver turns the names of a file into a Spec. The order of statements
// does not matter.
type resolver struct {
	*file
	typeIDs      map[string]int64 // Zero is the type of OSDs, whatever its name.
	deviceByName map[string]*device
	bucketByName map[string]*bucket
	spec         placement.Spec
	keyed        map[placement.OSD]bool
}

func (f *file) resolve(needed func(rule string) bool) (*Map, *fault) {
	r := resolver{file: f}
	for _, stage := range []func() *fault{r.indexTypes, r.indexDevices, r.indexBuckets, r.addBuckets, r.addDevices} {
		if bad := stage(); bad != nil {
			return nil, bad
		}
	}
	if bad := r.addRules(needed); bad != nil {
		return nil, bad
	}
	t, err := placement.New(r.spec)
	if err != nil {
		return nil, faultf(r.lineOf(err), "%v", err)
	}
	r.compareWeights(t)
	return &Map{Topology: t, Keyed: r.keyed}, nil
}

func twice(kind string, again, first token) *fault {
	return faultf(again.line, "%s %s is defined twice, here and on line %d; remove or rename one", kind, again, first.line)
}

func undefined[V any](kind string, name token, known map[string]V) *fault {
	return faultf(name.line, "%s %s is not defined%s", kind, name, hint(name.text, slices.Sorted(maps.Keys(known))))
}

func (r *resolver) indexTypes() *fault {
	r.typeIDs = map[string]int64{typeOSD: 0}
	if len(r.types) == 0 {
		for id, name := range standardTypes {
			r.typeIDs[name] = int64(id)
		}
	}
	byID, byName := map[int64]token{}, map[string]token{}
	for _, t := range r.types {
		if first, ok := byName[t.name.text]; ok {
			return twice("type", t.name, first)
		}
		// Ceph would take the two names for one type.
		if first, ok := byID[t.id]; ok {
			return faultf(t.name.line, "type %s has number %d, as has %s on line %d; give it another", t.name, t.id, first, first.line)
		}
		if t.name.text == typeOSD && t.id != 0 {
			return faultf(t.name.line, "type %s must have number 0, which is that of devices", t.name)
		}
		byID[t.id], byName[t.name.text], r.typeIDs[t.name.text] = t.name, t.name, t.id
	}
	return nil
}

func (r *resolver) indexDevices() *fault {
	r.deviceByName = make(map[string]*device, len(r.devices))
	lines := make(map[placement.OSD]int, len(r.devices))
	for i := range r.devices {
		d := &r.devices[i]
		if first, ok := lines[d.ID]; ok {
			return faultf(d.name.line, "device %d is defined twice, here and on line %d; remove or renumber one", d.ID, first)
		}
		if first, ok := r.deviceByName[d.name.text]; ok {
			return twice("device", d.name, first.name)
		}
		if number, ok := strings.CutPrefix(d.name.text, "osd."); ok {
			if id, err := strconv.ParseUint(number, 10, 64); err == nil && id != uint64(d.ID) {
				return faultf(d.name.line, "device %d is named %s, which is another OSD; make the two numbers agree", d.ID, d.name)
			}
		}
		lines[d.ID], r.deviceByName[d.name.text] = d.name.line, d
	}
	return nil
}

func (r *resolver) indexBuckets() *fault {
	r.bucketByName = make(map[string]*bucket, len(r.buckets))
	for i := range r.buckets {
		b := &r.buckets[i]
		if first, ok := r.bucketByName[b.name.text]; ok {
			return twice("bucket", b.name, first.name)
		}
		if d, ok := r.deviceByName[b.name.text]; ok {
			return twice("the name", b.name, d.name)
		}
		switch id, ok := r.typeIDs[b.typ.text]; {
		case !ok:
			return faultf(b.typ.line, "bucket %s has type %s, which is not defined%s", b.name, b.typ,
				hint(b.typ.text, append(slices.Sorted(maps.Keys(r.typeIDs)), "rule")))
		case id == 0:
			return faultf(b.typ.line, "bucket %s has type %s, which is that of devices; give it another, such as host", b.name, b.typ)
		}
		r.bucketByName[b.name.text] = b
	}
	if len(r.buckets) == 0 {
		return faultf(0, "it defines no buckets; is the file cut short?")
	}
	return nil
}

func (r *resolver) addBuckets() *fault {
	for _, b := range r.buckets {
		out := placement.Bucket{Name: b.name.text, Type: b.typ.text}
		for _, it := range b.items {
			if d, ok := r.deviceByName[it.name.text]; ok {
				if bad := d.weigh(it); bad != nil {
					return bad
				}
				out.OSDs = append(out.OSDs, d.ID)
			} else if _, ok := r.bucketByName[it.name.text]; ok {
				out.Buckets = append(out.Buckets, it.name.text)
			} else {
				return r.unknownItem(b, it.name)
			}
		}
		r.spec.Buckets = append(r.spec.Buckets, out)
	}
	return nil
}

func (r *resolver) unknownItem(b bucket, name token) *fault {
	advice := hint(name.text, slices.Sorted(maps.Keys(r.bucketByName)))
	if number, ok := strings.CutPrefix(name.text, "osd."); ok {
		advice = fmt.Sprintf(`; add the line "device %s %s", or remove the item`, number, name.text)
	}
	return faultf(name.line, "bucket %s holds %s, which is not defined%s", b.name, name, advice)
}

// weigh takes the device's weight from an item. As in Ceph, the default is 1.
func (d *device) weigh(it item) *fault {
	if math.IsNaN(it.weight) {
		it.weight = 1
	}
	weight, bad := weightOf(it.name, it.weight)
	switch {
	case bad != nil:
		return bad
	case d.weighedAt == 0:
		d.Weight, d.weighedAt = weight, it.name.line
	case d.Weight != weight:
		return faultf(it.name.line, "%s has weight %s here and %s on line %d; an OSD has one weight, so make them the same",
			it.name, formatWeight(uint64(weight)), formatWeight(uint64(d.Weight)), d.weighedAt)
	}
	return nil
}

// isHole reports whether d only stands for an unused id, as old releases write
// one. An OSD without a name is written alike, but is in a bucket.
func (d *device) isHole() bool {
	return d.weighedAt == 0 && d.name.text == fmt.Sprint("device", d.ID)
}

func (r *resolver) addDevices() *fault {
	r.keyed = map[placement.OSD]bool{}
	byKey := map[uint32]*device{}
	for i := range r.devices {
		d := &r.devices[i]
		if d.isHole() {
			continue
		}
		if len(r.spec.Devices) == maxOSDs {
			return faultf(d.name.line, "%s is one too many; the limit is 100,000 OSDs", d.name)
		}
		if other, ok := byKey[d.Key]; ok {
			return faultf(d.name.line, `%s has placement key %d, as has %s on line %d; give one of them another with "# %s N"`,
				d.name, d.Key, other.name, other.name.line, keyMark)
		}
		if byKey[d.Key] = d; d.keyed {
			r.keyed[d.ID] = true
		}
		r.spec.Devices = append(r.spec.Devices, d.Device)
	}
	return nil
}

// lineOf finds the item that placement.New complains of. If the bucket lists it
// twice, the second is to blame.
func (r *resolver) lineOf(err error) (line int) {
	at, ok := errors.AsType[*placement.ItemError](err)
	if !ok {
		return 0
	}
	b := r.bucketByName[at.Parent]
	line = b.name.line
	for _, it := range b.items {
		if d, ok := r.deviceByName[it.name.text]; ok && d.ID == at.OSD || it.name.text == at.Bucket {
			line = it.name.line
		}
	}
	return line
}

func (r *resolver) compareWeights(t *placement.Topology) {
	totals := make(map[string]total, len(r.buckets))
	eachBucket(t, r.spec.Buckets, func(b placement.Bucket, sum total) { totals[b.Name] = sum })
	for _, b := range r.buckets {
		for _, it := range b.items {
			if sum, ok := totals[it.name.text]; ok && !math.IsNaN(it.weight) && !sum.matches(it.weight) {
				r.notes.weights = append(r.notes.weights,
					fmt.Sprintf("%s (%g on line %d, in fact %.3f)", it.name, it.weight, it.name.line, float64(sum.mib)/perTiB))
				delete(totals, it.name.text)
			}
		}
	}
}
