package mon

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// The map's list of monitors is Raft's configuration. A command that may change
// it travels in a configuration entry, which Raft allows one of at a time. The
// entry names no node: the state may yet refuse the command, so the change is
// read off the map once it is applied.

// presentTicks is how lately a monitor must have answered for a change of
// members to count on it. A leader asks every other tick.
const presentTicks = 6

func confState(mons []clustermap.Mon) *pb.ConfState {
	group := new(pb.ConfState)
	for _, mon := range mons {
		if mon.Learner {
			group.Learners = append(group.Learners, raftID(mon.ID))
		} else {
			group.Voters = append(group.Voters, raftID(mon.ID))
		}
	}
	return group
}

func voters(m *clustermap.Map) (ids []rados.MonID) {
	for _, mon := range m.Mons {
		if !mon.Learner {
			ids = append(ids, mon.ID)
		}
	}
	return ids
}

// proposeMembers runs in the leader's loop.
func (n *node) proposeMembers(c monstate.Command, data []byte) error {
	term := n.raft.BasicStatus().GetTerm()
	if n.changingIn == term { // Raft would drop the entry without a word.
		return rados.Errorf(rados.Again, "another change of the monitors is under way")
	}
	var err error
	switch mons := n.state.Map().Mons; {
	case c.PromoteMon != nil && !n.present(c.PromoteMon.ID):
		err = rados.Errorf(rados.Again, "mon.%d has not caught up", c.PromoteMon.ID)
	case c.RemoveMon != nil:
		err = n.prepareRemoval(c.RemoveMon.ID)
	case c.RemoveHost != nil:
		if i := slices.IndexFunc(mons, func(m clustermap.Mon) bool { return m.Host != "" && m.Host == c.RemoveHost.Host }); i >= 0 {
			err = n.prepareRemoval(mons[i].ID)
		}
	}
	if err != nil {
		return err
	}
	if err := n.raft.ProposeConfChange(&pb.ConfChange{Context: data}); err != nil {
		// Refused for the size of the log, it still counts as pending until the next
		// entry is applied. An empty one is never refused for that.
		if n.raft.Propose(nil) == nil {
			n.changingIn = term
		}
		return errBusy(err)
	}
	n.changingIn = term
	return nil
}

// present reports whether a monitor answers its leader, and has nearly all of the log.
func (n *node) present(id rados.MonID) bool {
	match := n.raft.Status().Progress[raftID(id)].Match
	return n.hears(raftID(id), presentTicks) && match > 0 && match+catchUpSlack >= n.applied
}

// prepareRemoval returns nil if the others keep a quorum without a monitor. If
// that is the leader, it first hands its place on.
func (n *node) prepareRemoval(id rados.MonID) error {
	if err := n.state.CheckRemoveMon(id); err != nil {
		return err
	}
	var here []rados.MonID
	var away []string
	for _, other := range voters(n.state.Map()) {
		switch {
		case other == id:
		case n.present(other):
			here = append(here, other)
		default:
			away = append(away, fmt.Sprintf("mon.%d", other))
		}
	}
	switch {
	case len(here) <= len(away) && n.ticks-n.ledAt <= presentTicks:
		return rados.Errorf(rados.Again, "the leader is new, and has not heard from all monitors")
	case len(here) <= len(away):
		return rados.Errorf(rados.Guard, "without mon.%d the monitors would have no quorum; first start or remove %s", id, monstate.NameSome(away))
	case id == n.id:
		n.raft.TransferLeader(raftID(here[0]))
		return rados.Errorf(rados.Again, "mon.%d is handing over to mon.%d", id, here[0])
	}
	return nil
}

// followMembers tells Raft what a configuration entry did to the monitors.
func (n *node) followMembers(old, m *clustermap.Map) {
	change := func(kind pb.ConfChangeType, id rados.MonID) {
		n.raft.ApplyConfChange(&pb.ConfChange{Type: &kind, NodeId: new(raftID(id))})
	}
	for _, mon := range m.Mons {
		switch was := old.Mon(mon.ID); {
		case was == nil:
			change(pb.ConfChangeAddLearnerNode, mon.ID)
		case was.Learner && !mon.Learner:
			change(pb.ConfChangeAddNode, mon.ID)
		}
	}
	for _, mon := range old.Mons {
		if m.Mon(mon.ID) == nil {
			change(pb.ConfChangeRemoveNode, mon.ID)
			delete(n.heard, raftID(mon.ID))
		}
	}
	// A snapshot follows before anything more is sent. So a restart never goes
	// back to the old members, and a newcomer finds itself in what it is sent.
	n.changingIn, n.logBytes = 0, compactBytes
}

// snapshot returns all that is applied, as a store can start from it.
func (n *node) snapshot(ctx context.Context) (*pb.Snapshot, error) {
	return fromLoop(ctx, n, func() (*pb.Snapshot, error) { return snapshotOf(n.state, n.applied, n.appliedTerm) })
}

func snapshotOf(state *monstate.State, index, term uint64) (*pb.Snapshot, error) {
	data, err := state.Snapshot()
	return &pb.Snapshot{Data: data, Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term, ConfState: confState(state.Map().Mons)}}, err
}
