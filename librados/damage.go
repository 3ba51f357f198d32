package librados

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/damage"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// headXattr on a part holds the namespace and name of its head. Xattrs are kept
// apart from data, so it can be read when the data cannot.
const headXattr = "head"

// traceWait bounds the tracing of one reply's damage, since the PGs that it reads may be down.
const traceWait = 5 * time.Second

func (t *transfer) nameHead() object.Effect {
	return SetXattr(headXattr, codec.Bytes(codec.Bytes(nil, t.pool.namespace), t.name)).effect
}

// adviseOnDamage keeps a reader from giving up an object that may yet be saved.
func (p *Pool) adviseOnDamage(reply *osdproto.Reply) {
	if advice := damage.Elsewhere(p.client.mons.Map(), p.Name()); advice != "" && reply.Detail != "" {
		reply.Detail += "; " + advice
	}
}

func (c *Client) traceDamageOf(ctx context.Context, pgs []rados.PGStatus) {
	ctx, cancel := context.WithTimeout(ctx, traceWait)
	defer cancel()
	for _, pg := range pgs {
		c.traceDamage(ctx, pg.Pool, pg.Damage)
	}
}

// traceDamage restates damage to parts in terms of the objects that users know.
func (c *Client) traceDamage(ctx context.Context, pool string, list []rados.Damage) {
	ctx, cancel := context.WithTimeout(ctx, traceWait)
	defer cancel()
	for i := range list {
		d := &list[i]
		owner, part := namespaces.CutAnnex(d.Namespace, osdproto.PartsNamespace)
		if !part {
			continue
		}
		d.Part, d.Namespace, d.Name = d.Name, "", ""
		if in := c.mons.Map().PoolNamed(pool); in != nil {
			(&Pool{client: c, id: in.ID, name: pool, namespace: owner}).tracePart(ctx, d)
		}
	}
}

// tracePart leaves d without a name if it cannot tell what the part is to its head.
func (p *Pool) tracePart(ctx context.Context, d *rados.Damage) {
	value, err := p.parts().GetXattr(ctx, d.Part, headXattr)
	// A part that only snapshots have stays until they go, so it is no garbage.
	d.Garbage = errors.Is(err, fs.ErrNotExist) && !d.InSnapshot
	r := codec.NewReader(value)
	namespace, name := r.String(rados.MaxNamespace), r.String(rados.MaxName)
	id, number, _ := strings.Cut(d.Part, ".")
	n, badNumber := strconv.ParseInt(number, 10, 64)
	if err != nil || r.End() != nil || badNumber != nil {
		return
	}
	var l layout
	steps := newRead(nil)
	defer steps.recycle()
	_, err = p.in(namespace).read(ctx, name, steps, func(h head, _ []byte) error {
		l = h.layout
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	d.Namespace, d.Name = namespace, name
	if d.Garbage = l.id.String() != id; !d.Garbage {
		d.Offset += n * l.partSize
	}
}
