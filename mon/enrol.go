package mon

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// guestStay bounds the connection of a token's holder, who has one call to make.
const guestStay = 15 * time.Second

var (
	guests         = audience{"a join token", []auth.Role{auth.Guest}}
	nodesAndAdmins = audience{"a host's or an admin's key", []auth.Role{auth.Node, auth.Admin}}

	errNoCA = rados.Errorf(rados.Unsupported, "the leading monitor cannot make keys, since its mon.conf has no `ca`; copy that from another monitor's")
)

func (d *Monitor) enrolRoutes() {
	route(d, monproto.JoinCall, guests, d.join)
	route(d, monproto.AddOSDCall, nodesAndAdmins, d.addOSD)
	route(d, monproto.PreviewOSDsCall, nodesAndAdmins, d.previewOSDs)
	route(d, monproto.CreateKeyCall, admins, d.createKey)
	route(d, monproto.SetKeyCall, admins, d.setKey)
	route(d, monproto.RevokeKeyCall, admins, d.revokeKey)
	route(d, monproto.CreateTokenCall, admins, d.createToken)
	route(d, monproto.ListTokensCall, admins, d.listTokens)
	route(d, monproto.RevokeTokenCall, admins, d.revokeToken)
}

// tokenOf finds the token that a guest holds.
func (d *Monitor) tokenOf(c *wire.Conn) (token clustermap.PublicKey, err error) {
	d.node.read(func(s *monstate.State) {
		tokens := s.Tokens()
		i := slices.IndexFunc(tokens, func(t monproto.TokenInfo) bool { return auth.GuestIdentity(t.Public) == c.Peer() })
		if i < 0 {
			err = monstate.ErrUnknownToken
			return
		}
		token = tokens[i].Public
	})
	return token, err
}

func (d *Monitor) acceptGuest(c *wire.Conn) (wire.Handler, error) {
	if _, err := d.tokenOf(c); err != nil {
		return nil, err
	}
	timer := time.AfterFunc(guestStay, c.Close)
	context.AfterFunc(c.Context(), func() { timer.Stop() })
	h, err := d.mux.Accept(c)
	return guestCalls{h}, err
}

// enrol commits a command whose answer the CA has to sign.
func (d *Monitor) enrol(ctx context.Context, cmd monstate.Command) monstate.Result {
	if _, err := d.leading(); err != nil {
		return monstate.Result{Err: err}
	}
	if d.conf.CA == nil {
		return monstate.Result{Err: errNoCA}
	}
	return d.node.propose(ctx, cmd)
}

func (d *Monitor) signKey(r monstate.Result) (monproto.KeyReply, error) {
	if r.Err != nil {
		return monproto.KeyReply{}, r.Err
	}
	chain, err := d.conf.CA.Sign(auth.KeyIdentity(r.Key), r.Key.Public)
	return monproto.KeyReply{Epoch: r.Epoch, Key: r.Key, Chain: chain}, err
}

// join keeps refusals out of the log, which a used token must not be able to fill.
func (d *Monitor) join(ctx context.Context, c *wire.Conn, req monproto.Join) (rep monproto.JoinReply, err error) {
	v := d.node.view.Load()
	if rep.Monitors = v.m.MonAddrs(); !v.standing.Leading {
		return rep, nil
	}
	join := monstate.Join{Request: req}
	if join.Token, err = d.tokenOf(c); err != nil {
		return rep, err
	}
	now := d.clocks.now()
	if d.node.read(func(s *monstate.State) { _, err = s.CheckJoin(join, now) }); err != nil {
		return rep, err
	}
	if rep.KeyReply, err = d.signKey(d.enrol(ctx, monstate.Command{Join: &join})); err == nil {
		rep.Joined = true
		d.log.Info("a host joined", "host", req.Host, "role", rep.Key.Role, "by", c.Peer().String())
	}
	return rep, err
}

func (d *Monitor) addOSD(ctx context.Context, c *wire.Conn, req monproto.AddOSD) (rep monproto.AddOSDReply, err error) {
	if who := c.Peer(); who.Role == auth.Node && who.Name != req.Host {
		return rep, rados.Errorf(rados.Permission, "%v may add OSDs only to its own host, not to %.64q", who, req.Host)
	}
	r := d.enrol(ctx, monstate.Command{AddOSD: &req})
	if r.Err != nil {
		return rep, r.Err
	}
	rep.ID = r.OSD
	rep.Chain, err = d.conf.CA.Sign(auth.OSDIdentity(r.OSD), req.Public)
	return rep, err
}

func (d *Monitor) createKey(ctx context.Context, _ *wire.Conn, req monproto.CreateKey) (monproto.KeyReply, error) {
	return d.signKey(d.enrol(ctx, monstate.Command{CreateKey: &req}))
}

func (d *Monitor) setKey(ctx context.Context, c *wire.Conn, req monproto.SetKey) (monproto.EpochReply, error) {
	return d.decree(ctx, c, monstate.Command{SetKey: &req}, "changed the cap of a key", "serial", req.Serial)
}

func (d *Monitor) revokeKey(ctx context.Context, c *wire.Conn, req monproto.RevokeKey) (monproto.EpochReply, error) {
	return d.decree(ctx, c, monstate.Command{RevokeKey: &req}, "revoked a key", "serial", req.Serial)
}

func (d *Monitor) createToken(ctx context.Context, _ *wire.Conn, req monproto.CreateToken) (monproto.TokenInfo, error) {
	r := d.enrol(ctx, monstate.Command{CreateToken: &req})
	return r.Token, r.Err
}

func (d *Monitor) listTokens(ctx context.Context, _ *wire.Conn, _ monproto.None) (monproto.Tokens, error) {
	now := d.clocks.now()
	return inspect(ctx, d, func(s *survey) (monproto.Tokens, error) {
		return monproto.Tokens{Now: now, Tokens: s.state.Tokens()}, nil
	})
}

func (d *Monitor) revokeToken(ctx context.Context, c *wire.Conn, req monproto.RevokeToken) (monproto.EpochReply, error) {
	return d.decree(ctx, c, monstate.Command{RevokeToken: &req}, "revoked a token", "token", auth.GuestIdentity(req.Public).String())
}
