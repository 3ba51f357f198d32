package hierarchy

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/placement"
)

// Doubts warns of the differences between a topology and a file's that are legal, and yet
// are what a slip of the editor gives. There is at most one warning of each kind.
func Doubts(current, file *placement.Topology) (warnings []string) {
	was, is := Of(current), Of(file)
	var classes, weights, strays []string
	known := was.classes()
	for _, d := range is.spec.Devices {
		old, ok := current.Device(d.ID)
		if !ok {
			continue
		}
		if d.Class != "" && !slices.Contains(known, d.Class) && len(classes) == 0 {
			classes = append(classes, fmt.Sprintf("osd.%d gets the class %q, which is new%s", d.ID, d.Class, suggest.Hint(d.Class, known)))
		}
		if old.Weight > 0 && uint64(d.Weight) > 2*uint64(old.Weight) {
			weights = append(weights, fmt.Sprintf("the weight of osd.%d rises from %s to %s", d.ID, sizeOf(old.Weight), sizeOf(d.Weight)))
		}
	}
	for _, name := range is.Roots() {
		if parents := was.parents[name]; len(parents) > 0 && is.buckets[name].Type != TypeRoot {
			strays = append(strays, fmt.Sprintf("%s %q leaves %q, and is in no other bucket", is.buckets[name].Type, name, parents[0]))
		}
	}
	warn := func(cases []string, why string) {
		switch {
		case len(cases) == 1:
			warnings = append(warnings, "warning: "+cases[0]+why)
		case len(cases) > 1:
			warnings = append(warnings, fmt.Sprintf("warning: %s (and %d more like it)%s", cases[0], len(cases)-1, why))
		}
	}
	warn(classes, "")
	warn(weights, "; a file's weights are in TiB, and one that is left out is 1")
	warn(strays, "; only a rule that takes it by name puts data there")
	return warnings
}

func sizeOf(w placement.Weight) string { return units.Format(int64(w) << 20) }
