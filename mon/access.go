package mon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// keyWait bounds the wait for the map that lists a new key.
const keyWait = 2 * time.Second

// vet lets a peer in only while its key is good.
func (d *Monitor) vet(c *wire.Conn) error {
	ctx, cancel := context.WithTimeout(c.Context(), keyWait)
	defer cancel()
	for current := false; ; {
		v := d.node.view.Load()
		err := auth.Vet(v.m, c.Peer(), c.PeerKey())
		switch {
		case !errors.Is(err, rados.Again):
			return err
		case current:
			return rados.Errorf(rados.Permission, "the cluster does not know the key %s, which is newer than the backup that its monitors were restored from; "+
				"an admin can make another with `shoal key create`", c.Peer().Name)
		case v.standing.Leading && d.node.barrier(ctx) == nil:
			if d.node.read(func(s *monstate.State) { current = s.Map().LastKey < c.Peer().Serial() }); current {
				continue
			}
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
			return err
		}
	}
}

// dropBanned closes the connections of keys that were revoked, and of OSDs that were removed.
func (d *Monitor) dropBanned(ctx context.Context) {
	var seen *clustermap.Map
	for {
		v := d.node.view.Load()
		if auth.MayBan(seen, v.m) {
			d.server.DropBanned(v.m)
		}
		seen = v.m
		select {
		case <-v.changed:
		case <-ctx.Done():
			return
		}
	}
}

func (d *Monitor) rights(c *wire.Conn) (*clustermap.Map, *auth.Rights) {
	m := d.node.view.Load().m
	return m, new(auth.RightsOf(m, c.Peer()))
}

// scopeFence keeps a fence to what its caller may write.
func (d *Monitor) scopeFence(c *wire.Conn, req *monproto.Fence) error {
	m, r := d.rights(c)
	if len(req.Scope) > rados.MaxGrants {
		return rados.Errorf(rados.TooLarge, "a fence names up to %d pools or namespaces, not %d", rados.MaxGrants, len(req.Scope))
	}
	for _, p := range req.Scope {
		if len(p.Namespace) > rados.MaxNamespace || p.Whole && p.Namespace != "" {
			return rados.Errorf(rados.Invalid, "a fence names either a whole pool or a namespace of up to %d bytes", rados.MaxNamespace)
		}
		if err := r.Check(m, auth.Write, p); err != nil {
			return err
		}
	}
	if len(req.Scope) == 0 && !r.Unlimited() {
		if req.Scope = r.Places(auth.Write); len(req.Scope) == 0 {
			return rados.Errorf(rados.Permission, "the key %s is read-only, and so cannot fence", c.Peer().Name)
		}
	}
	return nil
}

// maySnapshot keeps the snapshots of a whole pool, which hold on to everybody's
// data, to admins, and those of a set to the keys that may write it.
func (d *Monitor) maySnapshot(c *wire.Conn, pool rados.PoolID, set clustermap.SnapSet, of monproto.SetName) error {
	if set == 0 && c.Peer().Role != auth.Admin {
		return rados.Errorf(rados.Permission, "snapshots of a whole pool need %s, and this is the key of %v", admins.name, c.Peer())
	}
	place := namespaces.Place{Pool: pool, Whole: true}
	if of != (monproto.SetName{}) {
		if len(of.Namespace) > rados.MaxNamespace || set == 0 || clustermap.SetOf(of.Namespace, of.Name) != set {
			return rados.Errorf(rados.Invalid, "the snapshot set does not have the name that is given for it")
		}
		place = namespaces.PlaceOf(pool, of.Namespace)
	}
	m, r := d.rights(c)
	return r.Check(m, auth.Write, place)
}

// onlooker is what a caller may learn from reports. Those who look after the
// cluster see every pool's totals, and a client those of its own pools. Only a key
// that reads an object sees its name.
type onlooker struct {
	m      *clustermap.Map
	role   auth.Role
	rights *auth.Rights
}

func (d *Monitor) onlooker(c *wire.Conn) onlooker {
	m, r := d.rights(c)
	return onlooker{m, c.Peer().Role, r}
}

func (o onlooker) seesPool(id rados.PoolID) bool {
	return o.role != auth.Client || len(o.rights.PlacesIn(auth.Read, id)) > 0
}

func (o onlooker) checkPool(id rados.PoolID) error {
	if o.seesPool(id) {
		return nil
	}
	return o.rights.Check(o.m, auth.Read, namespaces.Place{Pool: id, Whole: true})
}

func (o onlooker) censorStatus(s *rados.Status) {
	s.Pools = slices.DeleteFunc(s.Pools, func(p rados.PoolStatus) bool { return !o.seesPool(p.ID) })
	for i := range s.Checks {
		if c := &s.Checks[i]; c.Name == checkObjectDamaged && !o.rights.Unlimited() {
			c.Cause, c.Next = "some objects have no intact copy in use", "run `shoal status` with an admin's key, which names them"
		}
	}
}

func (o onlooker) censorUsage(u *rados.Usage) {
	u.Pools = slices.DeleteFunc(u.Pools, func(p rados.PoolUsage) bool { return !o.seesPool(p.ID) })
}

func (o onlooker) censorPGs(pool rados.PoolID, pgs []rados.PGStatus) {
	for i := range pgs {
		pgs[i].Damage = slices.DeleteFunc(pgs[i].Damage, func(d rados.Damage) bool {
			return !o.rights.Allows(auth.Read, namespaces.PlaceOf(pool, d.Namespace))
		})
	}
}

// maxGuestFrame is ample for the one call that a guest has.
const maxGuestFrame = 4 << 10

// guestCalls keeps a token's holder from having the monitor allocate much.
type guestCalls struct{ wire.Handler }

func (g guestCalls) Admit(c *wire.Conn, typ uint8, size int) error {
	if size > maxGuestFrame {
		return fmt.Errorf("%w: %d bytes from the holder of a join token", wire.ErrBadFrame, size)
	}
	return g.Handler.Admit(c, typ, size)
}
