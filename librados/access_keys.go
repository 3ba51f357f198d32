package librados

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// AccessKey is what an S3 client signs its requests with. The monitors keep up to
// 4,096, for all pools. Printing or logging one leaves its secret out.
type AccessKey struct {
	Name    string    // Unique among access keys. Admins use it, and S3 clients use ID.
	ID      string    // 20 capitals and digits. It never changes.
	Secret  string    // 40 capitals and digits.
	Created time.Time // By a monitor's clock, to the millisecond.
}

// String gives the name and the id.
func (k AccessKey) String() string { return k.Name + " (" + k.ID + ")" }

// GoString is for the verb %#v.
func (k AccessKey) GoString() string {
	return fmt.Sprintf("librados.AccessKey{Name:%q, ID:%q}", k.Name, k.ID)
}

// LogValue is for log/slog.
func (k AccessKey) LogValue() slog.Value { return slog.StringValue(k.String()) }

func accessKeyOf(k monproto.AccessKey) AccessKey {
	key := AccessKey{Name: k.Name, ID: k.ID, Created: time.UnixMilli(k.Created)}
	if k.Secret != (monproto.AccessSecret{}) {
		key.Secret = string(k.Secret[:])
	}
	return key
}

// An AccessKeyOption changes a call on access keys.
type AccessKeyOption func(*accessKeySettings)

type accessKeySettings struct{ await bool }

// CreateAccessKey makes a key with a random id and secret. A name that is taken gives
// fs.ErrExist. Like the other changes of access keys it takes an admin's key, and
// waits up to 2 seconds for every gateway to know.
func (c *Client) CreateAccessKey(ctx context.Context, name string, _ ...AccessKeyOption) (AccessKey, error) {
	k, err := c.mons.CreateAccessKey(ctx, name)
	if err != nil {
		return AccessKey{}, adminError(err, "create S3 key %s", printable(name))
	}
	return accessKeyOf(k), nil
}

// RotateAccessKey gives the key with this name or id a new secret, and ends the old
// one. An unknown key gives fs.ErrNotExist.
func (c *Client) RotateAccessKey(ctx context.Context, key string, _ ...AccessKeyOption) (AccessKey, error) {
	k, err := c.findAccessKey(ctx, key)
	if err == nil {
		k, err = c.mons.RotateAccessKey(ctx, k)
	}
	if err != nil {
		return AccessKey{}, adminError(err, "rotate S3 key %s", printable(key))
	}
	return accessKeyOf(k), nil
}

// RemoveAccessKey removes the key with this name or id for good, or gives
// fs.ErrNotExist. Its buckets stay.
func (c *Client) RemoveAccessKey(ctx context.Context, key string, _ ...AccessKeyOption) error {
	k, err := c.findAccessKey(ctx, key)
	if err == nil {
		err = c.mons.RemoveAccessKey(ctx, k)
	}
	return adminError(err, "remove S3 key %s", printable(key))
}

func (c *Client) findAccessKey(ctx context.Context, key string) (monproto.AccessKey, error) {
	keys, err := c.mons.AccessKeys(ctx)
	if err != nil {
		return monproto.AccessKey{}, err
	}
	for _, k := range keys {
		if k.Name == key || k.ID == key {
			return k, nil
		}
	}
	return monproto.AccessKey{}, rados.Errorf(rados.NoObject, "no such key; `shoal s3 key ls` lists the keys")
}

// AccessKeys lists the keys without their secrets, oldest first. Like the other reads
// of access keys it takes an admin's key, or one made with KeyS3Gateway.
func (c *Client) AccessKeys(ctx context.Context, _ ...AccessKeyOption) ([]AccessKey, error) {
	listed, err := c.mons.AccessKeys(ctx)
	if err != nil {
		return nil, adminError(err, "list the S3 keys")
	}
	keys := make([]AccessKey, len(listed))
	for i, k := range listed {
		keys[i] = accessKeyOf(k)
	}
	return keys, nil
}

// AccessKeySet is all access keys at one moment, with their secrets. It never changes.
type AccessKeySet struct {
	holder  rados.UUID
	version uint64
	byID    map[string]*AccessKey // As pointers, which fmt does not follow.
}

// Lookup returns the key with this id, if there is one.
func (s *AccessKeySet) Lookup(id string) (AccessKey, bool) {
	if k := s.byID[id]; k != nil {
		return *k, true
	}
	return AccessKey{}, false
}

// Version is higher for a later set of the same cluster.
func (s *AccessKeySet) Version() uint64 { return s.version }

// AwaitAccessKeyChange has SyncAccessKeys wait a few seconds for a change, if there is none yet.
func AwaitAccessKeyChange() AccessKeyOption { return func(s *accessKeySettings) { s.await = true } }

// SyncAccessKeys returns the current keys. have is nil at first, and then the set that
// the caller goes by; while that is current, it is returned and no key is sent.
//
// It is for gateways, which call it in a loop with AwaitAccessKeyChange. For some
// seconds after each call, a change of the keys waits for the caller to come back with
// the new set, so that the change is in force when it returns.
func (c *Client) SyncAccessKeys(ctx context.Context, have *AccessKeySet, opts ...AccessKeyOption) (*AccessKeySet, error) {
	var s accessKeySettings
	for _, opt := range opts {
		opt(&s)
	}
	if have == nil {
		have = &AccessKeySet{holder: rados.NewUUID()}
	}
	rep, err := c.mons.SyncAccessKeys(ctx, monproto.SyncAccessKeys{Gateway: have.holder, Have: have.version, Wait: s.await})
	if err != nil {
		return nil, adminError(err, "read the S3 keys")
	}
	if rep.Version == have.version {
		return have, nil
	}
	set := &AccessKeySet{holder: have.holder, version: rep.Version, byID: make(map[string]*AccessKey, len(rep.Keys))}
	for _, k := range rep.Keys {
		set.byID[k.ID] = new(accessKeyOf(k))
	}
	return set, nil
}
