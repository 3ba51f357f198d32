package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// CreateKey lists an admin's or a client's key.
func (s *State) CreateKey(req monproto.CreateKey) (clustermap.Key, error) {
	if k := s.m.KeyNamed(req.Name); k != nil && k.Public == req.Public {
		return *k, nil
	}
	if err := s.checkGrants(req); err != nil {
		return clustermap.Key{}, err
	}
	return s.listKey(clustermap.Key{Name: req.Name, Role: req.Role, Public: req.Public, Grants: req.Grants, S3Gateway: req.S3Gateway && req.Role == rados.KeyClient})
}

func (s *State) checkGrants(req monproto.CreateKey) error {
	switch n := len(req.Grants); {
	case req.Role != rados.KeyAdmin && req.Role != rados.KeyClient:
		return rados.Errorf(rados.Invalid, "a key is for an admin or a client, not for %.20q", req.Role)
	case req.Role == rados.KeyAdmin && n > 0:
		return rados.Errorf(rados.Invalid, "an admin's key opens every pool, and cannot be limited")
	case req.Role == rados.KeyClient && n == 0:
		return rados.Errorf(rados.Invalid, "a client's key needs at least one pool")
	case n > rados.MaxGrants:
		return rados.Errorf(rados.TooLarge, "a key takes up to %d pools or namespaces, not %d", rados.MaxGrants, n)
	}
	for _, g := range req.Grants {
		if s.m.Pool(g.Pool) == nil {
			return rados.Errorf(rados.NoPool, "there is no pool %d; `shoal pool ls` lists the pools", g.Pool)
		}
		if g.Namespace != nil && len(*g.Namespace) > rados.MaxNamespace {
			return rados.Errorf(rados.TooLarge, "a namespace takes up to %d bytes, not %d", rados.MaxNamespace, len(*g.Namespace))
		}
		if p := g.Place(); !p.Whole && namespaces.PlaceOf(p.Pool, p.Namespace) != p {
			return rados.Errorf(rados.Invalid, "namespace %q holds what belongs to another; give the key that one", p.Namespace)
		}
	}
	return nil
}

// listKey gives k its serial and commits it.
func (s *State) listKey(k clustermap.Key) (clustermap.Key, error) {
	if err := clustermap.CheckKeyName(k.Name); err != nil {
		return clustermap.Key{}, err
	}
	switch {
	case s.m.KeyNamed(k.Name) != nil:
		return clustermap.Key{}, rados.Errorf(rados.Exists, "there is a key named %q already; choose another name, or first run `shoal key revoke %[1]s`", k.Name)
	case len(s.m.Keys) >= rados.MaxKeys:
		return clustermap.Key{}, rados.Errorf(rados.TooLarge, "the cluster has %d keys, which is the limit; revoke some", rados.MaxKeys)
	}
	k.Serial = s.m.LastKey + 1
	inc := s.increment()
	inc.Keys = []clustermap.Key{k}
	s.advance(inc)
	return k, nil
}

// SetKey returns an epoch in which a key has its new cap.
func (s *State) SetKey(req monproto.SetKey) (rados.Epoch, error) {
	was := s.m.Key(req.Serial)
	if was == nil {
		return 0, rados.Errorf(rados.NoObject, "there is no key %d; `shoal key ls` lists the keys", req.Serial)
	}
	k := *was
	switch k.Cap = req.Of(k.Cap); {
	case k.Cap.IOPS < 0 || k.Cap.Bandwidth < 0:
		return 0, rados.Errorf(rados.Invalid, "a cap cannot be negative")
	case k.Cap != was.Cap:
		inc := s.increment()
		inc.Keys = []clustermap.Key{k}
		s.advance(inc)
	}
	return s.m.Epoch, nil
}

// RevokeKey returns an epoch in which a key is refused.
func (s *State) RevokeKey(req monproto.RevokeKey) (rados.Epoch, error) {
	if req.Serial == 0 || req.Serial > s.m.LastKey {
		return 0, rados.Errorf(rados.Invalid, "there is no key %d; `shoal key ls` lists the keys", req.Serial)
	}
	if err := s.checkRevoke(s.m.Key(req.Serial)); err != nil {
		return 0, err
	}
	if s.m.Key(req.Serial) != nil {
		inc := s.increment()
		inc.RevokedKeys = []clustermap.KeySerial{req.Serial}
		s.advance(inc)
	}
	return s.m.Epoch, nil
}

// checkRevoke keeps a cluster of hosts from locking its admins out. A lab's admin is not listed.
func (s *State) checkRevoke(k *clustermap.Key) error {
	if k == nil || k.Role != rados.KeyAdmin || !slices.ContainsFunc(s.m.Mons, func(m clustermap.Mon) bool { return m.Host != "" }) {
		return nil
	}
	if slices.ContainsFunc(s.m.Keys, func(o clustermap.Key) bool { return o.Role == rados.KeyAdmin && o.Serial != k.Serial }) {
		return nil
	}
	return rados.Errorf(rados.Guard, "%q is the last admin's key; first make another with `shoal key create NAME --admin --out FILE`", k.Name)
}

// hostKey returns the key that a host got by joining, or nil.
func (s *State) hostKey(host string) *clustermap.Key {
	if k := s.m.KeyNamed(host); k != nil && k.Host == host {
		return k
	}
	return nil
}
