package osdproto

import (
	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
)

// Access is what o needs of its key. A reader may watch, and acknowledge a
// notice. Saying anything is writing, since programs act on what they are told.
func (o *Op) Access() auth.Access {
	switch o.Kind {
	case Read, List, Poll, Unwatch:
		return auth.Read
	case Respond:
		return o.Talk.Payload != ""
	default:
		return auth.Write
	}
}

// Place is the least place that holds all that o reads or changes.
func (o *Op) Place() namespaces.Place {
	if o.Key.Namespace != IntentsNamespace {
		return namespaces.PlaceOf(o.Pool, o.Key.Namespace)
	}
	if namespace, ok := o.intentsOwner(); ok {
		return namespaces.Place{Pool: o.Pool, Namespace: namespace}
	}
	return namespaces.Place{Pool: o.Pool, Whole: true}
}

// Permit refuses an op that has passed Check, unless a key may run it.
func (o *Op) Permit(m *clustermap.Map, r *auth.Rights) error {
	if r.Unlimited() || o.tidiesIntents() && len(r.PlacesIn(auth.Write, o.Pool)) > 0 {
		return nil
	}
	return r.Check(m, o.Access(), o.Place())
}

func (o *Op) onIntents() bool {
	return o.Key.Namespace == IntentsNamespace && o.Key.Name == IntentsObject && o.Set == 0 && o.Snap == 0 && !o.Backdate
}

// tidiesIntents is true of the two ops on the intents that can change nobody's.
func (o *Op) tidiesIntents() bool {
	return o.onIntents() && (o.Kind == Cancel || o.Kind == Write &&
		len(o.Guards) == 1 && o.Guards[0] == Guard{Kind: AttrsEmpty, Space: object.Omap} &&
		len(o.Effects) == 1 && o.Effects[0].Kind == object.Remove)
}

// intentsOwner returns the namespace to whose intents o is confined, if there is one.
func (o *Op) intentsOwner() (namespace string, ok bool) {
	if !o.onIntents() || len(o.Effects)+len(o.Queries) != 1 {
		return "", false
	}
	var key string
	if o.Kind == Write {
		e := &o.Effects[0]
		key, ok = e.Key, e.Space == object.Omap && (e.Kind == object.SetAttr || e.Kind == object.DeleteAttr)
	} else {
		q := &o.Queries[0]
		owner, _ := IntentOwner(q.Key)
		_, end := IntentKeys(owner)
		key, ok = q.Key, q.Space == object.Omap && (q.Kind == GetAttr || q.Kind == GetAttrs && q.End == end)
	}
	for _, g := range o.Guards {
		ok = ok && g.Kind == AttrIs && g.Space == object.Omap && g.Key == key
	}
	namespace, valid := IntentOwner(key)
	return namespace, ok && valid
}
