package monclient

import (
	"context"
	"crypto/rand"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// randomText gives capitals and digits, which no client, shell or URL has to quote.
// Each holds 5 bits.
func randomText(n int) (text string) {
	for len(text) < n {
		text += rand.Text()
	}
	return text[:n]
}

func newAccessSecret() monproto.AccessSecret {
	return monproto.AccessSecret([]byte(randomText(monproto.AccessSecretLength)))
}

// CreateAccessKey makes a key for an S3 client, and returns it with its secret.
func (c *Client) CreateAccessKey(ctx context.Context, name string) (monproto.AccessKey, error) {
	req := monproto.CreateAccessKey{Request: rados.NewUUID(), Name: name, ID: randomText(monproto.AccessKeyIDLength), Secret: newAccessSecret()}
	k, err := call(ctx, c, monproto.CreateAccessKeyCall, req)
	k.Secret = req.Secret
	return k, err
}

// RotateAccessKey returns a key with a new secret.
func (c *Client) RotateAccessKey(ctx context.Context, k monproto.AccessKey) (monproto.AccessKey, error) {
	req := monproto.RotateAccessKey{Request: rados.NewUUID(), Name: k.Name, ID: k.ID, Secret: newAccessSecret()}
	k, err := call(ctx, c, monproto.RotateAccessKeyCall, req)
	k.Secret = req.Secret
	return k, err
}

// RemoveAccessKey removes a key for good.
func (c *Client) RemoveAccessKey(ctx context.Context, k monproto.AccessKey) error {
	_, err := call(ctx, c, monproto.RemoveAccessKeyCall, monproto.RemoveAccessKey{Name: k.Name, ID: k.ID})
	return err
}

// AccessKeys lists the keys without their secrets.
func (c *Client) AccessKeys(ctx context.Context) ([]monproto.AccessKey, error) {
	return call(ctx, c, monproto.ListAccessKeysCall, monproto.None{})
}

// SyncAccessKeys returns all keys with their secrets, unless the caller has that version.
func (c *Client) SyncAccessKeys(ctx context.Context, req monproto.SyncAccessKeys) (monproto.AccessKeys, error) {
	return call(ctx, c, monproto.SyncAccessKeysCall, req)
}
