//go:build linux

package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	// Writers get stuck behind a fault. Readers give up soon, and so go on
	// looking for stale data.
	writersPerClient = 6
	readersPerClient = 2
	meanPause        = 40 * time.Millisecond // Between a worker's ops.

	// Checking takes time exponential in the ops that overlap on one object, and
	// one with an unknown outcome overlaps all later ones. So an object soon
	// gives way to a new one, and is only read from then on.
	liveObjects      = 12
	opsPerObject     = 300
	unknownPerObject = 2
	writesAtOnce     = 3 // On one object, so that a stuck one leaves writers for the others.
)

var writeMix = []opKind{opPut, opPut, opAppend, opAppend, opAppend, opAppend, opPatch, opPatch, opPatch, opPatch, opRemove, opCreate, opIfVersion, opIfVersion, opIfWriter, opIfWriter}

// load is random ops from several clients, and their history.
type load struct {
	cluster *cluster
	clients []*client
	origin  time.Time

	mu      sync.Mutex
	objects []*object
	live    [liveObjects]*object
	lastID  uint64
	tally   map[result]int
}

type object struct {
	name             string
	history          []*call
	seen             Value // By the read that ended last.
	unknown, writing int
}

type result struct {
	kind    opKind
	outcome outcome
}

func newLoad(c *cluster, clients []*client) *load {
	return &load{cluster: c, clients: clients, origin: time.Now(), tally: map[result]int{}}
}

// start runs the load until stop, which waits for the ops in flight.
func (l *load) start(seed uint64) (stop func()) {
	const perClient = writersPerClient + readersPerClient
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for worker := range len(l.clients) * perClient {
		rng := rand.New(rand.NewPCG(seed, uint64(1+worker)))
		workers.Go(func() {
			for ctx.Err() == nil {
				c := &call{client: worker / perClient, worker: worker}
				o := l.choose(rng, &c.Request, worker%perClient < writersPerClient)
				if err := l.perform(o, c); err != nil {
					l.cluster.t.Errorf("client.%d: %v", c.client, err)
					return
				}
				time.Sleep(time.Duration(rng.Int64N(int64(2 * meanPause))))
			}
		})
	}
	return func() {
		cancel()
		workers.Wait()
	}
}

// choose fills in a worker's next request.
func (l *load) choose(rng *rand.Rand, r *Request, writer bool) *object {
	l.mu.Lock()
	defer l.mu.Unlock()
	slot := &l.live[rng.IntN(liveObjects)]
	if o := *slot; o == nil || len(o.history) >= opsPerObject || o.unknown >= unknownPerObject {
		*slot = &object{name: fmt.Sprintf("object-%d", len(l.objects))}
		l.objects = append(l.objects, *slot)
	}
	o := *slot
	*r = Request{Kind: opRead, Timeout: 500 * time.Millisecond}
	switch {
	case writer && o.writing < writesAtOnce:
		l.lastID++
		o.writing++
		// Most writes outlast any fault, and are resent through it. A few are cancelled.
		*r = Request{Kind: writeMix[rng.IntN(len(writeMix))], ID: l.lastID, Seen: o.seen, Timeout: patience}
		if rng.IntN(100) == 0 {
			r.Timeout = time.Millisecond << rng.IntN(10)
		}
	case rng.IntN(10) == 0:
		o = l.objects[rng.IntN(len(l.objects))]
	}
	r.Object = o.name
	return o
}

// perform runs a call and records it. No fault excuses an error, nor an op that
// is still waiting long after every fault of its time has ended.
func (l *load) perform(o *object, c *call) error {
	c.begin = time.Since(l.origin)
	err := l.clients[c.client].rpc.Call("Client.Do", c.Request, &c.Response)
	c.end = time.Since(l.origin)
	if err != nil {
		c.Outcome = dropped
		if c.Kind != opRead {
			c.Outcome = unknown
		}
		l.cluster.events.Printf("client.%d: %v", c.client, err)
	}
	if took := c.end - c.begin; took > 10*time.Second {
		l.cluster.events.Printf("client.%d: %q on %s took %v", c.client, c.Kind, o.name, took)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	o.history = append(o.history, c)
	l.tally[result{c.Kind, c.Outcome}]++
	switch {
	case c.Kind != opRead:
		o.writing--
		if c.Outcome == unknown {
			o.unknown++
		}
	case c.Outcome != dropped:
		o.seen = c.Value
	}
	return err
}

// acknowledged counts the writes that have succeeded so far.
func (l *load) acknowledged() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r, count := range l.tally {
		if r.kind != opRead && r.outcome == done {
			n += count
		}
	}
	return n
}

// readAll ends every object's history with a read. The load must have stopped.
func (l *load) readAll() {
	for _, o := range l.objects {
		must(l.cluster.t, l.perform(o, &call{Request: Request{Kind: opRead, Object: o.name, Timeout: patience}}))
	}
}

// checkHistories fails the test unless Porcupine accepts every object's history.
func (l *load) checkHistories() {
	t, failures := l.cluster.t, 0
	for _, o := range l.objects {
		verdict := check(o.history)
		if verdict == porcupine.Ok {
			continue
		}
		t.Errorf("the history of %s, with %d ops, is %s", o.name, len(o.history), verdict)
		l.save(o)
		if failures++; failures == 3 {
			return
		}
	}
}

// save leaves an object's history among the evidence, as text and as Porcupine's picture.
func (l *load) save(o *object) {
	const clock = "15:04:05.000000"
	var text strings.Builder
	for _, c := range o.history {
		fmt.Fprintf(&text, "%s to %s client.%d %v\n", l.origin.Add(c.begin).Format(clock), l.origin.Add(c.end).Format(clock), c.client, c)
	}
	path := filepath.Join(l.cluster.evidence, o.name)
	must(l.cluster.t, os.WriteFile(path+".txt", []byte(text.String()), 0o600))
	_, info := porcupine.CheckOperationsVerbose(model, operations(o.history), patience)
	must(l.cluster.t, porcupine.VisualizePath(model, info, path+".html"))
}

// checkBreadth fails a run in which some kind of op hardly ever had one of its results.
func (l *load) checkBreadth(least int) {
	wanted := []result{{opRead, done}, {opRead, absent}, {opCreate, refused}, {opIfVersion, refused}, {opIfWriter, refused}}
	for _, kind := range slices.Compact(slices.Clone(writeMix)) {
		wanted = append(wanted, result{kind, done})
	}
	for _, r := range wanted {
		if l.tally[r] < least {
			l.cluster.t.Errorf("%q was %s only %d times; a run needs %d to mean something", r.kind, r.outcome, l.tally[r], least)
		}
	}
}

func (l *load) String() string {
	outcomes := map[outcome]int{}
	for r, count := range l.tally {
		outcomes[r.outcome] += count
	}
	text := fmt.Sprintf("%d objects, %d acknowledged writes; ops", len(l.objects), l.acknowledged())
	for _, o := range slices.Sorted(maps.Keys(outcomes)) {
		text += fmt.Sprintf(" %s=%d", o, outcomes[o])
	}
	return text
}
