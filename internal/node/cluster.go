package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Init makes this host the first of a new cluster, and starts its monitor. An
// empty wire mode is the default, or whatever an earlier attempt chose.
func (n *Node) Init(ctx context.Context, wire rados.WireMode) error {
	if !exists(n.MonDir()) && !exists(n.Node.Client) && len(n.osds()) == 0 {
		if err := n.found(ctx, wire); err != nil {
			return err
		}
	}
	d, ok := n.Mon()
	if !ok || d.ID != 0 || d.Removed() {
		return n.errInCluster("a cluster")
	}
	c, err := conf.LoadMon(d.Dir)
	if err != nil {
		return err
	}
	if wire != "" && wire != c.Wire {
		return fmt.Errorf("this host has begun a cluster with wire mode %s; leave --wire out", c.Wire)
	}
	if err := n.Start(ctx, d); err != nil || exists(n.Node.Client) {
		return err
	}
	if c.CA == nil {
		return n.errInCluster("a cluster")
	}
	// This key cannot be revoked, so it is never stored.
	founder, err := c.CA.Issue(auth.Identity{Role: auth.Admin, Name: n.Host})
	if err != nil {
		return err
	}
	mons := monclient.New([]string{n.MonAddr()}, founder, nil)
	defer mons.Close()
	token, _, err := mons.CreateToken(ctx, monproto.JoinMon, 10*time.Minute)
	if err != nil {
		return err
	}
	if _, err := n.getKey(ctx, token); err != nil {
		return err
	}
	return mons.RevokeToken(ctx, token.Public()) // Nobody has seen it, so nobody should wonder about it.
}

func (n *Node) found(ctx context.Context, wire rados.WireMode) error {
	if err := n.checkFree(MonPort); err != nil {
		return err
	}
	ca, err := auth.NewCA(rados.NewUUID())
	if err != nil {
		return err
	}
	c := &conf.Mon{Cluster: ca.Cluster(), Monitors: []clustermap.Mon{{Addr: n.MonAddr()}}, Wire: wire, CA: ca}
	if c.Keys, err = ca.Issue(auth.MonIdentity(0)); err != nil {
		return err
	}
	_, err = n.placeMon(ctx, c, nil)
	return err
}

func (n *Node) errInCluster(which string) error {
	return fmt.Errorf(`this host is in %s already; to start afresh, run "shoal node stop" and move %s and %s away`, which, n.Dir, n.Node.Client)
}

func (n *Node) getKey(ctx context.Context, token auth.Token) (*auth.Keys, error) {
	keys, monitors, err := monclient.Join(ctx, token, n.Host, n.Secret)
	if err != nil {
		return nil, err
	}
	n.Progress()
	return keys, n.WriteClient(keys, monitors)
}

// Join gets this host its key, unless it has one that is good. An admin's key
// means that the host is to run a monitor, which is for AddMon.
func (n *Node) Join(ctx context.Context, token auth.Token) (*auth.Keys, error) {
	if c, err := conf.LoadMon(n.MonDir()); err == nil && !token.Admits(c.Keys) {
		return nil, n.errInCluster("another cluster")
	}
	for _, d := range n.osds() {
		if c, err := conf.LoadOSD(d.Dir); err == nil && !token.Admits(c.Keys) {
			return nil, n.errInCluster("another cluster")
		}
	}
	c, err := n.Client()
	switch {
	case errors.Is(err, conf.ErrNoClient):
		return n.getKey(ctx, token)
	case err != nil:
		return nil, err
	case !token.Admits(c.Keys):
		return nil, n.errInCluster("another cluster")
	}
	if gone, err := revoked(ctx, c.Keys, union(token.Monitors, c.Monitors)); err != nil {
		return nil, err
	} else if !gone {
		return c.Keys, n.PointAt(ctx, union(c.Monitors, token.Monitors))
	}
	// The host was removed. Whoever has its old secret must not share in its new key.
	n.Secret = auth.NewSecret()
	if err := n.Write(n.Dir); err != nil {
		return nil, err
	}
	if err := remove(n.Node.Client); err != nil {
		return nil, err
	}
	return n.getKey(ctx, token)
}

func revoked(ctx context.Context, keys *auth.Keys, monitors []string) (bool, error) {
	mons := monclient.New(monitors, keys, nil)
	defer mons.Close()
	switch err := mons.Connect(ctx); {
	case errors.Is(err, rados.Permission) && !errors.Is(err, auth.ErrOtherCluster):
		return true, nil
	case err != nil:
		return false, err
	}
	return mons.Map().KeyRevoked(keys.Identity().Serial()), nil
}
