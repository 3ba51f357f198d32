package crushtext

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/placement"
)

// Format writes t so that Parse gives it back exactly, with no note, provided
// that it has a bucket. Ceph's crushtool compiles the result too.
func Format(t *placement.Topology) []byte {
	w := writer{topology: t, spec: t.Spec(), isBucket: map[string]bool{}}
	for _, b := range w.spec.Buckets {
		w.isBucket[b.Name] = true
	}
	w.printf("%s\n", beginMark)
	w.devices()
	w.types()
	w.buckets()
	w.rules()
	w.printf("\n%s\n", endMark)
	return w.text.Bytes()
}

type writer struct {
	text     bytes.Buffer
	topology *placement.Topology
	spec     placement.Spec
	isBucket map[string]bool
}

func (w *writer) printf(format string, args ...any) { fmt.Fprintf(&w.text, format, args...) }

// deviceName gives way to a bucket, since the text has one set of names for both.
func (w *writer) deviceName(id placement.OSD) string {
	name := fmt.Sprint("osd.", id)
	for n := 1; w.isBucket[name]; n++ {
		name = fmt.Sprint("osd.", id, "-", n)
	}
	return name
}

func (w *writer) devices() {
	held := map[placement.OSD]bool{}
	for _, b := range w.spec.Buckets {
		for _, id := range b.OSDs {
			held[id] = true
		}
	}
	w.printf("\n# devices\n")
	for _, d := range w.spec.Devices {
		w.printf("device %d %s", d.ID, w.deviceName(d.ID))
		if d.Class != "" {
			w.printf(" class %s", d.Class)
		}
		lead := "\t#"
		if d.Key != uint32(d.ID) {
			w.printf("%s %s %d", lead, keyMark, d.Key)
			lead = ""
		}
		if !held[d.ID] && d.Weight > 0 {
			w.printf("%s %s %s", lead, weightMark, formatWeight(uint64(d.Weight)))
		}
		w.printf("\n")
	}
}

// types lists the standard ones even if they are unused, for whoever edits the text.
func (w *writer) types() {
	custom := map[string]bool{}
	for _, b := range w.spec.Buckets {
		custom[b.Type] = true
	}
	for _, r := range w.spec.Rules {
		for _, take := range r.Takes {
			for _, s := range take.Steps {
				custom[s.Type] = true
			}
		}
	}
	for _, name := range standardTypes {
		delete(custom, name)
	}
	w.printf("\n# types\n")
	for id, name := range slices.Concat(standardTypes, slices.Sorted(maps.Keys(custom))) {
		w.printf("type %d %s\n", id, name)
	}
}

// emptyClasses gives, by bucket, the classes that rules take from it and that
// no device has. Only a shadow id can define those.
func (w *writer) emptyClasses() map[string][]string {
	defined := map[string]bool{"": true}
	for _, d := range w.spec.Devices {
		defined[d.Class] = true
	}
	classes := map[string][]string{}
	for _, r := range w.spec.Rules {
		for _, take := range r.Takes {
			if !defined[take.Class] {
				defined[take.Class] = true
				classes[take.Root] = append(classes[take.Root], take.Class)
			}
		}
	}
	return classes
}

// buckets gives no weight to a bucket that is an item. It then has its OSDs',
// and so stays right when one of those is edited.
func (w *writer) buckets() {
	w.printf("\n# buckets\n")
	classes, id := w.emptyClasses(), 0
	eachBucket(w.topology, w.spec.Buckets, func(b placement.Bucket, sum total) {
		id--
		w.printf("%s %s {\n\tid %d\n", b.Type, b.Name, id)
		for _, class := range classes[b.Name] {
			id--
			w.printf("\tid %d class %s\n", id, class)
		}
		w.printf("\t# weight %.5f\n\talg straw2\n\thash 0\n", float64(sum.mib)/perTiB)
		for _, name := range b.Buckets {
			w.printf("\titem %s\n", name)
		}
		for _, osd := range b.OSDs {
			d, _ := w.topology.Device(osd)
			w.printf("\titem %s weight %s\n", w.deviceName(osd), formatWeight(uint64(d.Weight)))
		}
		w.printf("}\n")
	})
}

func (w *writer) rules() {
	w.printf("\n# rules\n")
	for id, r := range w.spec.Rules {
		// Releases before Quincy insist on the two sizes.
		w.printf("rule %s {\n\tid %d\n\ttype replicated\n\tmin_size 1\n\tmax_size %d\n", r.Name, id, placement.MaxCopies)
		for _, take := range r.Takes {
			w.printf("\tstep take %s", take.Root)
			if take.Class != "" {
				w.printf(" class %s", take.Class)
			}
			for i, s := range take.Steps {
				op := opChoose
				if i == len(take.Steps)-1 && s.Type != typeOSD {
					op = opChooseLeaf
				}
				w.printf("\n\tstep %s firstn %d type %s", op, s.Count, s.Type)
			}
			w.printf("\n\tstep emit\n")
		}
		w.printf("}\n")
	}
}
