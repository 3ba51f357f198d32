package librados

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// intent names parts that may be garbage. It is stored before they can become so.
//
// Invariant: every part is named by its head or by an intent. An intent's parts
// may be removed only once it is settled or its session is fenced, and only if
// the head, read after that, does not name them.
type intent struct {
	session         rados.SessionID
	namespace, name string             // The head.
	set             clustermap.SnapSet // The head's.
	fresh           parts              // What the writer may have written.
	old             parts              // What it may have displaced.
	settled         bool               // No write of this intent is unanswered.

	// Clocks differ, so a stamp is only compared with the clock that made it.
	stamp     int64 // Unix nanoseconds.
	clock     uint64
	restamped bool // By a collector, since the writer's last sign of life.
}

const intentFormat = formats.Intent

func (in *intent) encode() string {
	b := codec.Fixed(codec.Fixed(codec.Uint(nil, intentFormat), in.set), in.session)
	b = codec.Bytes(codec.Bytes(b, in.namespace), in.name)
	for _, p := range []parts{in.fresh, in.old} {
		b = codec.Uint(codec.Bytes(b, p.id[:]), p.count)
	}
	b = codec.Fixed(codec.Fixed(codec.Bool(b, in.settled), in.stamp), in.clock)
	return string(codec.Bool(b, in.restamped))
}

// parseIntent reports false for a format that it does not know.
func parseIntent(value []byte) (in intent, ok bool) {
	r := codec.NewReader(value)
	format := r.Uint()
	in = intent{
		set:       clustermap.SnapSet(r.Fixed()),
		session:   rados.SessionID(r.Fixed()),
		namespace: r.String(rados.MaxNamespace), name: r.String(rados.MaxName),
		fresh:   parts{readUUID(&r), r.Int()},
		old:     parts{readUUID(&r), r.Int()},
		settled: r.Bool(),
		stamp:   int64(r.Fixed()), clock: r.Fixed(), restamped: r.Bool(),
	}
	return in, r.End() == nil && format == intentFormat
}

// hostClock names this machine's wall clock.
var hostClock = sync.OnceValue(func() uint64 {
	host, err := os.Hostname()
	if err != nil {
		host = rados.NewUUID().String()
	}
	return uint64(rados.HashName("", host))
})

func (in *intent) stampNow() { in.stamp, in.clock = time.Now().UnixNano(), hostClock() }

// maxSkew is how far apart the clocks of two machines may be before a stamp from
// one can mislead the other. That costs a writer its upload, never any data.
const maxSkew = 24 * time.Hour

// older reports whether the intent has gone untouched for d. A stamp from another
// machine counts only once a collector has replaced the writer's, which a live
// writer undoes at once: a writer's wrong clock cannot make it look dead.
func (in *intent) older(d time.Duration, now time.Time) bool {
	age := now.Sub(time.Unix(0, in.stamp))
	if in.clock == hostClock() {
		return age >= d
	}
	return in.restamped && age >= d+maxSkew
}

// storeIntent sets an intent.
func (p *Pool) storeIntent(ctx context.Context, key string, in *intent, guards ...osdproto.Guard) error {
	return p.changeIntents(ctx, attrEffect(object.SetAttr, object.Omap, key, in.encode()).effect, guards...)
}

// dropIntent deletes an intent, if it is there.
func (p *Pool) dropIntent(ctx context.Context, key string) error {
	if err := p.changeIntents(ctx, RemoveOmap(key).effect); err != nil {
		return err
	}
	return p.dropEmptyIntents(ctx)
}

// dropEmptyIntents removes the intents object unless it holds any, so that an
// emptied pool counts no object.
func (p *Pool) dropEmptyIntents(ctx context.Context) error {
	err := p.changeIntents(ctx, Remove().effect, IfOmapEmpty("", "").guard)
	if errors.Is(err, ErrGuard) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (p *Pool) changeIntents(ctx context.Context, effect object.Effect, guards ...osdproto.Guard) error {
	req := p.intents().request(osdproto.Write, osdproto.IntentsObject)
	req.Guards, req.Effects, req.Set = guards, []object.Effect{effect}, 0
	_, err := p.run(ctx, &req)
	return err
}
