package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// S3 has no notices, so processes find each other through small objects that they rewrite
// and poll. Only a change counts, as its ETag shows it: no clocks have to agree, and what a
// killed process has left says nothing. Each is named after its run, so that Clean removes it.
//
//	signals/RUN.alive.PROCESS   a heartbeat
//	signals/RUN.order           the coordinator's latest order
//	signals/RUN.answer.PROCESS  a helper's latest answer
const (
	signalFolder = "signals/"
	aliveMark    = ".alive."
	orderMark    = ".order"
	answerMark   = ".answer."

	beatPause = 2 * time.Second
	deadAfter = 10 * time.Second
	// measuringPause keeps a team's own requests few while they would count against the store.
	measuringPause = 500 * time.Millisecond
	maxSignals     = 10_000
)

var signalName = regexp.MustCompile(`^` + signalFolder + `(` + runPattern + `)\.(?:order|(?:alive|answer)\.` + runPattern + `)$`)

// signals gives the ETags of those that start with a prefix, by name.
func (b *Bucket) signals(ctx context.Context, prefix string) (map[string]string, error) {
	etags := map[string]string{}
	for entry, err := range b.entries(ctx, signalFolder+prefix) {
		if err != nil {
			return nil, err
		}
		if signalName.MatchString(entry.Key) {
			etags[entry.Key] = entry.ETag
		}
		if len(etags) > maxSignals {
			return nil, b.failure(ctx, "list", signalFolder, errors.New("there are more objects than runs can have left; remove them with an S3 client"))
		}
	}
	return etags, nil
}

// background runs work until stop is called, and then removes the signals that it returns.
func (b *Bucket) background(ctx context.Context, work func(context.Context) (signals []string)) (stop func()) {
	ctx = context.WithoutCancel(ctx)
	working, cancel := context.WithCancel(ctx)
	left := make(chan []string, 1)
	go func() { left <- work(working) }()
	return func() {
		cancel()
		names := <-left
		brief, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		for _, name := range names {
			_ = b.discard(brief, name) // One that stays misleads nobody, and Clean removes it.
		}
	}
}

// Announce implements Target.
func (b *Bucket) Announce(ctx context.Context, run RunID) (stop func(), err error) {
	name := signalFolder + string(run) + aliveMark + b.id
	beat := func(ctx context.Context) error { return b.put(ctx, name, []byte(rand.Text())) }
	err = beat(ctx)
	stop = b.background(ctx, func(ctx context.Context) []string {
		for sleep.Whole(ctx, beatPause) {
			_ = beat(ctx) // The next makes up for it.
		}
		return []string{name}
	})
	if err != nil {
		stop() // The put may have taken effect.
		return nil, err
	}
	return stop, nil
}

// heartbeats remembers how all looked at first, so that many dead runs cost one wait.
type heartbeats struct {
	sync.Mutex
	first map[string]string
	since time.Time
}

// Alive implements Target.
func (b *Bucket) Alive(ctx context.Context, run RunID) (_ bool, err error) {
	b.beats.Lock()
	defer b.beats.Unlock()
	if b.beats.first == nil {
		if b.beats.first, err = b.signals(ctx, ""); err != nil {
			return false, err
		}
		b.beats.since = time.Now()
	}
	for {
		late := time.Since(b.beats.since) > deadAfter
		now, err := b.signals(ctx, string(run)+aliveMark)
		for name, etag := range now {
			if etag != b.beats.first[name] {
				return true, nil
			}
		}
		if err != nil || len(now) == 0 || late {
			return false, err
		}
		b.progress()
		sleep.Whole(ctx, beatPause/8)
	}
}

// letter is the content of an order's or an answer's object.
type letter struct {
	Nonce   string        // Makes each a change.
	Pause   time.Duration // Until the next order.
	Payload []byte
}

func (b *Bucket) post(ctx context.Context, name string, payload []byte, pause time.Duration) error {
	return b.put(ctx, name, encode(letter{rand.Text(), pause, payload}))
}

