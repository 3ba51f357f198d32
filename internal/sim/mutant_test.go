package sim

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mutant is a fault put into a copy of one of the protocol's files. The compiler
// takes it from an overlay, so no switch for it exists in the product.
type mutant struct{ name, file, right, wrong string }

var mutants = []mutant{
	{"a peering quorum of 1", "peering.go", "len(voters) < l.record.PeeringQuorum()", "len(voters) < 1"},
	{"no lease wait", "peering.go", "&& s.Now < l.leaseEnds", "&& false"},
	{"an ack before the flush", "follower.go", "if p.append(e, p.joined()) != nil {",
		"if safe := p.safe; p.append(e, p.joined()) == nil { p.safe.last = e.Seq; p.ack(s, 0); p.safe = safe } else {"},
	{"no duplicate detection", "write.go", "Lookup(op.Request); done", "Lookup(op.Request); done && false"},
	{"no clone for a snapshot of the pool", "snapshot.go", "len(list) == 0 && set != 0", "false"},
	{"a head that comes before its clones", "snapshot.go", "newest, l.Follows = c.Key.Snap, c.Info.Made", "newest = c.Key.Snap"},
	{"a missed notice that is not reported", "watch.go", "w.seen < n.note.Seq", "false"},
	{"halves that forget the lease of their whole", "reshape.go", "halves[i].granted = p.granted", ""},
}

// codedMutants are for the seeds of erasure-coded pools.
var codedMutants = []mutant{
	{"parity from rows that a pending entry has changed", "replicate.go", "op.old.paint(sl.shares)", ""},
}

// rareMutants take thousands of seeds, so each has a script.
var rareMutants = []struct {
	mutant
	script string
}{
	{mutant{"a merge of copies that were behind", "reshape.go", "m.Merged != p.standing.Merged", "!p.standing.Merged.Set"},
		"TestCopyThatMissedWritesBeforeAMergeIsBackfilled"},
	{mutant{"a result in the wrong half", "../object/halves.go", "Forget: e.Forget}", "Forget: e.Forget, Request: e.Request, Result: e.Result}"},
		"TestEntryThatItsOwnHalfDropsLeavesNoResultInTheOther"},
	{mutant{"a log that is longer than a shard's", "seats.go", "if end == p.last {", "if end <= p.last {"},
		"TestEntryThatALateMemberLacksIsDropped"},
}

// That the simulator catches them is a long test, which must not go stale unnoticed.
func TestMutantsFitTheProtocol(t *testing.T) {
	for _, m := range slices.Concat(mutants, codedMutants) {
		m.overlay(t)
	}
	for _, m := range rareMutants {
		m.overlay(t)
	}
}

func (m mutant) overlay(t *testing.T) string {
	t.Helper()
	original := must(filepath.Abs(filepath.Join("..", "pg", m.file)))
	source := string(must(os.ReadFile(original)))
	if n := strings.Count(source, m.right); n != 1 {
		t.Fatalf("%s holds %q %d times; update the mutant", m.file, m.right, n)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, filepath.Base(m.file)), filepath.Join(dir, "overlay.json")
	for path, content := range map[string][]byte{
		changed: []byte(strings.Replace(source, m.right, m.wrong, 1)),
		overlay: must(json.Marshal(map[string]map[string]string{"Replace": {original: changed}})),
	} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}
