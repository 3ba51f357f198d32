package osd

import (
	"context"
	"errors"

	"github.com/shoal-storage/shoal/internal/buf"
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
	reply   osdproto.Reply
	parts   pg.Parts
	cost    int64
}

// fetch reads a reply's data and sends it.
func (w *worker) fetch(rd *read) {
	r, o := rd.request, w.o
	c, size, cost, epoch := r.client, rd.parts.Len(), rd.cost, rd.reply.Epoch
	head := rd.reply.Append(r.head[:0])
	if size > smallRead || c.fetching.Load()+int64(c.conn.Queued()) > clientBacklog {
		parts := rd.parts
		if !o.tasks.start(func() { o.fetchLarge(r, head, parts, epoch); o.ops.give(cost) }) {
			parts.Release()
		}
		return
	}
	c.fetching.Add(size)
	data := buf.Get(int(size))
	// Whoever comes second to r.fetched sees to the flush. So a reply from the
	// cache shares its write with the worker's others.
	rd.parts.Fill(data, func(err error) {
		o.sendData(r, head, data, epoch, err)
		c.fetching.Add(-size)
		o.ops.give(cost)
		if r.fetched.Swap(true) {
			c.conn.FlushSoon()
		}
	})
	if r.fetched.Swap(true) {
		w.touch(c.conn)
	}
}

// fetchLarge holds memory until the socket has taken the reply. The client's own
// share comes first, so that one with a deep queue leaves room for the others.
func (o *OSD) fetchLarge(r *request, head []byte, parts pg.Parts, epoch rados.Epoch) {
	c, size := r.client, parts.Len()
	ctx := c.conn.Context()
	for _, b := range []*budget{c.large, o.replies} {
		if b.take(ctx, size) != nil {
			parts.Release()
			return
		}
		defer b.give(size)
	}
	data, err := fill(parts)
	o.sendData(r, head, data, epoch, err)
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

// sendData queues a reply, or the reason why its data could not be read.
func (o *OSD) sendData(r *request, head []byte, data buf.Buf, epoch rados.Epoch, err error) {
	defer data.Release()
	if err == nil {
		r.client.conn.Send(wire.Frame{Type: osdproto.ReplyFrame, Head: head, Data: data})
		return
	}
	reply := osdproto.Reply{Tag: r.Tag, Epoch: epoch, Code: rados.Again, Detail: err.Error()}
	if errors.Is(err, rados.Corrupt) {
		reply.Code = rados.Corrupt
		o.log.Error("read a bad block", "pool", r.Pool, "namespace", r.Key.Namespace, "object", r.Key.Name, "cause", err)
	}
	r.client.conn.Send(wire.Frame{Type: osdproto.ReplyFrame, Head: reply.Append(nil)})
}
