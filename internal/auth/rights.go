package auth

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// Access is what is done to objects.
type Access bool

// The kinds of access.
const (
	Read  Access = false
	Write Access = true
)

// Rights is what a key may do to objects. That never changes while the key is good.
type Rights struct {
	who    Identity
	all    bool
	grants []clustermap.Grant
}

// RightsOf looks a key up in a map, which may be nil. One that it lacks has no rights.
func RightsOf(m *clustermap.Map, who Identity) Rights {
	r := Rights{who: who, all: who.Role == Admin || who.Role == Client}
	if serial := who.Serial(); serial != 0 {
		var k *clustermap.Key
		if m != nil {
			k = m.Key(serial)
		}
		if r.all = k != nil && who.Role == Admin; k != nil {
			r.grants = k.Grants
		}
	}
	return r
}

// Unlimited reports whether the key reads and writes every pool.
func (r *Rights) Unlimited() bool { return r.all }

// Allows reports whether the key has an access to all of a place.
func (r *Rights) Allows(a Access, p namespaces.Place) bool {
	return r.all || slices.ContainsFunc(r.grants, func(g clustermap.Grant) bool { return gives(g, a) && p.Within(g.Place()) })
}

func gives(g clustermap.Grant, a Access) bool { return a == Read || !g.ReadOnly }

// Places lists where a key that is not Unlimited has an access.
func (r *Rights) Places(a Access) (places []namespaces.Place) {
	for _, g := range r.grants {
		if gives(g, a) {
			places = append(places, g.Place())
		}
	}
	return places
}

// PlacesIn lists where in one pool the key has an access. None lies within another.
func (r *Rights) PlacesIn(a Access, pool rados.PoolID) []namespaces.Place {
	if whole := (namespaces.Place{Pool: pool, Whole: true}); r.Allows(a, whole) {
		return []namespaces.Place{whole}
	}
	return slices.DeleteFunc(r.Places(a), func(p namespaces.Place) bool { return p.Pool != pool })
}

// Check is Allows with a refusal, which matches rados.Permission. m names the pool.
func (r *Rights) Check(m *clustermap.Map, a Access, p namespaces.Place) error {
	if r.Allows(a, p) {
		return nil
	}
	what := fmt.Sprintf("pool %d", p.Pool)
	if pool := m.Pool(p.Pool); pool != nil {
		what = fmt.Sprintf("pool %q", pool.Name)
	}
	switch partly := r.PlacesIn(Read, p.Pool); {
	case r.who.Role == Node:
		return rados.Errorf(rados.Permission, "%v is a host's key, which opens no data; use one from `shoal key create`", r.who)
	case r.Allows(Read, p):
		return rados.Errorf(rados.Permission, "the key %s is read-only in %s", r.who.Name, what)
	case len(partly) == 0:
	case p.Whole:
		what = "all of " + what
	case p.Namespace == "":
		what = fmt.Sprintf("the default namespace of %s; it opens namespace %.64q", what, partly[0].Namespace)
	default:
		what = fmt.Sprintf("namespace %.64q of %s", p.Namespace, what)
	}
	return rados.Errorf(rados.Permission, "the key %s does not open %s", r.who.Name, what)
}

// Vet says whether a map, which may be nil, lets in the holder of a key that the
// CA has signed. The error matches rados.Again if only a newer map can tell.
func Vet(m *clustermap.Map, who Identity, public clustermap.PublicKey) error {
	if who.Role == OSD && m != nil && m.Removed(rados.OSDID(who.ID)) {
		return rados.Errorf(rados.Removed, "%v was removed from the cluster; to use its disk again, format it as a new OSD", who)
	}
	serial := who.Serial()
	if serial == 0 {
		return nil
	}
	if m == nil || serial > m.LastKey {
		return rados.Errorf(rados.Again, "the daemon has no map that lists the key %s yet", who.Name)
	}
	// Monitors that are restored from a backup give serials out a second time.
	if k := m.Key(serial); k == nil || k.Public != public {
		return ErrRevoked(who)
	}
	return nil
}

// MayBan reports whether Vet may refuse someone under m whom it let in under old, which may be nil.
func MayBan(old, m *clustermap.Map) bool {
	revoked := func(m *clustermap.Map) int { return int(m.LastKey) - len(m.Keys) }
	return old == nil || revoked(m) != revoked(old) || len(m.RemovedOSDs) != len(old.RemovedOSDs)
}

// ErrRevoked is the refusal of a key that is no longer good.
func ErrRevoked(who Identity) error {
	return rados.Errorf(rados.Revoked, "the key %s was revoked; an admin can make another with `shoal key create`", who.Name)
}
