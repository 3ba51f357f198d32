package mon

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// Silence starts an election after 1 to 2 s. Ticks that a starved process
	// misses are dropped, which stretches that. A leader that is known to be
	// gone is replaced sooner: see hurry.
	tick          = 100 * time.Millisecond
	electionTicks = 10

	// heardTicks is how long a peer counts as reachable. It spans an election
	// timeout, since that is how often monitors without a leader talk.
	heardTicks = 25

	compactBytes = 4 << 20
)

// view is what a monitor serves without asking its Raft loop.
type view struct {
	m             *clustermap.Map
	standing      monproto.Standing
	lastEvent     uint64
	accessVersion uint64
	changed       chan struct{} // Closed when there is a newer view.
}

// proposal is the data of a log entry.
type proposal struct {
	Token   uint64 // Tells the proposer that the entry is its own.
	Command monstate.Command
}

// waiter is a request that waits for its entry, or for a read index, to be applied.
type waiter struct {
	index uint64 // Of a read, once Raft has confirmed it.
	done  chan monstate.Result
}

// node drives Raft and applies what it commits.
type node struct {
	id           rados.MonID
	log          *slog.Logger
	send         func(*pb.Message) bool // False if the message was dropped.
	compactEvery uint64                 // Entries between snapshots.
	space        *space
	now          func() int64 // Dates commands.
	calls        chan func()
	stopped      chan struct{}
	view         atomic.Pointer[view]
	flushTimes   prometheus.Histogram

	mu    sync.RWMutex // Only the loop writes state.
	state *monstate.State

	// The rest belongs to the loop.
	store       *store
	raft        *raft.RawNode
	applied     uint64
	appliedTerm uint64
	logBytes    int // Applied since the last snapshot.
	waiters     map[uint64]*waiter
	ticks       int
	heard       map[uint64]int // The tick of each peer's last message.
	hurryTerm   uint64
	hurryAt     int
	changingIn  uint64 // The term in which this monitor proposed a change of members that is not applied yet.
	ledAt       int    // The tick at which it last became the leader.
	replayed    bool   // The log that it started with is applied.
	full        bool   // It waits for space, and takes no part meanwhile.
}

func raftID(id rados.MonID) uint64 { return monstate.RaftID(id) }
func monID(id uint64) rados.MonID  { return rados.MonID(id - 1) }

func newNode(s *store, room *space, now func() int64, log *slog.Logger, send func(*pb.Message) bool, compactEvery uint64) (n *node, err error) {
	defer catchRaftFault(&err)
	n = &node{
		id: s.head.ID, log: log, send: send, compactEvery: compactEvery, store: s, space: room, now: now,
		calls: make(chan func(), 256), stopped: make(chan struct{}), flushTimes: newFlushTimes(),
		waiters: map[uint64]*waiter{}, heard: map[uint64]int{},
	}
	snap, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	if err := n.restore(snap); err != nil {
		return nil, err
	}
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        raftID(n.id),
		ElectionTick:              electionTicks,
		HeartbeatTick:             2,
		Storage:                   s,
		Applied:                   n.applied,
		MaxSizePerMsg:             256 << 10,
		MaxCommittedSizePerReady:  compactBytes * 2,
		MaxUncommittedEntriesSize: 16 << 20,
		MaxInflightMsgs:           32,
		CheckQuorum:               true,
		PreVote:                   true,
		StepDownOnRemoval:         true,
		DisableProposalForwarding: true,
		Logger:                    libraryLog{log},
	})
	if err != nil {
		return nil, err
	}
	// Replay the log, so that the first map served is the last one known.
	err = n.advance()
	n.replayed = true
	return n, err
}

// run is the loop. It returns nil when ctx ends.
func (n *node) run(ctx context.Context) (err error) {
	defer close(n.stopped)
	defer catchRaftFault(&err)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	n.hurry()
	for {
		if !n.awaitSpace(ctx, ticker.C) {
			return nil
		}
		if err := n.advance(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-n.store.disk.dog.failed.Done():
			return fmt.Errorf("write the store in %s: %w", n.store.disk.dir, n.store.disk.dog.fault())
		case call := <-n.calls:
			call()
			n.drain()
		case <-ticker.C:
			n.drain() // A heartbeat that is waiting must count before time does.
			n.ticks++
			n.raft.Tick()
			n.campaignIfHurried()
		}
	}
}

