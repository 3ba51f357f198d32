package librados

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/quota"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/rados"
)

// Pool gives access to the objects in one namespace of a pool. It never changes,
// is safe for concurrent use, and needs no closing. If the pool is removed, its
// calls fail with ErrNoPool, even when a new pool takes the name.
type Pool struct {
	client    *Client
	id        rados.PoolID
	name      string
	namespace string
	session   rados.SessionID
	setName   string
	set       clustermap.SnapSet
	snap      rados.SnapID
	// ownSession marks the session of a striped write, which must not need a monitor.
	ownSession bool
}

// A PoolOption chooses which objects a Pool reaches, and how.
type PoolOption func(*poolSettings) error

// poolSettings is a Pool that is not in use yet. So no caller can apply an option
// to one that is.
type poolSettings Pool

// InNamespace selects a namespace. Each has its own set of objects, and needs no
// creating. A name has up to 255 bytes, the first of which is not zero. The
// empty name is the default.
func InNamespace(namespace string) PoolOption {
	return func(p *poolSettings) error {
		if len(namespace) > rados.MaxNamespace {
			return rados.Errorf(rados.TooLarge, "the namespace has %d bytes; the limit is 255 bytes", len(namespace))
		}
		if strings.HasPrefix(namespace, namespaces.Reserved) {
			return invalid("namespaces that start with a zero byte are reserved; choose another name")
		}
		p.namespace = namespace
		return nil
	}
}

// InSession makes every op part of a session of the same client, so that it
// fails with ErrFenced once the session is fenced.
func InSession(s *Session) PoolOption {
	return func(p *poolSettings) error {
		if s == nil || s.client != p.client {
			return invalid("the session is not one of this client's")
		}
		p.session = s.id
		return nil
	}
}

// refreshWait bounds how long a name that the map lacks is checked with the monitors.
const refreshWait = 5 * time.Second

// Pool returns the pool of that name, or ErrNoPool.
func (c *Client) Pool(ctx context.Context, name string, opts ...PoolOption) (*Pool, error) {
	pool, err := c.findPool(ctx, name)
	if err != nil {
		return nil, &OpError{Op: "open pool", Pool: name, Err: err}
	}
	p := &Pool{client: c, id: pool.ID, name: name}
	c.collector.watch(p, 0)
	return p.With(opts...)
}

func (c *Client) findPool(ctx context.Context, name string) (*clustermap.Pool, error) {
	if ctx.Err() != nil {
		return nil, osdclient.Interruption(ctx, "")
	}
	if c.collector.life.Err() != nil {
		return nil, ErrClosed
	}
	if pool := c.mons.Map().PoolNamed(name); pool != nil {
		return pool, nil
	}
	brief, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	_, err := c.mons.Refresh(brief)
	switch pool := c.mons.Map().PoolNamed(name); {
	case pool != nil:
		return pool, nil
	case err == nil:
		return nil, noPool(c.mons.Map(), name)
	case ctx.Err() == nil && brief.Err() != nil:
		return nil, rados.Errorf(rados.NoPool, "no such pool as of epoch %d, and no quorum of monitors answers to tell of a newer one", c.mons.Map().Epoch)
	}
	return nil, monError(err)
}

func noPool(m *clustermap.Map, name string) error {
	var names []string
	for i := range m.Pools {
		names = append(names, m.Pools[i].Name)
	}
	return rados.Errorf(rados.NoPool, "no such pool%s", suggest.Hint(name, names))
}

// With returns a Pool that differs from p by opts.
func (p *Pool) With(opts ...PoolOption) (*Pool, error) {
	q := *p
	for _, opt := range opts {
		if err := opt((*poolSettings)(&q)); err != nil {
			return nil, &OpError{Op: "open pool", Pool: p.Name(), Err: err}
		}
	}
	q.set = clustermap.SetOf(q.namespace, q.setName)
	return &q, nil
}

// Client returns the client that p belongs to.
func (p *Pool) Client() *Client { return p.client }

// ID returns the pool's number, which outlasts a rename and is never used again.
func (p *Pool) ID() rados.PoolID { return p.id }

// Name returns the pool's present name, or once it is removed, the one that it was opened by.
func (p *Pool) Name() string {
	if pool := p.client.mons.Map().Pool(p.id); pool != nil {
		return pool.Name
	}
	return p.name
}

// Namespace returns the namespace that p reaches.
func (p *Pool) Namespace() string { return p.namespace }

