package rescue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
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
	Host, Addr string               // Of the new monitor.
	HostSerial clustermap.KeySerial // Of the key that the host has, if any.
	Monitors   []string             // Where monitors may be, beyond what the maps say.
	OSDs       []string             // Likewise for OSDs.
	Lost       []rados.OSDID
	Progress   func() // Called as OSDs answer, or fail to.
}

// Plan is a recovery that has changed nothing yet.
type Plan struct {
	monstate.Recovered
	Map      *clustermap.Map
	Answered int // OSDs.

	Seed     []byte     // What mon.Format starts the new monitor's store from.
	HostKeys *auth.Keys // Nil if the host keeps the key that it has.

	ca          *auth.CA
	keys, admin *auth.Keys             // The new monitor's, and one that is never stored.
	osds        map[rados.OSDID]string // Where they answered.
	// The new monitor goes on dialling the old ones' addresses, so that one which
	// returns learns that it was removed.
	seeds []string
}

var anyOSD = auth.Identity{Role: auth.OSD, ID: auth.AnyID}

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
	keys, err := ca.Issue(rescuer)
	if err != nil {
		return nil, err
	}
	s := survey{keys: keys, progress: req.Progress, newest: state.Map(), copies: map[rados.OSDID][]monproto.Copy{}, addrs: map[rados.OSDID]string{}, tried: map[string]bool{}}
	s.run(ctx, req.OSDs)
	old := slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Map().MonAddrs(), s.newest.MonAddrs(), s.rivals, req.Monitors))))
	if s.led || hasQuorum(ctx, old, keys, s.newest) {
		return nil, errQuorum
	}
	// Peering that was under way has now had time to get as far as it can without monitors.
	answered := slices.Collect(maps.Values(s.addrs))
	for _, addr := range answered {
		delete(s.tried, addr)
	}
	if s.run(ctx, answered); s.led {
		return nil, errQuorum
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if err := s.checkWitnesses(req.Lost); err != nil {
		return nil, err
	}
	p := &Plan{ca: ca, admin: keys, osds: s.addrs, Answered: len(s.copies), seeds: slices.DeleteFunc(old, func(a string) bool { return a == req.Addr })}
	// The monitor of a recovery that failed may yet start, and must then count as removed.
	s.newest.LastMon = max(s.newest.LastMon, s.pledged)
	secret := auth.NewSecret()
	p.Recovered, err = state.Recover(monstate.Recovery{
		Newest: s.newest, Copies: s.copies, Lost: req.Lost, Host: req.Host, Addr: req.Addr, HostSerial: req.HostSerial, HostKey: secret.Public(),
	})
	if err != nil {
		return nil, err
	}
	p.Map = state.Map()
	if p.keys, err = ca.Issue(auth.MonIdentity(p.Mon)); err != nil {
		return nil, err
	}
	if p.HostKey != nil {
		chain, err := ca.Sign(auth.KeyIdentity(*p.HostKey), secret.Public())
		if err == nil {
			p.HostKeys, err = secret.With(chain)
		}
		if err != nil {
			return nil, err
		}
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

func hasQuorum(ctx context.Context, addrs []string, keys *auth.Keys, known *clustermap.Map) bool {
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	mon := monclient.Resume(addrs, known, keys, nil)
	defer mon.Close()
	_, err := mon.Refresh(ctx)
	return err == nil
}

// survey gathers the OSDs' inventories.
type survey struct {
	keys     *auth.Keys
	tried    map[string]bool
	progress func()

	mu     sync.Mutex
	newest *clustermap.Map
	copies map[rados.OSDID][]monproto.Copy
	led    bool
	addrs  map[rados.OSDID]string // Of those that answered.

	// The monitors that earlier recoveries meant to start: the highest id, and all addresses.
	pledged rados.MonID
	rivals  []string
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

// checkWitnesses refuses a map that may be older than the pools. Their OSDs would
// take them for removed, and delete them. Where the map has a pool, Recover wants
// enough of that one's OSDs.
func (s *survey) checkWitnesses(lost []rados.OSDID) error {
	const advice = "start the OSDs, and give any that has moved or is newer than the backup with --osd HOST:PORT"
	if len(s.copies) == 0 {
		return rados.Errorf(rados.Guard, "no OSD answers, and only they know the latest pools; %s", advice)
	}
	for _, osd := range s.newest.OSDs {
		if _, answered := s.copies[osd.ID]; !answered && len(s.newest.Pools) == 0 && !slices.Contains(lost, osd.ID) {
			return rados.Errorf(rados.Guard, "there is no answer from osd.%d, which may know of pools that the others do not; %s, or give it up with --lost %[1]d", osd.ID, advice)
		}
	}
	return nil
}

// ask counts an OSD as absent after any failure.
func (s *survey) ask(ctx context.Context, addr string) {
	defer s.progress()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	inv, who, err := control.Ask(ctx, addr, s.keys, anyOSD, control.InventoryCall, control.None{})
	if err != nil || inv.Map != nil && inv.Map.Validate() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies[rados.OSDID(who.ID)], s.led = inv.Copies, s.led || inv.Led
	s.addrs[rados.OSDID(who.ID)] = addr
	if inv.Pledge.Addr != "" {
		s.pledged, s.rivals = max(s.pledged, inv.Pledge.Mon), append(s.rivals, inv.Pledge.Addr)
	}
	if inv.Map != nil && s.newest.Predates(inv.Map) {
		s.newest = inv.Map
	}
}