// drain runs the calls that are waiting, so that they share one flush.
func (n *node) drain() {
	for range len(n.calls) {
		(<-n.calls)()
	}
}

// hurry campaigns without waiting for a timeout, until the term changes. It is
// for when there is known to be no leader. Pre-votes make a mistake harmless,
// and monitors take turns so as not to split the vote.
func (n *node) hurry() {
	n.hurryTerm, n.hurryAt = n.raft.BasicStatus().GetTerm(), n.ticks
	if ids := voters(n.state.Map()); len(ids) > 1 {
		n.hurryAt += 1 + slices.Index(ids, n.id)
	}
	n.campaignIfHurried()
}

func (n *node) campaignIfHurried() {
	if st := n.raft.BasicStatus(); st.Lead == raft.None && st.GetTerm() == n.hurryTerm && n.ticks >= n.hurryAt && slices.Contains(voters(n.state.Map()), n.id) {
		n.hurryAt = n.ticks + 3
		_ = n.raft.Campaign() // Fails only where campaigning is pointless.
	}
}

// advance persists, sends and applies until Raft has nothing more.
func (n *node) advance() error {
	for n.raft.HasReady() {
		rd := n.raft.Ready()
		// A leader's appends promise nothing, so both disks can flush at once.
		notable := n.sendAll(rd.Messages, true)
		start := time.Now()
		if err := n.store.save(&rd); err != nil {
			return fmt.Errorf("write the store in %s: %w", n.store.disk.dir, err)
		}
		if rd.MustSync {
			n.flushTimes.Observe(time.Since(start).Seconds())
		}
		notable = append(notable, n.sendAll(rd.Messages, false)...)
		if err := n.apply(&rd); err != nil {
			return err
		}
		n.raft.Advance(rd)
		for _, s := range notable {
			n.reportSent(s)
		}
		if err := n.compact(); err != nil {
			return fmt.Errorf("compact the store in %s: %w", n.store.disk.dir, err)
		}
	}
	n.publish()
	return nil
}

// sent is the fate of a message that Raft wants to hear about.
type sent struct {
	to           uint64
	snapshot, ok bool
}

func (n *node) sendAll(messages []*pb.Message, appends bool) (notable []sent) {
	for _, m := range messages {
		if (m.GetType() == pb.MsgApp) != appends {
			continue
		}
		if s := (sent{m.GetTo(), m.GetType() == pb.MsgSnap, n.send(m)}); s.snapshot || !s.ok {
			notable = append(notable, s)
		}
	}
	return notable
}

// reportSent counts a queued snapshot as delivered. Later appends follow it on
// one connection, and if it is lost their refusal calls for another.
func (n *node) reportSent(s sent) {
	status := raft.SnapshotFinish
	if !s.ok {
		status = raft.SnapshotFailure
		n.raft.ReportUnreachable(s.to)
	}
	if s.snapshot {
		n.raft.ReportSnapshot(s.to, status)
	}
}

func (n *node) restore(snap *pb.Snapshot) error {
	state, err := monstate.Restore(snap.GetData())
	if err != nil {
		return fmt.Errorf("snapshot %d: %w", snap.GetMetadata().GetIndex(), err)
	}
	n.mu.Lock()
	n.state = state
	n.mu.Unlock()
	n.applied, n.appliedTerm, n.logBytes = snap.GetMetadata().GetIndex(), snap.GetMetadata().GetTerm(), 0
	return nil
}

func (n *node) apply(rd *raft.Ready) error {
	if !raft.IsEmptySnap(rd.Snapshot) {
		if err := n.restore(rd.Snapshot); err != nil {
			return err
		}
		n.log.Info("caught up by snapshot", "epoch", n.state.Map().Epoch)
	}
	for _, e := range rd.CommittedEntries {
		n.applied, n.appliedTerm = e.GetIndex(), e.GetTerm()
		if err := n.applyEntry(e); err != nil {
			return fmt.Errorf("log entry %d: %w", e.GetIndex(), err)
		}
	}
	for _, rs := range rd.ReadStates {
		if w := n.waiters[binary.BigEndian.Uint64(rs.RequestCtx)]; w != nil {
			w.index = rs.Index
		}
	}
	for token, w := range n.waiters {
		if w.index != 0 && w.index <= n.applied {
			n.finish(token, w, monstate.Result{})
		}
	}
	return nil
}

