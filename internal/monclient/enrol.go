package monclient

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// CreateKey makes a key, and returns it once Map lists it. It sets req.Public.
func (c *Client) CreateKey(ctx context.Context, req monproto.CreateKey) (*auth.Keys, error) {
	secret := auth.NewSecret()
	req.Public = secret.Public()
	rep, err := call(ctx, c, monproto.CreateKeyCall, req)
	if err == nil {
		err = c.WaitEpoch(ctx, rep.Epoch)
	}
	if err != nil {
		return nil, err
	}
	return secret.With(rep.Chain)
}

// SetKey returns once the client has a map with the change.
func (c *Client) SetKey(ctx context.Context, req monproto.SetKey) error {
	_, err := call(ctx, c, monproto.SetKeyCall, req)
	if err == nil {
		_, err = c.Refresh(ctx)
	}
	return err
}

// RevokeKey returns the epoch from which a key is refused.
func (c *Client) RevokeKey(ctx context.Context, serial clustermap.KeySerial) (rados.Epoch, error) {
	rep, err := call(ctx, c, monproto.RevokeKeyCall, monproto.RevokeKey{Serial: serial})
	switch own := serial == c.keys.Identity().Serial(); {
	case own && errors.Is(err, rados.Revoked): // The connection was closed ahead of the answer.
		err = nil
	case !own && err == nil: // A revoked key gets no more maps.
		err = c.WaitEpoch(ctx, rep.Epoch)
	}
	return rep.Epoch, err
}

// CreateToken makes a token with which one host can join.
func (c *Client) CreateToken(ctx context.Context, role monproto.JoinRole, life time.Duration) (auth.Token, monproto.TokenInfo, error) {
	m, err := c.Refresh(ctx)
	if err != nil {
		return auth.Token{}, monproto.TokenInfo{}, err
	}
	token := c.keys.NewToken(m.MonAddrs())
	info, err := call(ctx, c, monproto.CreateTokenCall, monproto.CreateToken{Public: token.Public(), Role: role, Life: life})
	return token, info, err
}

// Tokens lists the tokens.
func (c *Client) Tokens(ctx context.Context) (monproto.Tokens, error) {
	return call(ctx, c, monproto.ListTokensCall, monproto.None{})
}

// RevokeToken makes a token useless.
func (c *Client) RevokeToken(ctx context.Context, token clustermap.PublicKey) error {
	_, err := call(ctx, c, monproto.RevokeTokenCall, monproto.RevokeToken{Public: token})
	return err
}

// AddOSD returns the key of a new OSD. The same secret gives the same id.
func (c *Client) AddOSD(ctx context.Context, host string, secret auth.Secret) (*auth.Keys, error) {
	rep, err := call(ctx, c, monproto.AddOSDCall, monproto.AddOSD{Host: host, Public: secret.Public()})
	if err != nil {
		return nil, err
	}
	return secret.With(rep.Chain)
}

// PreviewOSDs says what new OSDs would move.
func (c *Client) PreviewOSDs(ctx context.Context, req monproto.NewOSDs) (rados.Change, error) {
	return call(ctx, c, monproto.PreviewOSDsCall, req)
}

// AddMon returns what a new monitor needs. The same key gives the same id.
func (c *Client) AddMon(ctx context.Context, req monproto.AddMon) (monproto.AddMonReply, error) {
	return call(ctx, c, monproto.AddMonCall, req)
}

// RemoveMon removes a monitor for good.
func (c *Client) RemoveMon(ctx context.Context, req monproto.RemoveMon) error {
	_, err := change(ctx, c, monproto.RemoveMonCall, req)
	return err
}

// RemoveHost removes all that the cluster has of a host.
func (c *Client) RemoveHost(ctx context.Context, req monproto.RemoveHost) (monproto.HostRemoval, error) {
	removal, err := call(ctx, c, monproto.RemoveHostCall, req)
	if err == nil {
		err = c.WaitEpoch(ctx, removal.Epoch)
	}
	return removal, err
}
