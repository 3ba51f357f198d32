package mon

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

var errStopping = rados.Errorf(rados.Again, "the monitor is stopping")

func errBusy(cause error) error { return rados.Errorf(rados.Again, "the monitor is busy: %v", cause) }

// enqueue has the loop run call, unless it stops first.
func (n *node) enqueue(ctx context.Context, call func()) error {
	select {
	case n.calls <- call:
		return nil
	case <-n.stopped:
		return errStopping
	case <-ctx.Done():
		return errStopping
	}
}

// fromLoop has the loop run f, and returns its result.
func fromLoop[T any](ctx context.Context, n *node, f func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	err := n.enqueue(ctx, func() {
		var err error
		value, err = f()
		done <- err
	})
	if err != nil {
		return none, err
	}
	select {
	case err := <-done:
		return value, err
	case <-n.stopped:
	case <-ctx.Done():
	}
	return none, errStopping
}

// await has the loop of a leader run start, and waits for token to be finished.
func (n *node) await(ctx context.Context, token uint64, start func() error) monstate.Result {
	w := &waiter{done: make(chan monstate.Result, 1)}
	err := n.enqueue(ctx, func() {
		n.publish() // The view's term must be the waiter's.
		n.waiters[token] = w
		if s := n.view.Load().standing; !s.Leading {
			n.finish(token, w, monstate.Result{Err: notLeading(s)})
		} else if err := start(); err != nil {
			n.finish(token, w, monstate.Result{Err: err})
		}
	})
	if err == nil {
		select {
		case r := <-w.done:
			return r
		case <-n.stopped:
		case <-ctx.Done():
		}
	}
	return monstate.Result{Err: errStopping}
}

// propose commits and applies c. After Again or NoQuorum it may yet commit.
func (n *node) propose(ctx context.Context, c monstate.Command) monstate.Result {
	p := proposal{Token: rand.Uint64(), Command: c}
	p.Command.Now, p.Command.By = n.now(), authorOf(ctx)
	data, err := codec.Marshal(&p)
	if err == nil && len(data) > maxValue {
		err = rados.Errorf(rados.TooLarge, "a request of %d bytes is past the monitors' limit of %d", len(data), maxValue)
	}
	if err != nil {
		return monstate.Result{Err: err}
	}
	return n.await(ctx, p.Token, func() error {
		if c.ChangesMembers() {
			return n.proposeMembers(c, data)
		}
		if err := n.raft.Propose(data); err != nil {
			return errBusy(err)
		}
		return nil
	})
}

// barrier returns once the state holds all that was committed before the call.
func (n *node) barrier(ctx context.Context) error {
	token := rand.Uint64()
	return n.await(ctx, token, func() error {
		n.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, token))
		return nil
	}).Err
}

// read runs f while the state holds still.
func (n *node) read(f func(*monstate.State)) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	f(n.state)
}

// step hands a peer's message to Raft.
func (n *node) step(ctx context.Context, m *pb.Message) error {
	return n.enqueue(ctx, func() {
		if n.full { // Answers would pile up unsent.
			return
		}
		if n.state.Map().MonRemoved(monID(m.GetFrom())) {
			return
		}
		n.heard[m.GetFrom()] = n.ticks
		_ = n.raft.Step(m) // Raft refuses what makes no sense, and the sender retries.
	})
}

// peerGone notes that a peer's connection broke and a new one failed.
func (n *node) peerGone(ctx context.Context, id rados.MonID) {
	_ = n.enqueue(ctx, func() {
		delete(n.heard, raftID(id))
		if n.raft.BasicStatus().Lead == raftID(id) {
			_ = n.raft.ForgetLeader() // Cannot fail on a follower.
			n.hurry()
		}
	})
}

// quorum lists the monitors that this one hears. Of a leader's followers, it
// leaves out those that are still catching up.
func (n *node) quorum(ctx context.Context) (map[rados.MonID]bool, error) {
	return fromLoop(ctx, n, func() (map[rados.MonID]bool, error) {
		in, progress := map[rados.MonID]bool{}, n.raft.Status().Progress
		for _, mon := range n.state.Map().Mons {
			pr, leading := progress[raftID(mon.ID)]
			current := pr.Match > 0 && pr.Match+catchUpSlack >= n.applied
			in[mon.ID] = n.hears(raftID(mon.ID), heardTicks) && (current || !leading)
		}
		return in, nil
	})
}

// catchUpSlack is how many entries a follower in the quorum may have in flight.
const catchUpSlack = 64