// Location is where an object is, or would be. For a striped object it is that of
// the head; the parts are spread over the pool.
type Location struct {
	Epoch   rados.Epoch   // Of the map that this was computed from.
	Hash    rados.Hash    // The object's position in the pool, which no split or merge changes.
	PG      rados.PGID    // The one whose range has Hash at Epoch.
	OSDs    []rados.OSDID // Where the copies belong, whether those OSDs are up or not.
	Primary rados.OSDID   // rados.NoOSD if none that could lead the PG is up.
	// PrimaryUpFrom is when Primary last booted, so it tells a restart from a silence.
	PrimaryUpFrom rados.Epoch
}

// Locate computes an object's location from the client's map. It asks nobody, and
// so does not tell whether the object exists.
func (p *Pool) Locate(name string) (Location, error) {
	req := p.request(osdproto.Read, name)
	if err := req.Check(); err != nil {
		return Location{}, p.fail("locate", name, err)
	}
	m := p.client.mons.Map()
	pool := m.Pool(p.id)
	if pool == nil {
		return Location{}, p.fail("locate", name, ErrNoPool)
	}
	pg := pool.PGOf(req.Key.Hash)
	at := Location{Epoch: m.Epoch, Hash: req.Key.Hash, PG: pg, OSDs: slices.Clone(m.Placement(pg)), Primary: m.Primary(pg)}
	if osd := m.OSD(at.Primary); osd != nil {
		at.PrimaryUpFrom = osd.UpFrom
	}
	return at, nil
}

// in returns p in another namespace, which may be a reserved one.
func (p *Pool) in(namespace string) *Pool {
	q := *p
	q.namespace = namespace
	return &q
}

// annex returns p in the reserved namespace of some kind that belongs to its own.
func (p *Pool) annex(kind string) *Pool { return p.in(namespaces.Annex(kind, p.namespace)) }

func (p *Pool) place() namespaces.Place { return namespaces.PlaceOf(p.id, p.namespace) }

// at returns p at another snapshot, or with zero in the present.
func (p *Pool) at(snap rados.SnapID) *Pool {
	q := *p
	q.snap = snap
	return &q
}

func (p *Pool) checkWritable() error {
	if p.snap != 0 {
		return invalid("a snapshot can only be read")
	}
	return nil
}

// bare returns p outside any session, set or snapshot.
func (p *Pool) bare() *Pool {
	return &Pool{client: p.client, id: p.id, name: p.name, namespace: p.namespace}
}

func (p *Pool) request(kind osdproto.OpKind, name string) osdclient.Request {
	return osdclient.Request{
		Op:           osdproto.Op{Kind: kind, Session: p.session, Pool: p.id, Key: object.NewKey(p.namespace, name), Set: p.set, Snap: p.snap},
		MapEpochOnly: p.ownSession,
	}
}

// send checks the limits and runs an op. The cluster's verdict is in the reply.
func (p *Pool) send(ctx context.Context, req *osdclient.Request) (*osdproto.Reply, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	reply, err := p.client.osds.Do(ctx, req)
	if err == nil && reply.Code == rados.Corrupt {
		p.adviseOnDamage(reply)
	}
	if err == nil && reply.Code == rados.OverQuota {
		if pool := p.client.mons.Map().Pool(p.id); pool != nil {
			reply.Detail = quota.Cause(pool) + "; " + quota.Next(pool)
		}
	}
	if err == nil && reply.Code == rados.OK && !slices.EqualFunc(req.Queries, reply.Answers, fits) {
		reply.Data.Release()
		return nil, rados.Errorf(rados.Unsupported, "the OSD's %d answers do not fit the %d queries", len(reply.Answers), len(req.Queries))
	}
	return reply, err
}

func fits(q osdproto.Query, a osdproto.Answer) bool {
	if q.Kind != osdproto.GetSparse {
		return true
	}
	for _, e := range a.Extents {
		if a.Len -= e.Len; a.Len < 0 {
			return false
		}
	}
	return a.Len == 0
}

// run is send with the verdict as an error.
func (p *Pool) run(ctx context.Context, req *osdclient.Request) (*osdproto.Reply, error) {
	reply, err := p.send(ctx, req)
	if err != nil {
		return nil, err
	}
	return reply, osdclient.ReplyError(reply)
}

// fail names the call in err, unless that is nil.
func (p *Pool) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &OpError{Op: op, Pool: p.Name(), Namespace: p.namespace, Object: name, Err: err}
}
