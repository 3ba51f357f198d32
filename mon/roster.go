package mon

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	minRedial = 10 * time.Millisecond
	maxRedial = time.Second

	// wordLife is how long a monitor's own word on its address outranks others'.
	wordLife = 5 * time.Second
	// maxPeers leaves room for monitors that a map which is behind does not list.
	maxPeers = 4 * monstate.MaxMons

	// Seeds are tried every second without a leader, and else every lazySeeds.
	lazySeeds    = 10
	seedPatience = 2 * time.Second
)

// roster holds the ways to the other monitors: those that the map lists, and
// those that have spoken, since this one's map may be old.
type roster struct {
	mu    sync.Mutex
	peers map[rados.MonID]*peer
	news  chan struct{} // There may be peers that nobody dials yet.
}

// peer is the way to another monitor.
type peer struct {
	id   rados.MonID
	conn atomic.Pointer[wire.Conn]
	back chan struct{} // It has dialled in or moved, so it is worth dialling at once.
	stop func()        // Nil until it is dialled. It belongs to keepPeers.

	metricsPort atomic.Uint32

	// The roster's lock guards these.
	addr    string // Where to dial.
	mapped  string // What the map said last.
	said    string // What it said itself, at saidAt.
	saidAt  time.Time
	abandon func() // Ends a dial of an address that is out of date.
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *roster) get(id rados.MonID) *peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[id]
}

func (r *roster) all() []*peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.peers))
}

// update runs f on a peer, which it adds if need be.
func (r *roster) update(id rados.MonID, f func(*peer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[id]
	if p == nil {
		if len(r.peers) >= maxPeers {
			return
		}
		p = &peer{id: id, back: make(chan struct{}, 1), abandon: func() {}}
		r.peers[id] = p
		nudge(r.news)
	}
	f(p)
}

func (p *peer) moveTo(addr string) {
	if addr != "" && addr != p.addr {
		p.addr = addr
		p.abandon()
		nudge(p.back)
	}
}

func (p *peer) spoke() bool { return p.said != "" && time.Since(p.saidAt) < wordLife }

// advertised is the address that a monitor has lately given for itself, if any.
func (d *Monitor) advertised(id rados.MonID) string {
	if id == d.node.id {
		return d.conf.Advertise
	}
	d.roster.mu.Lock()
	defer d.roster.mu.Unlock()
	if p := d.roster.peers[id]; p != nil && p.spoke() {
		return p.said
	}
	return ""
}

// keepPeers keeps a dialler for each peer, and stops the monitor once it is removed.
func (d *Monitor) keepPeers(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		v := d.node.view.Load()
		if v.m.MonRemoved(d.node.id) {
			d.retire()
		}
		for _, mon := range v.m.Mons {
			if mon.ID == d.node.id {
				continue
			}
			d.roster.update(mon.ID, func(p *peer) {
				if mon.Addr != p.mapped && !p.spoke() {
					p.moveTo(mon.Addr)
				}
				p.mapped = mon.Addr
			})
		}
		for _, p := range d.roster.all() {
			if p.stop == nil {
				life, stop := context.WithCancel(ctx)
				p.stop = stop
				wg.Go(func() { d.keepPeer(life, p) })
			}
			if v.m.MonRemoved(p.id) {
				p.stop()
				d.roster.mu.Lock()
				delete(d.roster.peers, p.id)
				d.roster.mu.Unlock()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-v.changed:
		case <-d.roster.news:
		}
	}
}

// keepPeer holds a connection to p until ctx ends.
func (d *Monitor) keepPeer(ctx context.Context, p *peer) {
	options := wire.DialOptions{Keys: d.keys, Want: auth.MonIdentity(p.id), Lane: raftLane}
	failing := false
	for delay := minRedial; ; delay = min(2*delay, maxRedial) {
		try, abandon := context.WithCancel(ctx)
		d.roster.mu.Lock()
		addr := p.addr
		p.abandon = abandon
		d.roster.mu.Unlock()
		conn, err := wire.Dial(try, addr, options, raftReceiver{d: d})
		switch {
		case err == nil:
			d.sendVitals(conn) // Before Raft's messages, so that the answers find their way.
			p.conn.Store(conn)
			context.AfterFunc(try, conn.Close)
			<-conn.Done()
			failing, delay = false, minRedial
		case !failing && try.Err() == nil:
			failing = true
			d.log.Info("cannot reach a monitor", "peer", p.id, "err", err)
			d.node.peerGone(ctx, p.id)
		}
		abandon()
		select {
		case <-ctx.Done():
			return
		case <-p.back:
		case <-time.After(delay):
		}
	}
}

// keepSeed swaps vitals with whatever monitor is at addr. That finds the others
// after all have moved, and tells one from before a recovery that it is removed.
func (d *Monitor) keepSeed(ctx context.Context, addr string) {
	for turn := 0; turn == 0 || sleep.Whole(ctx, time.Second); turn++ {
		v := d.node.view.Load()
		if v.standing.HasLeader && (turn%lazySeeds != 0 || slices.Contains(v.m.MonAddrs(), addr)) {
			continue
		}
		try, cancel := context.WithTimeout(ctx, seedPatience)
		conn, err := wire.Dial(try, addr, wire.DialOptions{Keys: d.keys, Want: auth.AnyMon(), Lane: raftLane}, raftReceiver{d: d, met: cancel})
		if err == nil {
			d.sendVitals(conn)
			context.AfterFunc(try, conn.Close)
			<-conn.Done()
		}
		cancel()
	}
}
