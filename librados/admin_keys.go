package librados

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/rados"
)

// A KeyOption changes a call on keys.
type KeyOption func(*keySettings)

type keySettings struct {
	admin   bool
	gateway bool
	grants  []Grant
}

// Grant opens a pool to a key. It follows the pool through a rename, and does not
// pass to a new pool of the same name.
type Grant struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	Pool string // Its name. It must exist when the key is made.
	// Namespace, unless it is nil, limits the grant to one namespace with its striped
	// objects, locks and images.
	Namespace *string
	ReadOnly  bool // Writes give fs.ErrPermission, unless another grant allows them.
}

// KeyGrants adds to what a new key may reach.
func KeyGrants(grants ...Grant) KeyOption {
	return func(s *keySettings) { s.grants = append(s.grants, grants...) }
}

// KeyAdmin makes a key that may do everything, and takes no grants.
func KeyAdmin() KeyOption { return func(s *keySettings) { s.admin = true } }

// KeyS3Gateway also lets a new key read the secrets of all the cluster's access keys.
func KeyS3Gateway() KeyOption { return func(s *keySettings) { s.gateway = true } }

// CheckWrite gives fs.ErrPermission unless the client's key may write p's namespace.
// It asks no daemon, so a server can tell at its start.
func (p *Pool) CheckWrite() error {
	m := p.client.mons.Map()
	return new(auth.RightsOf(m, p.client.keys.Identity())).Check(m, auth.Write, namespaces.PlaceOf(p.id, p.namespace))
}

// Key describes a key that is good. It holds no secret.
type Key struct {
	Name   string        // What RevokeKey and SetKey take, and Top shows.
	Role   rados.KeyRole // Only a client's reach depends on Grants.
	Host   string        // The host that got it by joining, if any.
	Grants []Grant       // Of a client. Those of pools that were removed are left out.
	Cap    rados.Cap     // For all its holders together; see SetKey.

	S3Gateway bool // It was made with KeyS3Gateway.
}

// CreateKey makes a key, and returns what ConnectConfig needs to use it. That is the
// only copy of its secret, which the cluster never sees. A name that is taken gives
// fs.ErrExist.
func (c *Client) CreateKey(ctx context.Context, name string, opts ...KeyOption) (Config, error) {
	config, err := c.createKey(ctx, name, opts)
	return config, adminError(err, "create key %s", printable(name))
}

func (c *Client) createKey(ctx context.Context, name string, opts []KeyOption) (Config, error) {
	var s keySettings
	for _, opt := range opts {
		opt(&s)
	}
	req := monproto.CreateKey{Name: name, Role: rados.KeyClient, S3Gateway: s.gateway}
	if s.admin {
		req.Role = rados.KeyAdmin
	}
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return Config{}, err
	}
	for _, g := range s.grants {
		pool := m.PoolNamed(g.Pool)
		if pool == nil {
			return Config{}, &OpError{Op: "find pool", Pool: g.Pool, Err: noPool(m, g.Pool)}
		}
		req.Grants = append(req.Grants, clustermap.Grant{Pool: pool.ID, Namespace: g.Namespace, ReadOnly: g.ReadOnly})
	}
	keys, err := c.mons.CreateKey(ctx, req)
	if err != nil {
		return Config{}, err
	}
	return Config{Monitors: c.mons.Map().MonAddrs(), Key: string(keys.Credentials())}, nil
}

// Keys lists the keys that are good, oldest first.
func (c *Client) Keys(ctx context.Context, _ ...KeyOption) ([]Key, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, adminError(err, "list the keys")
	}
	keys := make([]Key, len(m.Keys))
	for i, k := range m.Keys {
		keys[i] = Key{Name: k.Name, Role: k.Role, Host: k.Host, Cap: k.Cap, S3Gateway: k.S3Gateway}
		for _, g := range k.Grants {
			if g.Namespace != nil {
				g.Namespace = new(*g.Namespace) // The map's is shared.
			}
			if pool := m.Pool(g.Pool); pool != nil {
				keys[i].Grants = append(keys[i].Grants, Grant{Pool: pool.Name, Namespace: g.Namespace, ReadOnly: g.ReadOnly})
			}
		}
	}
	return keys, nil
}

