// Package control is how an admin speaks to one daemon, rather than to the
// cluster. It works without a quorum of monitors.
package control

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/build"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Lane is the same at monitors and OSDs.
const Lane = 3

// The calls.
const (
	InfoCall      wire.Method[None, Info]      = "info"
	RestartCall   wire.Method[Restart, None]   = "restart"
	InventoryCall wire.Method[None, Inventory] = "inventory" // Of an OSD.
	PledgeCall    wire.Method[Pledge, None]    = "pledge"    // Of an OSD.
	BackupCall    wire.Method[Take, Backup]    = "backup"    // Of a monitor.
)

// None is an empty request or reply.
type None struct{}

// Info describes a daemon's process.
type Info struct {
	Version string
	Run     uint64 // Differs after each restart.
}

// Restart has a process start its program again, unless Run shows that it has.
type Restart struct{ Run uint64 }

// Inventory is what an OSD knows that the monitors could be rebuilt from.
type Inventory struct {
	Map    *clustermap.Map // The newest that it has seen, if any.
	Led    bool            // It is in touch with a monitor that leads.
	Copies []monproto.Copy
	Pledge Pledge // The last that it gave, if any.
}

// Pledge has an OSD look for the monitor that a recovery is about to start, and
// refuse other recoveries meanwhile.
type Pledge struct {
	Mon  rados.MonID
	Addr string
}

// Take asks for a Backup. With Current, only a leader answers, with all that is committed.
type Take struct{ Current bool }

// Backup is one monitor's state. It holds the CA, and so every right in the cluster.
type Backup struct {
	CA          auth.Credentials
	State       []byte // As monstate encodes it.
	Index, Term uint64 // Of the last entry in State.
	Taken       int64  // In Unix milliseconds.
}

var run = rand.Uint64()

// dialPatience keeps a host that is off from holding up those who ask many.
const dialPatience = 4 * time.Second

// Ask makes one call on a connection of its own, and says who answered.
func Ask[Req, Rep any](ctx context.Context, addr string, keys *auth.Keys, want auth.Identity, m wire.Method[Req, Rep], req Req) (rep Rep, who auth.Identity, err error) {
	dial, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	conn, err := wire.DialClient(dial, addr, wire.DialOptions{Keys: keys, Want: want, Lane: Lane})
	if err != nil {
		return rep, who, err
	}
	defer conn.Close()
	rep, err = m.Call(ctx, conn, req)
	return rep, conn.Peer(), err
}

// Service is a daemon's end.
type Service struct {
	mux    wire.Mux
	newest func() *clustermap.Map
}

// NewService answers InfoCall and RestartCall. The map that newest gives may be nil.
func NewService(newest func() *clustermap.Map) *Service {
	s := &Service{newest: newest}
	Handle(s, InfoCall, func(context.Context, auth.Identity, None) (Info, error) { return Info{build.Version(), run}, nil })
	Handle(s, RestartCall, func(ctx context.Context, by auth.Identity, req Restart) (None, error) {
		if req.Run != run {
			return None{}, nil
		}
		return None{}, requestRestart(ctx, by)
	})
	return s
}

// Handle adds a call. It comes before the daemon serves.
func Handle[Req, Rep any](s *Service, m wire.Method[Req, Rep], serve func(context.Context, auth.Identity, Req) (Rep, error)) {
	m.Handle(&s.mux, func(ctx context.Context, c *wire.Conn, req Req) (rep Rep, err error) {
		if err := s.check(c.Peer()); err != nil { // The key may have been revoked since it connected.
			return rep, err
		}
		return serve(ctx, c.Peer(), req)
	})
}

func (s *Service) check(who auth.Identity) error {
	if who.Role != auth.Admin {
		return rados.Errorf(rados.Permission, "only an admin may control a daemon, and this is the key of %v", who)
	}
	if m := s.newest(); m != nil && m.KeyRevoked(who.Serial()) {
		return rados.Errorf(rados.Permission, "the key of %v was revoked", who)
	}
	return nil
}

// Accept takes a connection on Lane.
func (s *Service) Accept(c *wire.Conn) (wire.Handler, error) {
	if err := s.check(c.Peer()); err != nil {
		return nil, err
	}
	return s.mux.Accept(c)
}
