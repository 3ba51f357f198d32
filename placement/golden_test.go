package placement

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
)

// A difference here means that clusters would look for their data in the wrong
// place. That calls for a new format version, never for new vectors.
func TestGolden(t *testing.T) {
	var b strings.Builder
	for _, x := range []uint64{0, 1 << 20, 1 << 53, 0x0123456789abcdef, 1 << 63, 0xfedcba9876543210, math.MaxUint64} {
		fmt.Fprintf(&b, "negLn %016x: %016x, at weight 1000: %016x\n", x, negLn(x), scoreOf(x, reciprocal(1000)))
	}
	for _, pool := range []uint32{0, 1, math.MaxUint32} {
		for _, key := range []uint32{0, 1, math.MaxUint32} {
			fmt.Fprintf(&b, "hash of pool %d, start 1<<63, key %d: %016x\n", pool, key, hashOf(seedOf(pool, 1<<63), mixKey(key)))
		}
	}
	mappings := func(name string, p *Placer) {
		all := placeAll(p, 1, 12)
		fmt.Fprintf(&b, "%s: %v, all %.8x\n", name, all[:4], sha256.Sum256(fmt.Append(nil, all)))
	}
	topo := racks(t)
	for _, rule := range topo.Spec().Rules {
		for _, copies := range []int{3, 6} {
			mappings(fmt.Sprintf("%s, %d copies", rule.Name, copies), mustPlacer(t, topo, rule.Name, copies, 5, 58))
		}
	}
	mappings("tight", mustPlacer(t, tight(t), "hybrid", 3))
	fmt.Fprintf(&b, "encoding: %x\n", mustMarshal(t, tight(t)))

	want, err := os.ReadFile("testdata/golden.txt")
	if err != nil {
		t.Fatal(err)
	}
	if got := b.String(); got != strings.ReplaceAll(string(want), "\r\n", "\n") {
		t.Errorf("placement has changed. It now gives:\n%s", got)
	}
}
