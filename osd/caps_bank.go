package osd

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// A cap holds for the whole cluster because one OSD keeps its account. The others
// draw on that, a few milliseconds' worth at a time, and are told how long to wait
// first. So the rate goes wherever the load is, and nothing has to be divided up.
const (
	// capBurst is how much unused time an account may catch up on.
	capBurst = 200 * time.Millisecond
	// accountLife is how long an account is kept unused. A new one has no burst.
	accountLife = time.Minute
	// A keeper that does not answer within drawPatience is not asked for keeperRest.
	// Each OSD then allows itself an equal share.
	drawPatience = 500 * time.Millisecond
	keeperRest   = 2 * time.Second
	// maxDraw keeps sums of times from overflowing.
	maxDraw = 24 * time.Hour
)

// account is one limit of one cap. A new rate opens a new account, so that debts
// from a low one are not carried over.
type account struct {
	ofKey, bytes bool
	id           uint32 // A key's serial, or a pool's id.
	rate         int64
}

// current returns a with the rate that m gives it, which may be zero.
func (a account) current(m *clustermap.Map) account {
	var limit rados.Cap
	if k := m.Key(clustermap.KeySerial(a.id)); a.ofKey && k != nil {
		limit = k.Cap
	} else if p := m.Pool(rados.PoolID(a.id)); !a.ofKey && p != nil {
		limit = p.Cap
	}
	if a.rate = limit.IOPS; a.bytes {
		a.rate = limit.Bandwidth
	}
	return a
}

// keeper draws lots among the OSDs that are up, so that it changes only with its own state.
func (a account) keeper(m *clustermap.Map) (keeper rados.OSDID, up int) {
	keeper = rados.NoOSD
	var best uint64
	for i := range m.OSDs {
		if osd := &m.OSDs[i]; osd.Up {
			lot := (uint64(a.id)<<32 | uint64(uint32(osd.ID))) * 0x9e3779b97f4a7c15
			if lot = (lot ^ lot>>32) * 0xd6e8feb86659fd93; up == 0 || lot > best {
				keeper, best = osd.ID, lot
			}
			up++
		}
	}
	return keeper, up
}

// ledger has the time up to which each account is spent.
type ledger struct {
	mu    sync.Mutex
	spent map[account]pg.Time
}

// draw returns how long to wait before amount is used. Its own cost falls on the
// next draw, so an op of any size can pass.
func (l *ledger) draw(a account, amount float64, now pg.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, known := l.spent[a]
	if from = max(from, now-capBurst); !known {
		from = now
	}
	if l.spent == nil {
		l.spent = map[account]pg.Time{}
	}
	l.spent[a] = from + time.Duration(min(amount/float64(a.rate), maxDraw.Seconds())*float64(time.Second))
	return max(0, from-now)
}

func (l *ledger) sweep(now pg.Time) {
	l.drop(func(_ account, spent pg.Time) bool { return now > spent+accountLife })
}

func (l *ledger) drop(over func(account, pg.Time) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.spent, over)
}

// bank is an OSD's end of the draws, as a keeper and as one who asks.
type bank struct {
	kept, shares ledger

	mu      sync.Mutex
	buckets map[account]*bucket
	asked   map[uint64]chan time.Duration // At most one for each bucket.
	lastAsk uint64
}

// draw returns how long to wait before amount is used. b.turn is held.
func (o *daemon) draw(ctx context.Context, b *bucket, amount int64) time.Duration {
	if m := o.view.Load().m; m != b.m {
		keeper, up := b.keeper(m)
		if b.m, b.up = m, max(up, 1); keeper != b.keptBy {
			b.keptBy, b.silentAt = keeper, 0
		}
	}
	if b.keptBy == o.conf.ID || b.keptBy == rados.NoOSD {
		return o.bank.kept.draw(b.account, float64(amount), now())
	}
	if b.silentAt == 0 || now() > b.silentAt+keeperRest {
		if wait, ok := o.askKeeper(ctx, b, amount); ok {
			return wait
		}
		b.silentAt = now()
	}
	return o.bank.shares.draw(b.account, float64(amount)*float64(b.up), now())
}

func (o *daemon) askKeeper(ctx context.Context, b *bucket, amount int64) (wait time.Duration, ok bool) {
	k, answer := &o.bank, make(chan time.Duration, 1)
	k.mu.Lock()
	k.lastAsk++
	tag := k.lastAsk
	k.asked[tag] = answer
	k.mu.Unlock()
	defer func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.asked, tag)
	}()

	head := codec.Bool(codec.Bool(codec.Uint(nil, tag), b.ofKey), b.bytes)
	head = codec.Uint(codec.Uint(codec.Uint(head, b.id), b.rate), amount)
	if c := o.peers.link(o, b.keptBy, controlLane).send(wire.Frame{Type: drawFrame, Head: head}); c != nil {
		c.Flush()
	}
	select {
	case wait = <-answer:
		return wait, true
	case <-time.After(drawPatience):
	case <-ctx.Done():
	}
	return 0, false
}

// onDraw answers another OSD's draw.
func (p *peerConn) onDraw(c *wire.Conn, head []byte) error {
	r := codec.NewReader(head)
	tag, a, amount := r.Uint(), account{ofKey: r.Bool(), bytes: r.Bool(), id: r.Uint32(), rate: int64(r.UpTo(1<<63 - 1))}, r.Int()
	if a.rate == 0 {
		r.Fail()
	}
	if err := r.End(); err != nil {
		return err
	}
	p.head = codec.Uint(codec.Uint(p.head[:0], tag), p.o.bank.kept.draw(a, float64(amount), now()))
	if offer(c, wire.Frame{Type: drawnFrame, Head: p.head}) != nil {
		p.touch(c)
	}
	return nil
}

func (k *bank) onDrawn(head []byte) error {
	r := codec.NewReader(head)
	tag, wait := r.Uint(), time.Duration(r.Int())
	if err := r.End(); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if answer := k.asked[tag]; answer != nil {
		delete(k.asked, tag)
		answer <- wait
	}
	return nil
}
