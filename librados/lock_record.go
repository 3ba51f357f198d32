package librados

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// A lock is an object in a reserved namespace. Its omap has two keys for each holder,
// which end in the holder's session: a claim, and a count of its renewals. These
// are their first letters. Claims sort last, and exclusive ones last of all.
const (
	beatPrefix      = "b"
	sharedPrefix    = "s"
	exclusivePrefix = "x"
)

const claimFormat = formats.Lock

// Holder is one who holds a lock, or did and has yet to be found dead.
type Holder struct {
	Session rados.SessionID // What BreakLock takes, and fences.
	Label   string          // From LockLabel. By default it names the process and its host.
	Shared  bool            // Others may hold the lock too, if they also share it.
	TTL     time.Duration   // How long it must go without renewing before it can lose the lock.
}

// claim is a holder's record.
type claim struct {
	Holder
	revoked bool   // It can no longer be renewed, and has run out or was broken.
	beat    string // Empty before the first renewal.
}

func (c *claim) key() string {
	if c.Shared {
		return fmt.Sprintf("%s%016x", sharedPrefix, uint64(c.Session))
	}
	return fmt.Sprintf("%s%016x", exclusivePrefix, uint64(c.Session))
}

func (c *claim) beatKey() string { return beatPrefix + c.key()[1:] }

func (c *claim) encode() []byte {
	return codec.Bool(codec.Bytes(codec.Uint(codec.Uint(nil, claimFormat), c.TTL), c.Label), c.revoked)
}

func parseClaim(e Entry) (claim, error) {
	r := codec.NewReader(e.Value)
	format := r.Uint()
	c := claim{Holder: Holder{TTL: time.Duration(r.UpTo(uint64(maxLockTTL))), Label: r.String(maxLockLabel)}, revoked: r.Bool()}
	session, err := strconv.ParseUint(e.Key[min(1, len(e.Key)):], 16, 64)
	c.Session, c.Shared = rados.SessionID(session), e.Key < exclusivePrefix
	if err != nil || r.End() != nil || format != claimFormat || c.key() != e.Key {
		return claim{}, rados.Errorf(rados.Unsupported, "the lock is held in a way that this client does not know; upgrade it")
	}
	return c, nil
}

// lockRecord reaches the object of one lock.
type lockRecord struct {
	pool *Pool
	name string
}

func (p *Pool) lockRecord(name string) (lockRecord, error) {
	check := p.request(osdproto.Read, name)
	sum := sha256.Sum256(codec.Bytes(codec.Bytes(nil, p.namespace), name))
	return lockRecord{p.bare().annex(osdproto.LocksNamespace), hex.EncodeToString(sum[:])}, check.Check()
}

func (r lockRecord) in(session rados.SessionID) lockRecord {
	p := *r.pool
	p.session = session
	return lockRecord{&p, r.name}
}

func (r lockRecord) change(ctx context.Context, steps ...WriteOption) error {
	w := newWrite()
	defer w.recycle()
	w.add(steps)
	_, err := r.pool.write(ctx, r.name, w)
	return err
}

func (r lockRecord) claims(ctx context.Context) (claims []claim, err error) {
	beats := map[string]string{}
	for e, err := range r.pool.attrs(ctx, r.name, object.Omap) {
		if err != nil {
			return nil, err
		}
		if e.Key < sharedPrefix {
			beats[e.Key] = string(e.Value)
			continue
		}
		c, err := parseClaim(e)
		if err != nil {
			return nil, err
		}
		c.beat = beats[c.beatKey()]
		claims = append(claims, c)
	}
	return claims, nil
}

// enter adds a claim, or gives ErrGuard if another conflicts with it.
func (r lockRecord) enter(ctx context.Context, c *claim) error {
	conflicts := sharedPrefix
	if c.Shared {
		conflicts = exclusivePrefix
	}
	return r.in(c.Session).change(ctx, IfOmapEmpty(conflicts, ""), SetOmap(c.key(), c.encode()), SetOmap(c.beatKey(), nil))
}

// renew gives ErrGuard or ErrFenced if the claim has been revoked.
func (r lockRecord) renew(ctx context.Context, c *claim, beat uint64) error {
	return r.in(c.Session).change(ctx, IfOmap(c.key(), c.encode()), SetOmap(c.beatKey(), codec.Uint(nil, beat)))
}

// expire evicts a holder, unless it has renewed since c was read. Revoking comes
// before the fence: a renewal that slipped in between would have the holder count
// on another whole TTL.
func (r lockRecord) expire(ctx context.Context, c claim) error {
	if !c.revoked {
		c.revoked = true
		err := r.change(ctx, IfOmap(c.beatKey(), []byte(c.beat)), SetOmap(c.key(), c.encode()))
		if errors.Is(err, ErrGuard) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return r.evict(ctx, &c)
}

// evict drops a claim once its session is fenced. The next holder hears of the
// fence's epoch in the answer to its own claim.
func (r lockRecord) evict(ctx context.Context, c *claim) error {
	client := r.pool.client
	// A key that only reads here may well be able to fence elsewhere.
	if err := client.osds.Rights().Check(client.mons.Map(), auth.Write, r.pool.place()); err != nil {
		return err
	}
	if err := client.Fence(ctx, c.Session); err != nil {
		return err
	}
	return r.leave(ctx, c)
}

// leave drops a claim if it is there, and the object with the last one.
func (r lockRecord) leave(ctx context.Context, c *claim) error {
	err := r.change(ctx, IfOmapEmpty(sharedPrefix, c.key()), IfOmapEmpty(c.key()+"\x00", ""), Remove())
	if errors.Is(err, ErrGuard) {
		if err = r.change(ctx, RemoveOmap(c.key()), RemoveOmap(c.beatKey())); err == nil {
			err = r.change(ctx, IfOmapEmpty("", ""), Remove()) // The others may have left meanwhile.
		}
	}
	if errors.Is(err, ErrGuard) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// LockHolders lists the holders of a lock. It cannot tell whether they are alive.
func (p *Pool) LockHolders(ctx context.Context, name string, _ ...LockOption) ([]Holder, error) {
	r, err := p.lockRecord(name)
	var claims []claim
	if err == nil {
		claims, err = r.claims(ctx)
	}
	return holdersOf(claims), p.fail("list the holders of lock", name, err)
}

func holdersOf(claims []claim) (holders []Holder) {
	for _, c := range claims {
		holders = append(holders, c.Holder)
	}
	return holders
}

// BreakLock takes a lock from one holder without waiting for its TTL, or gives
// fs.ErrNotExist. The holder's session is fenced first, so it can write no more,
// but others may have the lock a moment before its Done channel closes.
func (p *Pool) BreakLock(ctx context.Context, name string, holder rados.SessionID, _ ...LockOption) error {
	return p.fail("break lock", name, p.breakLock(ctx, name, holder))
}

func (p *Pool) breakLock(ctx context.Context, name string, holder rados.SessionID) error {
	r, err := p.lockRecord(name)
	if err != nil {
		return err
	}
	claims, err := r.claims(ctx)
	if err != nil {
		return err
	}
	for _, c := range claims {
		if c.Session == holder {
			return r.evict(ctx, &c)
		}
	}
	return rados.Errorf(rados.NoObject, "session %016x does not hold it", uint64(holder))
}
