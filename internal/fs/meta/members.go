package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

// DefaultTTL is how long a mount may be silent before the others take over from it.
const DefaultTTL = 10 * time.Second

const beatsPerTTL = 5

var errLeft = errors.New("the file system has been unmounted")

// Member is a mount, for as long as it is not fenced. Leases and locks belong to one,
// and count only while its record exists.
type Member struct {
	ID MountID

	pool    *librados.Pool // In its session.
	session *librados.Session
	watch   *librados.Watch
}

// Mount is a member's record.
type Mount struct {
	ID    MountID
	Label string // Its host, process and mount point, by its own word.
	TTL   time.Duration
	Beat  uint64
}

func (m Mount) encode() []byte {
	return codec.Bytes(codec.Uint(codec.Uint(nil, m.Beat), m.TTL), m.Label)
}

const maxLabel = 1024

func decodeMount(e librados.Entry) (Mount, error) {
	r := codec.NewReader(e.Value)
	m := Mount{ID: MountID(numberIn(e.Key)), Beat: r.Uint(), TTL: time.Duration(r.Int()), Label: r.String(maxLabel)}
	if err := r.End(); err != nil {
		return m, damaged("record of a mount", err)
	}
	return m, nil
}

func mountKey(id MountID) string { return mountKeys + number(id) }

func (t *txn) isMember(id MountID) bool {
	if t.self != nil && id == t.self.ID {
		return true
	}
	// A record changes with every beat, so it would make a poor guard. But one that is
	// gone never comes back, so none is needed.
	if t.err != nil {
		return false
	}
	values, err := t.s.get(t.ctx, mountKey(id))
	t.err = err
	return len(values) > 0
}

// Presence says how a mount takes part.
type Presence struct {
	Where string // The mount point.
	TTL   time.Duration
	// Rarely has it beat, and look at the others, only as often as its own TTL needs.
	Rarely bool
	// Answer answers what another mount has passed to Ask.
	Answer func(ctx context.Context, question []byte) []byte
	// Departed is told that some mount is no longer a member.
	Departed func()
}

