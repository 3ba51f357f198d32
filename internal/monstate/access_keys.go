package monstate

import (
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const keptAccessRequests = 1024

// accessKeys is the keys of S3 clients. They are not in the map, which every key may read.
type accessKeys struct {
	Changes uint64
	Keys    []monproto.AccessKey // Replaced and never changed, so readers may keep it.
	// The latest requests that took effect. Sent again, one must not bring back a
	// key that was removed since, or a secret that was replaced.
	Requests []rados.UUID
}

// AccessKeys returns the keys with their secrets. The caller must not change them.
func (s *State) AccessKeys() monproto.AccessKeys {
	return monproto.AccessKeys{Version: s.access.Changes + 1, Keys: s.access.Keys}
}

// AccessKey returns the key with this id, and its secret.
func (s *State) AccessKey(id string) (monproto.AccessKey, error) {
	if i := s.access.index(id); i >= 0 {
		return s.access.Keys[i], nil
	}
	return monproto.AccessKey{}, rados.Errorf(rados.NoObject, "there is no S3 key with the id %.40q; `shoal s3 key ls` lists the keys", id)
}

func (a *accessKeys) index(id string) int {
	return slices.IndexFunc(a.Keys, func(k monproto.AccessKey) bool { return k.ID == id })
}

func (a *accessKeys) replace(keys []monproto.AccessKey, request rados.UUID) {
	a.Changes, a.Keys = a.Changes+1, keys
	if request != (rados.UUID{}) {
		a.Requests = append(a.Requests[max(0, len(a.Requests)-keptAccessRequests+1):], request)
	}
}

// leap takes the version past any that the lost monitors gave a gateway. Going by
// the recovery's epoch, it does so too when one backup is recovered from twice.
func (a *accessKeys) leap(epoch rados.Epoch) { a.Changes += uint64(epoch) * epochMargin }

func (s *State) createAccessKey(req monproto.CreateAccessKey) (monproto.AccessKey, error) {
	if slices.Contains(s.access.Requests, req.Request) {
		return s.AccessKey(req.ID)
	}
	if err := clustermap.CheckKeyName(req.Name); err != nil {
		return monproto.AccessKey{}, err
	}
	// Commands take a key by its name or by its id, so no word may stand for two.
	taken := func(k monproto.AccessKey) bool {
		return k.Name == req.Name || k.ID == req.Name || k.ID == req.ID || k.Name == req.ID
	}
	switch {
	case len(req.ID) != monproto.AccessKeyIDLength || !alphanumeric(req.ID) || !alphanumeric(string(req.Secret[:])):
		return monproto.AccessKey{}, errAccessKeyForm
	case slices.ContainsFunc(s.access.Keys, taken):
		return monproto.AccessKey{}, rados.Errorf(rados.Exists, "there is an S3 key %q already; choose another name, or give it a new secret with `shoal s3 key rotate %[1]s`", req.Name)
	case len(s.access.Keys) >= monproto.MaxAccessKeys:
		return monproto.AccessKey{}, rados.Errorf(rados.TooLarge, "the cluster has %d S3 keys, which is the limit; remove some with `shoal s3 key rm`", monproto.MaxAccessKeys)
	}
	k := monproto.AccessKey{Name: req.Name, ID: req.ID, Secret: req.Secret, Created: s.now}
	s.access.replace(append(slices.Clip(s.access.Keys), k), req.Request)
	return k, nil
}

var errAccessKeyForm = rados.Errorf(rados.Invalid, "an S3 key has an id of %d letters and digits, and a secret of %d",
	monproto.AccessKeyIDLength, monproto.AccessSecretLength)

func alphanumeric(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool {
		return (c < '0' || c > '9') && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z')
	})
}

func (s *State) rotateAccessKey(req monproto.RotateAccessKey) (monproto.AccessKey, error) {
	k, err := s.AccessKey(req.ID)
	switch {
	case err != nil || slices.Contains(s.access.Requests, req.Request):
		return k, err
	case !alphanumeric(string(req.Secret[:])):
		return monproto.AccessKey{}, errAccessKeyForm
	}
	k.Secret = req.Secret
	keys := slices.Clone(s.access.Keys)
	keys[s.access.index(k.ID)] = k
	s.access.replace(keys, req.Request)
	return k, nil
}

func (s *State) removeAccessKey(req monproto.RemoveAccessKey) {
	if s.access.index(req.ID) >= 0 {
		s.access.replace(keep(s.access.Keys, func(k monproto.AccessKey) bool { return k.ID != req.ID }), rados.UUID{})
	}
}