// collect gives a letter without a payload if the object has gone, or is not one.
func (b *Bucket) collect(ctx context.Context, name string) (l letter, err error) {
	data, err := b.get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(data, &l) != nil {
		return letter{}, nil
	}
	return l, err
}

func (b *Bucket) listen(ctx context.Context, respond func([]byte) []byte) (stop func(), err error) {
	seen, err := b.signals(ctx, "")
	if err != nil {
		return nil, err
	}
	l := &listener{Bucket: b, respond: respond, seen: seen, answers: map[string]string{}}
	return b.background(ctx, func(ctx context.Context) (names []string) {
		for sleep.Whole(ctx, l.poll(ctx)) {
		}
		for _, name := range l.answers {
			names = append(names, name)
		}
		return names
	}), nil
}

// listener is a helper's end.
type listener struct {
	*Bucket
	respond func([]byte) []byte
	seen    map[string]string // ETags, by name.
	answers map[string]string // The names of its own, by those of the orders.
}

// poll answers the new orders, and says when to look again. After a failure the
// coordinator sees the silence, and asks again or gives up.
func (l *listener) poll(ctx context.Context) (wait time.Duration) {
	now, err := l.signals(ctx, "")
	if err != nil {
		return measuringPause
	}
	for name, etag := range now {
		run, isOrder := strings.CutSuffix(name, orderMark)
		if !isOrder || etag == l.seen[name] {
			continue
		}
		if order, err := l.collect(ctx, name); err == nil && order.Payload != nil {
			l.answers[name] = run + answerMark + l.id
			_ = l.post(ctx, l.answers[name], l.respond(order.Payload), 0)
			wait = min(order.Pause, measuringPause)
		}
	}
	for order, answer := range l.answers {
		if _, there := now[order]; !there && l.discard(ctx, answer) == nil {
			delete(l.answers, order)
		}
	}
	l.seen = now
	return max(wait, pollPause)
}

func (b *Bucket) call(run RunID) caller { return &mailbox{Bucket: b, run: string(run)} }

// mailbox is a coordinator's end.
type mailbox struct {
	*Bucket
	run  string
	seen map[string]string // The ETags of the answers. Nil until those of an earlier run of this name are known.
}

func (m *mailbox) send(ctx context.Context, o order) (answers [][]byte, pause time.Duration, err error) {
	if pause = pollPause; o.Phase == measuring {
		pause = measuringPause
	}
	if m.seen == nil {
		if m.seen, err = m.signals(ctx, m.run+answerMark); err != nil {
			return nil, pause, err
		}
	}
	if err := m.post(ctx, signalFolder+m.run+orderMark, encode(o), pause); err != nil {
		return nil, pause, err
	}
	now, err := m.signals(ctx, m.run+answerMark)
	if err != nil {
		return nil, pause, err
	}
	for name, etag := range now {
		if etag == m.seen[name] {
			continue
		}
		answer, err := m.collect(ctx, name)
		if err != nil {
			return nil, pause, err
		}
		answers = append(answers, answer.Payload)
	}
	m.seen = now
	return answers, pause, nil
}

// hangUp leaves the last order in place for a moment: a helper that has read it removes its own answer.
func (m *mailbox) hangUp(ctx context.Context) error {
	for began := time.Now(); ; sleep.Whole(ctx, pollPause) {
		left, err := m.signals(ctx, m.run+answerMark)
		if err == nil && len(left) > 0 && time.Since(began) < pollWait {
			continue
		}
		err = errors.Join(unlessGone(err), m.discard(ctx, signalFolder+m.run+orderMark))
		for name := range left { // Of helpers that were lost, whose heartbeats would stay too.
			err = errors.Join(err, m.discard(ctx, name), m.discard(ctx, strings.Replace(name, answerMark, aliveMark, 1)))
		}
		return err
	}
}
