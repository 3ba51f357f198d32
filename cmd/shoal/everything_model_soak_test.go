//go:build linux && soak

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// soakStore is a service, seen as names that hold bytes.
type soakStore interface {
	get(name string) ([]byte, error) // The error for an absent name matches fs.ErrNotExist.
	list() ([]string, error)
	remove(name string) error
	changes() []soakChange
}

// soakChange is a way to write. run returns what the name then holds, also with an error.
type soakChange struct {
	name   string
	weight int
	run    func(l *soakLoad, name string) ([]byte, error)
}

// errUnanswered marks a write whose server was killed on purpose. No other error is excused.
var errUnanswered = errors.New("the server was killed")

// lateWindow is how long an unanswered write may take to show.
const lateWindow = time.Minute

// soakLoad is the only writer of some names, and so knows what each must hold.
type soakLoad struct {
	name    string
	store   soakStore
	random  *rand.Rand
	names   int
	pause   time.Duration
	model   map[string][]byte // What was acknowledged. Nothing in it is empty.
	late    map[string]lateWrite
	steps   atomic.Int64
	counts  map[string]int
	checked int64 // Bytes that were read and compared.
	longest time.Duration
}

// lateWrite is an unanswered write that has not been seen. A removal has no data.
type lateWrite struct {
	data []byte
	sent time.Time
}

func newSoakLoad(name string, random *rand.Rand, names int, pause time.Duration, store soakStore) *soakLoad {
	return &soakLoad{
		name: name, store: store, random: random, names: names, pause: pause,
		model: map[string][]byte{}, late: map[string]lateWrite{}, counts: map[string]int{},
	}
}

func (l *soakLoad) anyName() string { return fmt.Sprint("n", l.random.IntN(l.names)) }

// fresh gives up to most bytes that were never written before. Small sizes are the likelier.
func (l *soakLoad) fresh(most int) []byte {
	return l.freshBytes(1 + l.random.IntN(max(1, most>>l.random.IntN(10))))
}

func (l *soakLoad) freshBytes(size int) []byte { return content(fmt.Sprint(l.random.Uint64()), size) }

// patch plans a write of up to most bytes that starts below limit, perhaps past the end.
func (l *soakLoad) patch(name string, limit, most int) (data []byte, off int, after []byte) {
	old := l.model[name]
	data, off = l.fresh(most), l.random.IntN(min(limit, len(old)+most))
	after = resized(old, max(len(old), off+len(data)))
	copy(after[off:], data)
	return data, off, after
}

func resized(data []byte, size int) []byte {
	b := make([]byte, size)
	copy(b, data)
	return b
}

func (l *soakLoad) run(enough context.Context) error {
	for {
		began := time.Now()
		if err := l.step(); err != nil {
			return fmt.Errorf("%s, at %s: %w", l.name, time.Now().Format(time.TimeOnly), err)
		}
		l.longest = max(l.longest, time.Since(began))
		l.steps.Add(1)
		select {
		case <-enough.Done():
			return nil
		case <-time.After(l.pause):
		}
	}
}

// step reads a name before it changes it, so that no write hides the loss of the one before.
func (l *soakLoad) step() error {
	name := l.anyName()
	if err := l.check(name); err != nil {
		return err
	}
	switch roll := l.random.IntN(100); {
	case roll < 2:
		return l.checkList()
	case roll < 12 && len(l.model) > 1 && l.model[name] != nil:
		return l.record("remove", name, nil, l.store.remove(name))
	}
	var choices []soakChange
	for _, c := range l.store.changes() {
		choices = append(choices, slices.Repeat([]soakChange{c}, c.weight)...)
	}
	c := choices[l.random.IntN(len(choices))]
	after, err := c.run(l, name)
	return l.record(c.name, name, after, err)
}

func (l *soakLoad) record(op, name string, after []byte, err error) error {
	switch {
	case errors.Is(err, errUnanswered):
		l.counts["unanswered"]++
		l.late[name] = lateWrite{after, time.Now()}
	case err != nil:
		return fmt.Errorf("%s %s: %w", op, name, err)
	default:
		l.counts[op]++
		l.set(name, after)
	}
	return nil
}

func (l *soakLoad) set(name string, data []byte) {
	if l.model[name] = data; data == nil {
		delete(l.model, name)
	}
}

func (l *soakLoad) check(name string) error {
	got, err := l.store.get(name)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return fmt.Errorf("read %s: %w", name, err)
	}
	l.counts["read"]++
	l.checked += int64(len(got))
	is := func(want []byte) bool { return absent == (want == nil) && bytes.Equal(got, want) }
	if late, ok := l.late[name]; ok && is(late.data) {
		l.set(name, late.data)
		delete(l.late, name)
	} else if ok && time.Since(late.sent) > lateWindow {
		delete(l.late, name)
	}
	want := l.model[name]
	if is(want) {
		return nil
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	return fmt.Errorf("%s has %d bytes (absent: %t), and %d were acknowledged; they differ from offset %d", name, len(got), absent, len(want), same)
}

func (l *soakLoad) checkList() error {
	got, err := l.store.list()
	if err != nil {
		return fmt.Errorf("list: %w", err)
	}
	l.counts["list"]++
	unsure := func(name string) bool { _, ok := l.late[name]; return ok }
	slices.Sort(got)
	got = slices.DeleteFunc(got, unsure)
	if want := slices.DeleteFunc(slices.Sorted(maps.Keys(l.model)), unsure); !slices.Equal(got, want) {
		return fmt.Errorf("the list is %v, want %v", got, want)
	}
	return nil
}

// checkAll reads every name, the absent ones too.
func (l *soakLoad) checkAll() error {
	if len(l.model) == 0 {
		return errors.New("nothing is stored")
	}
	for i := range l.names {
		if err := l.check(fmt.Sprint("n", i)); err != nil {
			return err
		}
	}
	clear(l.late)
	return l.checkList()
}

func (l *soakLoad) removeAll() error {
	for name := range l.model {
		if err := l.store.remove(name); err != nil {
			return fmt.Errorf("remove %s: %w", name, err)
		}
	}
	clear(l.model)
	return l.checkList()
}

func (l *soakLoad) String() string {
	return fmt.Sprintf("%-18s %s; %d MiB compared; longest step %v", l.name+":", tally(l.counts), l.checked>>20, l.longest.Round(time.Millisecond))
}

func tally(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return strings.Join(parts, ", ")
}
