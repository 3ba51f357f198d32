package librados

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// transfer is a change of a head that makes or displaces parts. It keeps its
// intent ahead of what it does, and shows that it is alive.
type transfer struct {
	pool *Pool // In the intent's session.
	id   rados.UUID
	key  string // The intent's.
	name string
	set  clustermap.SnapSet // The intent's.

	written   int64 // Parts that were sent.
	committed bool
	doubtful  bool // The commit was sent and not answered.

	turn   chan struct{} // A lock on the rest, held across a write of the intent.
	intent intent
	stored bool // The intent may be in the cluster.
	over   bool

	stopBeating context.CancelFunc
}

func (p *Pool) beginTransfer(name string) *transfer {
	in := *p
	if in.session == 0 {
		in.session, in.ownSession = p.client.osds.OpenSession(), true
	}
	t := &transfer{pool: &in, id: rados.NewUUID(), name: name, set: p.set, turn: make(chan struct{}, 1)}
	t.intent = intent{session: in.session, namespace: p.namespace, name: name, set: p.set, fresh: parts{id: t.id}}
	from, _ := osdproto.IntentKeys(p.place().Namespace)
	t.key = from + t.id.String()
	g := p.client.collector
	g.own.Store(t.key, nil)
	var beating context.Context
	beating, t.stopBeating = context.WithCancel(g.life)
	g.spawn(func() {
		for sleep.For(beating, p.client.striping.heartbeat) == nil {
			// The transfer meets any error that lasts by itself.
			_ = t.update(beating, func(*intent) {})
		}
	})
	return t
}

func (t *transfer) lock(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return osdclient.Interruption(ctx, "the OSD that holds the pool's record of striped writes")
	}
}

// update changes the intent, and stores it with a new stamp.
func (t *transfer) update(ctx context.Context, change func(*intent)) error {
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer func() { <-t.turn }()
	if t.over {
		return nil
	}
	change(&t.intent)
	t.intent.stampNow()
	t.stored = true
	return t.pool.storeIntent(ctx, t.key, &t.intent)
}

// commit runs w on the head and gives it a layout, whatever parts it names by then.
func (t *transfer) commit(ctx context.Context, w *write, layout string) (*osdproto.Reply, error) {
	var named parts
	for {
		// Outside the session, this carries the newest epoch that a part was written in,
		// so a snapshot that lacks a part lacks the commit too.
		current, err := t.pool.bare().layoutOf(ctx, t.name, nil)
		if set := cmp.Or(current.set, t.pool.set); err == nil && (current.parts != named || set != t.set) {
			named, t.set = current.parts, set
			err = t.update(ctx, func(in *intent) { in.old, in.set = named, set })
		}
		if err != nil {
			return nil, notApplied{err}
		}
		reply, err := t.pool.writeHead(ctx, t.name, w, current.layout, layout)
		if err != nil {
			t.doubtful = errors.Is(err, ErrOutcomeUnknown)
			return nil, err
		}
		if !w.metOtherLayout(reply) {
			t.committed = reply.Code == rados.OK
			return reply, replyError(reply, w.guards)
		}
	}
}

// end tidies up after the transfer, and returns its error. The tidying goes on in
// the background if ctx ends or the cluster is slow; should it fail, the intent
// stays for a collector.
func (t *transfer) end(ctx context.Context, err error) error {
	c := t.pool.client
	if t.pool.ownSession && errors.Is(err, ErrFenced) && !t.doubtful {
		err = rados.Errorf(rados.Fenced, "the write stalled for so long that the cluster gave it up; start it again")
	}
	done := c.collector.work(func(ctx context.Context) {
		if err := t.settle(ctx); err != nil {
			c.logger.Warn("parts are left for a later collection", "pool", t.pool.name, "object", t.name, "error", err)
		}
		t.stopBeating()
		c.collector.own.Delete(t.key)
		if t.pool.ownSession {
			c.osds.CloseSession(t.pool.session)
		}
	})
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return err
}

// settle removes the parts that nothing will name, and leaves displaced ones to
// the collectors. It needs no fence: a client's write to an object waits for the
// answers to its abandoned writes to that object.
func (t *transfer) settle(ctx context.Context) error {
	p := t.pool.bare()
	kept, displaced := t.committed, t.committed
	var named headParts
	if t.doubtful {
		barrier := p.request(osdproto.Write, t.name)
		_, err := p.run(ctx, &barrier)
		if err == nil {
			named, err = p.layoutOf(ctx, t.name, nil)
		}
		if err != nil {
			return err
		}
		kept, displaced = named.id == t.id, true
	}
	if !kept {
		if _, err := p.removeParts(ctx, t.set, t.id, 0, t.written); err != nil {
			return err
		}
	}
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer func() { <-t.turn }()
	t.over = true
	switch in := &t.intent; {
	case !t.stored:
		return nil
	case !displaced || in.old.count == 0 || in.old.id == named.id:
		return p.dropIntent(ctx, t.key)
	default:
		in.settled, in.fresh = true, parts{}
		in.stampNow()
		return p.storeIntent(ctx, t.key, in)
	}
}

// displace runs a write that replaces or removes a striped object.
func (p *Pool) displace(ctx context.Context, name string, w *write) (*osdproto.Reply, error) {
	t := p.beginTransfer(name)
	reply, err := t.commit(ctx, w, "")
	return reply, t.end(ctx, err)
}
