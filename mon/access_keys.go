package mon

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

func (d *Monitor) accessKeyRoutes() {
	route(d, monproto.CreateAccessKeyCall, admins, d.createAccessKey)
	route(d, monproto.RotateAccessKeyCall, admins, d.rotateAccessKey)
	route(d, monproto.RemoveAccessKeyCall, admins, d.removeAccessKey)
	route(d, monproto.ListAccessKeysCall, clients, d.listAccessKeys)
	route(d, monproto.SyncAccessKeysCall, clients, d.syncAccessKeys)
}

func (d *Monitor) changeAccessKeys(ctx context.Context, cmd monstate.Command) (monproto.AccessKey, error) {
	r := d.node.propose(ctx, cmd)
	if r.Err == nil {
		var version uint64
		d.node.read(func(s *monstate.State) { version = s.AccessKeys().Version })
		d.gateways.await(ctx, version)
	}
	r.AccessKey.Secret = monproto.AccessSecret{}
	return r.AccessKey, r.Err
}

func (d *Monitor) createAccessKey(ctx context.Context, _ *wire.Conn, req monproto.CreateAccessKey) (monproto.AccessKey, error) {
	return d.changeAccessKeys(ctx, monstate.Command{CreateAccessKey: &req})
}

func (d *Monitor) rotateAccessKey(ctx context.Context, _ *wire.Conn, req monproto.RotateAccessKey) (monproto.AccessKey, error) {
	return d.changeAccessKeys(ctx, monstate.Command{RotateAccessKey: &req})
}

func (d *Monitor) removeAccessKey(ctx context.Context, _ *wire.Conn, req monproto.RemoveAccessKey) (monproto.None, error) {
	_, err := d.changeAccessKeys(ctx, monstate.Command{RemoveAccessKey: &req})
	return monproto.None{}, err
}

// mayReadAccessKeys goes by the map that the keys are read with, so that a key
// which is revoked while its call waits learns nothing newer.
func mayReadAccessKeys(m *clustermap.Map, c *wire.Conn) error {
	if err := auth.Vet(m, c.Peer(), c.PeerKey()); err != nil {
		return err
	}
	if k := m.Key(c.Peer().Serial()); c.Peer().Role == auth.Admin || k != nil && k.S3Gateway {
		return nil
	}
	return rados.Errorf(rados.Permission, "the key %s may not read S3 keys; an admin can make one that may with "+
		"`shoal key create NAME --pool POOL --s3-gateway --out FILE`", c.Peer().Name)
}

// readAccessKeys runs f on a state that has every change made before the call.
func (d *Monitor) readAccessKeys(ctx context.Context, c *wire.Conn, f func(*monstate.State) error) error {
	err := d.node.barrier(ctx)
	if err == nil {
		d.node.read(func(s *monstate.State) {
			if err = mayReadAccessKeys(s.Map(), c); err == nil {
				err = f(s)
			}
		})
	}
	return err
}

func (d *Monitor) listAccessKeys(ctx context.Context, c *wire.Conn, _ monproto.None) (keys []monproto.AccessKey, err error) {
	err = d.readAccessKeys(ctx, c, func(s *monstate.State) error {
		keys = slices.Clone(s.AccessKeys().Keys)
		return nil
	})
	for i := range keys {
		keys[i].Secret = monproto.AccessSecret{}
	}
	return keys, err
}

func (d *Monitor) syncAccessKeys(ctx context.Context, c *wire.Conn, req monproto.SyncAccessKeys) (rep monproto.AccessKeys, err error) {
	err = d.readAccessKeys(ctx, c, func(s *monstate.State) error {
		// While the state holds still, so that every later change waits for this gateway.
		d.gateways.note(req.Gateway, req.Have, c.Context().Done())
		rep = s.AccessKeys()
		return nil
	})
	if err != nil || rep.Version != req.Have {
		return rep, err
	}
	if rep.Keys = nil; !req.Wait {
		return rep, nil
	}
	hold, cancel := context.WithTimeout(ctx, monproto.Hold)
	defer cancel()
	for v := d.node.view.Load(); v.accessVersion <= req.Have; v = d.node.view.Load() {
		if !v.standing.Leading {
			return rep, nil
		}
		select {
		case <-v.changed:
		case <-hold.Done():
			return rep, nil
		}
	}
	req.Wait = false
	return d.syncAccessKeys(ctx, c, req)
}
