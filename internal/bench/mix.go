package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mix holds the weight of each call on a pool, and can stand as a flag.
type Mix [List + 1]int

// DefaultMix is mostly reads, with enough puts to make up for the deletes.
var DefaultMix = Mix{Get: 45, Stat: 30, Put: 15, Delete: 10}

// Type names the value in a command's help.
func (*Mix) Type() string { return "op=N,..." }

func (m Mix) String() string {
	var parts []string
	for op, weight := range m {
		if weight > 0 {
			parts = append(parts, fmt.Sprintf("%v=%d", Op(op), weight))
		}
	}
	return strings.Join(parts, ",")
}

// Set reads weights such as "get=9,put=1". An op that is left out has none.
func (m *Mix) Set(text string) error {
	var mix Mix
	var given [len(mix)]bool
	for part := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(part, "=")
		op := slices.Index(opNames[:len(mix)], strings.TrimSpace(name))
		weight, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(number), "%"))
		if op < 0 || err != nil {
			return fmt.Errorf("%q is not a weight such as get=45; the ops are %s", part, strings.Join(opNames[:len(mix)], ", "))
		}
		if given[op] {
			return fmt.Errorf("%v is given twice", Op(op))
		}
		mix[op], given[op] = weight, true
	}
	if err := mix.check(); err != nil {
		return err
	}
	*m = mix
	return nil
}

func (m Mix) check() error {
	switch {
	case slices.Min(m[:]) < 0 || slices.Max(m[:]) > maxWeight || m.total() == 0:
		return fmt.Errorf("weights go from 0 to %d, and one must be above 0", maxWeight)
	case m[Delete] > m[Put]:
		return errors.New("with more deletes than puts the objects would run out; raise put or lower delete")
	}
	return nil
}

func (m Mix) total() (sum int) {
	for _, weight := range m {
		sum += weight
	}
	return sum
}

// at maps each number below the total to an op, as many to each as its weight.
func (m *Mix) at(n int) (op Op) {
	for ; n >= m[op]; op++ {
		n -= m[op]
	}
	return op
}
