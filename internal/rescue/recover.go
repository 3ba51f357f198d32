package rescue

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// electionPatience is longer than an election takes.
	electionPatience = 3 * time.Second
	// sideBySide bounds the maps that are in memory at once.
	sideBySide = 32
)

// Request says what to recover from, and where.
type Request struct {
	Backup     control.Backup
	Host, Addr string          // Of the new monitor.
	HostKey    rados.PublicKey // The host's own if that is an admin's, or else a new one.
	Monitors   []string        // Where monitors may be, beyond what the maps say.
	OSDs       []string        // Likewise for OSDs.
	Lost       []rados.OSDID
}

// Plan is a recovery that has changed nothing yet.
type Plan struct {
	monstate.Recovered
	Map      *rados.Map
	Answered int // OSDs.

	CA   *auth.CA
	Keys *auth.Keys // The new monitor's.
	Seed []byte     // What mon.Format starts its store from.
	// Seeds are the old monitors' addresses. The new monitor goes on dialling them,
	// so that one which returns learns that it was removed.
	Seeds []string
}

var errQuorum = rados.Errorf(rados.Guard, "the monitors have a quorum, so nothing needs recovering; "+
	"`shoal mon rm N` removes a dead one, and `shoal mon add` adds another")

// Prepare asks every OSD what it has, and works out the state of a new monitor.
// It refuses if the old monitors have a quorum, or if a write could be lost that
// req does not give up.
func Prepare(ctx context.Context, req Request) (*Plan, error) {
	ca, err := auth.ParseCA(req.Backup.CA)
	if err != nil {
		return nil, fmt.Errorf("the backup's CA: %w", err)
	}
	state, err := monstate.Restore(req.Backup.State)
	if err != nil {
		return nil, fmt.Errorf("the backup's state: %w", err)
	}
	keys, err := ca.Issue(auth.Identity{Role: auth.Admin, Name: "recovery"})
	if err != nil {
		return nil, err
	}
	s := survey{keys: keys, newest: state.Map(), copies: map[rados.OSDID][]control.Copy{}, tried: map[string]bool{}}
	s.run(ctx, req.OSDs)
	old := slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Map().MonAddrs(), s.newest.MonAddrs(), req.Monitors))))
	if s.led || hasQuorum(ctx, old, keys, s.newest) {
		return nil, errQuorum
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	p := &Plan{CA: ca, Answered: len(s.copies), Seeds: slices.DeleteFunc(old, func(a string) bool { return a == req.Addr })}
	p.Recovered, err = state.Recover(monstate.Recovery{
		Newest: s.newest, Copies: s.copies, Lost: req.Lost, Host: req.Host, Addr: req.Addr, HostKey: req.HostKey,
	})
	if err != nil {
		return nil, err
	}
	p.Map = state.Map()
	if p.Keys, err = ca.Issue(auth.MonIdentity(p.Mon)); err != nil {
		return nil, err
	}
	data, err := state.Snapshot()
	if err != nil {
		return nil, err
	}
	// Clients follow the highest term. This one rises with the epoch, so it also
	// passes that of an earlier recovery from the same backup.
	term := req.Backup.Term + uint64(p.Map.Epoch)
	p.Seed, err = proto.Marshal(&pb.Snapshot{Data: data, Metadata: &pb.SnapshotMetadata{
		Index: new(req.Backup.Index + 1), Term: &term, ConfState: &pb.ConfState{Voters: []uint64{monstate.RaftID(p.Mon)}},
	}})
	return p, err
}

func hasQuorum(ctx context.Context, addrs []string, keys *auth.Keys, known *rados.Map) bool {
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	mon := monclient.Resume(addrs, known, keys, nil)
	defer mon.Close()
	_, err := mon.Refresh(ctx)
	return err == nil
}

// survey gathers the OSDs' inventories.
type survey struct {
	keys  *auth.Keys
	tried map[string]bool

	mu     sync.Mutex
	newest *rados.Map
	copies map[rados.OSDID][]control.Copy
	led    bool
}

// run goes on for as long as newer maps tell of more addresses.
func (s *survey) run(ctx context.Context, addrs []string) {
	for {
		for _, osd := range s.newest.OSDs {
			if _, answered := s.copies[osd.ID]; !answered {
				addrs = append(addrs, osd.Addr)
			}
		}
		var g errgroup.Group
		g.SetLimit(sideBySide)
		before := len(s.tried)
		for _, addr := range addrs {
			if !s.tried[addr] {
				s.tried[addr] = true
				g.Go(func() error { s.ask(ctx, addr); return nil })
			}
		}
		if _ = g.Wait(); len(s.tried) == before {
			return
		}
		addrs = nil
	}
}

// ask counts an OSD as absent after any failure.
func (s *survey) ask(ctx context.Context, addr string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	inv, who, err := control.Ask(ctx, addr, s.keys, auth.Identity{Role: auth.OSD, ID: auth.AnyID}, control.InventoryCall, control.None{})
	if err != nil || inv.Map != nil && inv.Map.Validate() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies[rados.OSDID(who.ID)], s.led = inv.Copies, s.led || inv.Led
	if inv.Map != nil && inv.Map.Epoch > s.newest.Epoch {
		s.newest = inv.Map
	}
}
