package osd

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// passage is what is kept of an op's way through the OSD.
type passage struct {
	arrived   pg.Time
	submitted pg.Time // To its PG.
	answered  pg.Time // By its PG. A read's data is fetched afterwards.
	weight    int64
	toll      toll
}

func kindOf(k osdproto.OpKind) meter.Kind {
	switch k {
	case osdproto.Read:
		return meter.Read
	case osdproto.List:
		return meter.List
	default:
		return meter.Write
	}
}

// payload is the user's bytes in an op and its reply, beside the data that is read.
func payload(op *osdproto.Op, reply *osdproto.Reply) int64 {
	n := len(op.Data.B)
	for i := range op.Effects {
		n += len(op.Effects[i].Key) + len(op.Effects[i].Value)
	}
	for i := range reply.Answers {
		for _, attr := range reply.Answers[i].Attrs {
			n += len(attr.Key) + len(attr.Value)
		}
	}
	for _, name := range reply.Names {
		n += len(name)
	}
	return int64(n)
}

// accountAnswer takes note of a PG's answer. One with data is not done until that is read.
func (r *request) accountAnswer(a *pg.Answer, now pg.Time) {
	if r.Kind.Talks() {
		return
	}
	data := a.Parts.Len()
	r.answered, r.bytes = now, payload(r.Op.Op, &a.Reply)+data
	r.toll.settle(r.bytes)
	switch c, code := r.client, a.Reply.Code; {
	case len(a.Parts) > 0:
		if c.lastRead.Store(data); data >= meter.OpBytes {
			r.weight += weightOf(data)
			c.share.inFlight.Add(weightOf(data))
		}
	case code == rados.Again || code == rados.Misdirected: // It will be counted when it comes again.
		c.share.leave(r.weight)
	default:
		r.accountDone(now, now)
	}
}

// accountDone counts an op whose data, if it has any, was read between two times.
func (r *request) accountDone(fetchFrom, now pg.Time) {
	op := meter.Op{Kind: kindOf(r.Kind), Pool: r.Pool, Key: &r.Key, Bytes: r.bytes, Capped: r.toll.held}
	disk, replica := now-fetchFrom, time.Duration(0)
	if r.Started != 0 {
		stored := max(r.Started, r.Stored)
		disk, replica = disk+stored-r.Started, r.answered-stored
	}
	op.Times[meter.Queue], op.Times[meter.Disk], op.Times[meter.Replica] = now-r.arrived-disk-replica, disk, replica
	c := r.client
	c.tally.Add(&op)
	c.share.latency.Store(int64(now - r.submitted))
	c.share.leave(r.weight)
}

// keepAccounts does what is due each second.
func (o *daemon) keepAccounts() {
	for running := true; running; running = o.pause(time.Second) {
		t := now()
		o.meter.Turn(t)
		o.bank.kept.sweep(t)
		o.bank.shares.sweep(t)
	}
}

func (o *daemon) recentLoad(context.Context, auth.Identity, control.None) (meter.Sample, error) {
	return o.meter.Recent(now()), nil
}
