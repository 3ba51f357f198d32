package osd

import (
	"context"
	"errors"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/damage"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// smallRead is the largest reply that is fetched without a goroutine of its own.
const smallRead = 64 << 10

// read is a reply whose data is pinned on the disk.
type read struct {
	request *request
	group   *group
	reply   osdproto.Reply
	parts   pg.Parts
	cost    int64
	sent    bool // With its data, so no second try needs the op.
}

// fetch reads a reply's data and sends it.
func (w *worker) fetch(rd *read) {
	r, o := rd.request, w.o
	c, size := r.client, rd.parts.Len()
	r.read = *rd
	if size > smallRead || c.fetching.Load()+int64(c.conn.Queued()) > clientBacklog {
		if !o.tasks.start(func() { o.fetchLarge(r) }) {
			rd.parts.Release()
		}
		return
	}
	r.fetchWaits(rados.WaitDisk)
	c.fetching.Add(size)
	data := buf.Get(int(size))
	// Whoever comes second to r.fetched sees to the flush. So a reply from the
	// cache shares its write with the worker's others.
	rd.parts.Fill(data, func(err error) {
		o.sendData(r, r.answered, data, err)
		c.fetching.Add(-size)
		if r.read.sent = err == nil; r.fetched.Swap(true) {
			c.conn.FlushSoon()
			r.finish()
		}
	})
	if r.fetched.Swap(true) {
		w.touch(c.conn)
		r.finish()
	}
}

// finish follows a small read's last use. Its PG released it with its answer.
func (r *request) finish() {
	if r.read.sent {
		r.recycle()
	}
}

// fetchLarge holds memory until the socket has taken the reply. The client's own
// share comes first, so that one with a deep queue leaves room for the others.
func (o *daemon) fetchLarge(r *request) {
	c, parts := r.client, r.read.parts
	ctx, size := c.conn.Context(), parts.Len()
	r.fetchWaits(rados.WaitMemory)
	for _, b := range []*budget{c.large, o.replies} {
		if b.take(ctx, size) != nil {
			r.fetchEnded()
			parts.Release()
			o.ops.give(r.read.cost)
			return
		}
		defer b.give(size)
	}
	r.fetchWaits(rados.WaitDisk)
	began := now()
	data, err := fill(parts)
	o.sendData(r, began, data, err)
	drain(ctx, c.conn)
}

func fill(parts pg.Parts) (buf.Buf, error) {
	data, done := buf.Get(int(parts.Len())), make(chan error, 1)
	parts.Fill(data, func(err error) { done <- err })
	return data, <-done
}

// drain waits until little is queued on c, or it is closed.
func drain(ctx context.Context, c *wire.Conn) {
	c.Flush()
	_ = c.WaitQueued(ctx, clientBacklog) // Either way the memory is free.
}

// sendData queues a reply. A bad block first sends the read back to its PG, for
// another try after a repair.
func (o *daemon) sendData(r *request, began pg.Time, data buf.Buf, err error) {
	defer data.Release()
	r.fetchEnded()
	rd := &r.read
	f := wire.Frame{Type: osdproto.ReplyFrame, Data: data}
	reply := &rd.reply
	if err != nil {
		f.Data, reply = buf.Buf{}, &osdproto.Reply{Tag: r.Tag, Epoch: reply.Epoch, Code: rados.Again, Detail: err.Error()}
		if bad, ok := errors.AsType[*object.BadBlocks](err); ok {
			if !r.repeated && o.tasks.start(func() { o.reread(r) }) {
				return
			}
			span := pg.BadSpan(r.Op.Op, rd.reply.Answers, bad)
			reply.Code = rados.Corrupt
			reply.Detail = damage.Detail(o.mon.Map().Pool(r.Pool), span.Off, span.End()-1)
		}
	}
	r.accountDone(began, now())
	f.Head = reply.Append(r.head[:0])
	r.client.conn.Send(f)
	o.ops.give(rd.cost)
}

func (o *daemon) reread(failed *request) {
	r := &request{Op: pg.Op{Op: failed.Op.Op}, client: failed.client, cost: failed.read.cost, passage: failed.passage, repeated: true}
	r.From = r
	w, g := worker{o: o}, failed.read.group
	if w.enter(g) {
		g.pg.Reread(&w.step, &r.Op)
		w.leave(g)
	} else {
		w.reply(r.client.conn, &osdproto.Reply{Tag: r.Tag, Epoch: failed.read.reply.Epoch, Code: rados.Again})
		o.ops.give(r.cost)
		r.client.share.leave(r.weight)
	}
	w.flush()
}
