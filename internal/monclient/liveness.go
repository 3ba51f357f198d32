package monclient

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Offer takes a map that came from another daemon, if it is newer than Map.
func (c *Client) Offer(m *clustermap.Map) error {
	if m.Cluster != c.keys.Cluster() {
		return fmt.Errorf("it sent a map of cluster %v", m.Cluster)
	}
	return c.absorb(&monproto.Update{Map: m})
}

// Witness tells the leader what the caller holds against its peers. It counts
// only after a Boot.
func (c *Client) Witness(ctx context.Context, req monproto.Witness) error {
	req.UpFrom = rados.Epoch(c.upFrom.Load())
	_, err := call(ctx, c, monproto.WitnessCall, req)
	return err
}

// Admit asks what stands between the caller and its Boot.
func (c *Client) Admit(ctx context.Context, req monproto.Admit) (monproto.Admission, error) {
	return call(ctx, c, monproto.AdmitCall, req)
}

// Gossip asks each monitor that is connected, once, and returns the answers
// that come before ctx ends.
func (c *Client) Gossip(ctx context.Context) []monproto.GossipReply {
	var conns []*wire.Client
	c.mu.Lock()
	for _, l := range c.links {
		if l.conn != nil {
			conns = append(conns, l.conn)
		}
	}
	c.mu.Unlock()
	replies := make([]monproto.GossipReply, len(conns))
	var wg sync.WaitGroup
	for i, conn := range conns {
		wg.Go(func() {
			if reply, err := monproto.GossipCall.Call(ctx, conn, monproto.None{}); err == nil {
				replies[i] = reply
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(replies, func(r monproto.GossipReply) bool { return r.Key == nil })
}
