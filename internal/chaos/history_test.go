//go:build linux

package chaos

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

type opKind string

// Every write but a removal also stores its id in an xattr and an omap key.
const (
	opRead      opKind = "read"
	opPut       opKind = "put"
	opAppend    opKind = "append"
	opPatch     opKind = "overwrite"
	opRemove    opKind = "remove"
	opCreate    opKind = "put if absent"
	opIfVersion opKind = "put if version"
	opIfWriter  opKind = "append if xattr"
)

// Request is an op on one object.
type Request struct {
	Kind    opKind
	Object  string
	ID      uint64 // Unique to a write. It determines the bytes.
	Seen    Value  // What a guard expects. An op that ended before this one began has shown it.
	Timeout time.Duration
}

type outcome string

const (
	done    outcome = "done"
	absent  outcome = "absent"
	refused outcome = "refused" // By its guard.
	unknown outcome = "unknown" // A write that timed out, and may take effect.
	dropped outcome = "dropped" // It timed out, and has no effect.
)

// Response is what came of a Request.
type Response struct {
	Outcome outcome
	Value   Value // All of it for a read; only the version for a write.
}

// Value is an object as a client sees it. The zero Value is an absent object.
type Value struct {
	Data        string // The ids of the writes that the bytes came from, each after a "+". In the model, an overwrite's is after a "@".
	Xattr, Omap string
	Version     uint64 // In the model, zero also while nobody has seen it.
}

// call is one line of a history. Its times are on the test's monotonic clock.
type call struct {
	client, worker int
	Request
	Response
	begin, end time.Duration
}

// write gives the outcome of a write that meets v, and what it leaves.
func (v Value) write(r Request) (outcome, Value) {
	exists, id := v.Data != "", strconv.FormatUint(r.ID, 10)
	after := Value{Data: "+" + id, Xattr: id, Omap: id}
	switch {
	case r.Kind == opRemove && !exists:
		return absent, v
	case r.Kind == opRemove:
		return done, Value{}
	case r.Kind == opCreate && exists,
		r.Kind == opIfWriter && (!exists || v.Xattr != r.Seen.Xattr),
		// A version that nobody has seen cannot be the expected one.
		r.Kind == opIfVersion && (v.Version != r.Seen.Version || exists && v.Version == 0):
		return refused, v
	case r.Kind == opAppend, r.Kind == opIfWriter:
		after.Data = v.Data + after.Data
	case r.Kind == opPatch:
		after.Data = v.Data + "@" + id
	}
	return done, after
}

// readsAs reports whether a read of the model's v gives seen.
func (v Value) readsAs(seen Value) bool {
	if v.Xattr == seen.Xattr && strings.Contains(v.Data, "@") {
		v.Data = describe(render(v.Data))
	}
	return v == seen
}

// state is the model of one object.
type state struct {
	Value
	// For each client, when the latest of its successful writes began. One that
	// it had cancelled by then can no longer take effect.
	succeeded [trialClients]time.Duration
}

// next lists the states that can follow s if c happens now.
func (s state) next(c *call) []any {
	if c.Kind == opRead {
		if s.Data != "" && s.Version == 0 {
			s.Version = c.Value.Version
		}
		if !s.readsAs(c.Value) {
			return nil
		}
		return []any{s}
	}
	want, value := s.write(c.Request)
	after := state{value, s.succeeded}
	switch {
	case c.Outcome == unknown && c.end < s.succeeded[c.client]:
		return []any{s}
	case c.Outcome == unknown:
		return []any{s, after}
	case c.Outcome != want:
		return nil
	case want != done:
		return []any{s}
	}
	after.succeeded[c.client] = max(s.succeeded[c.client], c.begin)
	after.Version = c.Value.Version
	if (after.Version == 0) != (c.Kind == opRemove) || after.Version != 0 && after.Version == s.Version {
		return nil
	}
	return []any{after}
}

func (c *call) String() string {
	switch c.Kind {
	case opRead:
		return fmt.Sprintf("read: %+v", c.Value)
	case opIfVersion, opIfWriter:
		return fmt.Sprintf("%s %d, having seen %+v: %s, version %d", c.Kind, c.ID, c.Seen, c.Outcome, c.Value.Version)
	}
	return fmt.Sprintf("%s %d: %s, version %d", c.Kind, c.ID, c.Outcome, c.Value.Version)
}

var model = (&porcupine.NondeterministicModel{
	Init:              func() []any { return []any{state{}} },
	Step:              func(s, input, _ any) []any { return s.(state).next(input.(*call)) },
	DescribeOperation: func(input, _ any) string { return input.(*call).String() },
}).ToModel()

// operations puts one object's history in Porcupine's terms.
func operations(history []*call) (ops []porcupine.Operation) {
	for _, c := range history {
		end := c.end
		switch c.Outcome {
		case dropped:
			continue
		case unknown:
			// It may land late. Where that ends is the model's to say, but a bound shortens the search.
			end = math.MaxInt64
			for _, later := range history {
				if later.client == c.client && later.begin > c.end && later.Kind != opRead && later.Outcome == done {
					end = min(end, later.end)
				}
			}
		}
		ops = append(ops, porcupine.Operation{ClientId: c.worker, Input: c, Call: int64(c.begin), Return: int64(end)})
	}
	return ops
}

// check tells whether one object's history is linearizable.
func check(history []*call) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(model, operations(history), patience)
}
