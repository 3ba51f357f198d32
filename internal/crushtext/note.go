package crushtext

import (
	"fmt"
	"strings"
)

// A feature is a part of Ceph's maps that has no meaning here.
type feature int

const (
	tunables feature = iota
	retries
	algorithms
	sizes
	weightSets
	shadows
	features
)

var featureNames = [features]string{
	tunables:   "tunables",
	retries:    "retry counts",
	algorithms: "bucket algorithms",
	sizes:      "min_size and max_size of rules",
	weightSets: "weight sets (choose_args)",
	shadows:    "shadow buckets",
}

// notes collects what goes into a file's one note.
type notes struct {
	ignored    [features]bool
	weights    []string // Buckets whose stated weight is not their OSDs'.
	leftOut    []string // Rules.
	unfinished bool
}

func (n *notes) ignore(f feature) { n.ignored[f] = true }

func (n *notes) String() string {
	var ignored, parts []string
	for f, name := range featureNames {
		if n.ignored[f] {
			ignored = append(ignored, name)
		}
	}
	if len(ignored) > 0 {
		parts = append(parts, "ignored, as they have no meaning here: "+strings.Join(ignored, ", "))
	}
	if len(n.weights) > 0 {
		parts = append(parts, "a bucket weighs what its OSDs do, so the weight given is ignored for "+few(n.weights))
	}
	if len(n.leftOut) > 0 {
		parts = append(parts, "rules that cannot be honoured are left out: "+few(n.leftOut))
	}
	if n.unfinished {
		parts = append(parts, fmt.Sprintf("%q is missing, so the file may be cut short", endMark))
	}
	return strings.Join(parts, "; ")
}

func few(list []string) string {
	const shown = 3
	if len(list) <= shown {
		return strings.Join(list, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(list[:shown], ", "), len(list)-shown)
}