func (n *node) applyEntry(e *pb.Entry) error {
	data := e.GetData()
	if len(data) == 0 { // A new leader's, or in place of a change of members.
		n.changingIn = 0
		return nil
	}
	n.logBytes += len(data)
	members := e.GetType() == pb.EntryConfChange
	if members {
		var change pb.ConfChange
		if err := proto.Unmarshal(data, &change); err != nil {
			return err
		}
		data = change.GetContext()
	}
	var p proposal
	if err := codec.Unmarshal(data, &p); err != nil {
		return err
	}
	if !p.Command.Known() { // Skipping it would part this monitor's state from the others'.
		return errors.New("it comes from a newer monitor; run a newer shoal")
	}
	old := n.state.Map()
	n.mu.Lock()
	result := n.state.Apply(p.Command)
	n.mu.Unlock()
	n.logAudit(result.Audit)
	if members {
		n.followMembers(old, n.state.Map())
	}
	if w := n.waiters[p.Token]; w != nil {
		n.finish(p.Token, w, result)
	}
	return nil
}

func (n *node) finish(token uint64, w *waiter, r monstate.Result) {
	delete(n.waiters, token)
	w.done <- r
}

func (n *node) compact() error {
	if n.applied-n.store.head.Snapshot < n.compactEvery && n.logBytes < compactBytes {
		return nil
	}
	data, err := n.state.Snapshot()
	if err != nil {
		return err
	}
	n.logBytes = 0
	return n.store.compact(n.applied, confState(n.state.Map().Mons), data, n.compactEvery/16)
}

func (n *node) standing() monproto.Standing {
	st := n.raft.BasicStatus()
	s := monproto.Standing{Term: st.GetTerm(), Monitors: len(voters(n.state.Map()))}
	if s.Full = n.full; s.Full {
		return s
	}
	if st.Lead != raft.None {
		s.HasLeader, s.Leader = true, monID(st.Lead)
		// Until it applies an entry of its own term, a leader may lack committed ones.
		s.Leading = s.Leader == n.id && n.appliedTerm == s.Term
		return s
	}
	for _, id := range voters(n.state.Map()) {
		if n.hears(raftID(id), heardTicks) {
			s.Reachable++
		}
	}
	return s
}

func (n *node) hears(id uint64, withinTicks int) bool {
	at, ok := n.heard[id]
	return id == raftID(n.id) || ok && n.ticks-at <= withinTicks
}

// publish makes a new view if anything changed. Whoever waits on a leader that
// has lost its place is told to ask again.
func (n *node) publish() {
	old, m, s := n.view.Load(), n.state.Map(), n.standing()
	event, access := n.state.LastEvent(), n.state.AccessKeys().Version
	if old != nil && old.m == m && old.standing == s && old.lastEvent == event && old.accessVersion == access {
		return
	}
	n.view.Store(&view{m: m, standing: s, lastEvent: event, accessVersion: access, changed: make(chan struct{})})
	if old == nil {
		return
	}
	close(old.changed)
	if s.Leading && !old.standing.Leading {
		n.ledAt = n.ticks
	}
	if !s.Leading || s.Term != old.standing.Term {
		for token, w := range n.waiters {
			n.finish(token, w, monstate.Result{Err: notLeading(s)})
		}
	}
	if s.HasLeader && (!old.standing.HasLeader || s.Leader != old.standing.Leader) {
		n.log.Info("new leader", "leader", s.Leader, "term", s.Term)
	}
}

func notLeading(s monproto.Standing) error {
	if !s.HasLeader {
		return rados.Errorf(rados.NoQuorum, "%s", s)
	}
	return rados.Errorf(rados.Again, "%s", s)
}