// SetKey caps what all the holders of a key may do together, from now on. The
// properties are max_iops and max_bandwidth, as in SetPool. An unknown key gives fs.ErrNotExist.
func (c *Client) SetKey(ctx context.Context, name, property, value string, _ ...KeyOption) error {
	change, err := poolprop.ParseCap(property, value)
	if err != nil {
		return err
	}
	k, err := c.latestKey(ctx, name)
	if err == nil {
		err = c.mons.SetKey(ctx, monproto.SetKey{Serial: k.Serial, SetCap: change})
	}
	return adminError(err, "change key %s", printable(name))
}

func (c *Client) latestKey(ctx context.Context, name string) (*clustermap.Key, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if k := m.KeyNamed(name); k != nil {
		return k, nil
	}
	return nil, rados.Errorf(rados.NoObject, "no such key; `shoal key ls` lists the keys")
}

// RevokeKey makes a key useless for good, or gives fs.ErrNotExist. The daemons close
// its connections, and its clients' calls fail with fs.ErrPermission. It waits up to
// 2 seconds for the OSDs that serve the key's pools to know.
func (c *Client) RevokeKey(ctx context.Context, name string, _ ...KeyOption) error {
	return adminError(c.revokeKey(ctx, name), "revoke key %s", printable(name))
}

func (c *Client) revokeKey(ctx context.Context, name string) error {
	k, err := c.latestKey(ctx, name)
	if err != nil {
		return err
	}
	if _, err := c.mons.RevokeKey(ctx, k.Serial); err != nil {
		return err
	}
	c.tellOSDs(ctx, k)
	return nil
}

// tellWait bounds the wait for OSDs, which hear from the monitors in any case.
const tellWait = 2 * time.Second

// tellOSDs returns once each OSD that leads a PG in k's reach has the client's map.
func (c *Client) tellOSDs(ctx context.Context, k *clustermap.Key) {
	ctx, cancel := context.WithTimeout(ctx, tellWait)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(parallelProbes)
	m, told := c.mons.Map(), map[rados.OSDID]bool{rados.NoOSD: true}
	for _, pool := range m.Pools {
		if k.Role != rados.KeyAdmin && !slices.ContainsFunc(k.Grants, func(g clustermap.Grant) bool { return g.Pool == pool.ID }) {
			continue
		}
		for i := range pool.PGs() {
			if pg := pool.PG(i); !told[m.Primary(pg)] {
				told[m.Primary(pg)] = true
				g.Go(func() error { return c.osds.Probe(ctx, pg) })
			}
		}
	}
	_ = g.Wait() // The key is revoked all the same.
}

// An AuditOption changes what Audit returns.
type AuditOption func(*auditSettings)

type auditSettings struct{ last int }

// AuditLast keeps only the latest n entries.
func AuditLast(n int) AuditOption { return func(s *auditSettings) { s.last = max(n, 0) } }

// Audit returns the latest 4,096 changes that admins and hosts have asked for, oldest first.
func (c *Client) Audit(ctx context.Context, opts ...AuditOption) ([]rados.AuditEntry, error) {
	stored, err := c.mons.Audit(ctx)
	if err != nil {
		return nil, adminError(err, "read the audit log")
	}
	s := auditSettings{last: len(stored)}
	for _, opt := range opts {
		opt(&s)
	}
	entries := []rados.AuditEntry{}
	for _, e := range stored[max(0, len(stored)-s.last):] {
		entries = append(entries, rados.AuditEntry{
			Seq: e.Seq, Time: time.UnixMilli(e.Time), By: e.By, Change: e.Change, OK: !e.Failed, Result: e.Result, Count: e.Count,
		})
	}
	return entries, nil
}