type membership struct {
	Presence
	label   string
	turn    chan struct{}             // Held while the member is replaced.
	trying  atomic.Pointer[time.Time] // Since when it has tried to reach the tree, if it is trying.
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Self is nil unless the Store has joined.
func (s *Store) Self() *Member { return s.member.Load() }

// Join makes the Store a member until Leave. If it is fenced meanwhile, it joins again
// as another.
func (s *Store) Join(ctx context.Context, p Presence) error {
	sibling := s.pool.Client().Sibling()
	talk, err := sibling.Pool(ctx, s.pool.Name(), librados.InNamespace(s.pool.Namespace()))
	if err != nil {
		return errors.Join(err, sibling.Close())
	}
	s.talk.Store(talk)
	host, _ := os.Hostname() // A label without it still serves.
	ms := &s.membership
	ms.Presence, ms.turn = p, make(chan struct{}, 1)
	ms.label = fmt.Sprintf("process %d on %s at %s", os.Getpid(), host, p.Where)
	ms.label = ms.label[:min(len(ms.label), maxLabel)]
	ms.life, ms.stop = context.WithCancel(context.Background())
	if err := s.enter(ctx); err != nil {
		ms.stop()
		s.talk.Store(nil)
		return errors.Join(err, sibling.Close())
	}
	mounts, _ := s.Mounts(ctx) // Or their silence counts from the next look.
	ms.workers.Go(func() { s.keepWatch(mounts) })
	return nil
}

func (s *Store) enter(ctx context.Context) (err error) {
	m := &Member{session: s.pool.Client().NewSession()}
	m.ID = m.session.ID()
	if m.pool, err = s.pool.With(librados.InSession(m.session)); err != nil {
		return err
	}
	if m.watch, err = cmp.Or(s.talk.Load(), s.pool).Watch(ctx, mailbox(m.ID)); err != nil {
		return err
	}
	if err := s.beat(ctx, m, 0); err != nil {
		return errors.Join(err, m.watch.Close())
	}
	s.member.Store(m)
	s.membership.workers.Go(func() { s.answer(m) })
	return nil
}

func (s *Store) beat(ctx context.Context, m *Member, n uint64) error {
	if err := s.opts.touching(ctx, true); err != nil {
		return err
	}
	record := Mount{Label: s.membership.label, TTL: s.membership.TTL, Beat: n}
	_, err := m.pool.Do(ctx, treeObject, librados.IfExists(), librados.SetOmap(mountKey(m.ID), record.encode()), librados.UseReserve())
	return err
}

// Rejoin fences a member and replaces it, unless that is done.
func (s *Store) Rejoin(ctx context.Context, fenced *Member) error {
	select {
	case s.membership.turn <- struct{}{}:
		defer func() { <-s.membership.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.Self() != fenced {
		return nil
	}
	if s.membership.life.Err() != nil {
		return errLeft
	}
	if err := s.Evict(ctx, fenced.ID); err != nil {
		return err
	}
	if err := s.enter(ctx); err != nil {
		return err
	}
	s.opts.Logger.Warn("other mounts took this one for dead; its locks and unsaved writes are lost, and it has joined again")
	_ = fenced.watch.Close() // It runs out anyway.
	return nil
}

// Evict fences a mount, and frees its leases and locks. If it is alive, it loses its
// unsaved writes and joins again.
//
// The record goes after the fence. A client that finds it gone has thereby heard of the
// fence's epoch, which its later ops carry, so no late write can overtake one of them.
func (s *Store) Evict(ctx context.Context, id MountID) error {
	if err := s.pool.Fence(ctx, id); err != nil {
		return err
	}
	return s.dropMount(ctx, id)
}

func (s *Store) dropMount(ctx context.Context, id MountID) error {
	return explain(s.change(ctx, s.pool, treeObject, librados.IfExists(), librados.UseReserve(), librados.RemoveOmap(mountKey(id))))
}

// Leave ends the membership. Unless all of the mount's writes have been answered, pass
// false for settled. If it fails, the others will take the mount for dead.
func (s *Store) Leave(ctx context.Context, settled bool) error {
	if s.Self() == nil {
		return nil
	}
	if talk := s.talk.Swap(nil); talk != nil {
		defer talk.Client().Close()
	}
	s.membership.stop()
	select {
	case s.membership.turn <- struct{}{}: // A Rejoin that has begun may still start a worker.
		<-s.membership.turn
	case <-ctx.Done():
		return ctx.Err()
	}
	s.membership.workers.Wait()
	m := s.Self()
	defer m.watch.Close()
	if err := m.session.Close(ctx); err != nil {
		return err
	}
	if !settled {
		return s.Evict(ctx, m.ID)
	}
	return s.dropMount(ctx, m.ID)
}

// Mounts lists the members, some of which may have died unnoticed.
func (s *Store) Mounts(ctx context.Context) (mounts []Mount, err error) {
	from, to := all(mountKeys)
	for e, err := range s.scan(ctx, from, to) {
		if err != nil {
			return nil, err
		}
		if len(e.Key) != len(mountKey(0)) {
			continue // No eviction would remove it. Fsck does.
		}
		m, err := decodeMount(e)
		if err != nil || m.TTL > MaxTTL {
			m = Mount{ID: m.ID} // A live one rewrites it, and answers meanwhile.
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// keepWatch shows that this mount is alive, and evicts those that do not. Silence counts
// only while the tree answers promptly, so an outage is nobody's death. Beats wait behind
// data on a slow link or under a cap, so a mount that answers a ping is not silent either,
// unless it says that it is cut off.
func (s *Store) keepWatch(first []Mount) {
	ms := &s.membership
	interval := min(ms.TTL, DefaultTTL) / beatsPerTTL // Others may have a shorter TTL.
	if ms.Rarely {
		interval = ms.TTL / beatsPerTTL
	}
	type sighting struct {
		beat     uint64
		silent   time.Duration
		answered *atomic.Bool // Set once it has been pinged in this silence.
	}
	last := map[MountID]sighting{}
	for _, m := range first {
		last[m.ID] = sighting{beat: m.Beat}
	}
	for n := uint64(1); sleep.For(ms.life, interval) == nil; n++ {
		start := time.Now()
		self := s.Self()
		// Leave lets a beat finish, since one that is cut short takes a fence to settle.
		beating, stopBeat := context.WithCancel(context.Background())
		unhook := context.AfterFunc(ms.life, func() { time.AfterFunc(time.Second, stopBeat) })
		err := s.beat(beating, self, n)
		unhook()
		stopBeat()
		if errors.Is(err, librados.ErrFenced) {
			err = s.Rejoin(ms.life, self)
		}
		var mounts []Mount
		if err == nil {
			mounts, err = s.Mounts(ms.life)
		}
		prompt, seen := time.Since(start) < 2*interval, make(map[MountID]sighting, len(mounts))
		// A fence needs the monitors. To wait for them would be to fall silent too.
		ctx, cancel := context.WithTimeout(ms.life, 2*interval)
		for _, m := range mounts {
			now := sighting{beat: m.Beat}
			before, known := last[m.ID]
			if known && before.beat == m.Beat && prompt && m.ID != s.Self().ID {
				answered := cmp.Or(before.answered, new(atomic.Bool))
				if now.answered = answered; !answered.Swap(false) {
					now.silent = before.silent + interval
				}
				ms.workers.Go(func() {
					ctx, cancel := context.WithTimeout(ms.life, 2*askTimeout)
					defer cancel()
					if alive, _ := s.ping(ctx, m.ID); alive { // A failure is no answer.
						answered.Store(true)
					}
				})
			}
			if seen[m.ID] = now; before.answered != nil && now.silent > 0 && now.silent >= m.TTL {
				s.opts.Logger.Warn("taking over from a mount that is silent", "mount", m.Label)
				err = errors.Join(err, s.Evict(ctx, m.ID))
			}
		}
		cancel()
		for id := range last {
			if _, stays := seen[id]; !stays && err == nil {
				ms.Departed()
			}
		}
		if last = seen; err != nil && ms.life.Err() == nil {
			s.opts.Logger.Warn("could not keep in touch with the other mounts", "err", err)
		}
	}
}
