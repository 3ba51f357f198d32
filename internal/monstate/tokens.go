package monstate

import (
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxTokens = 1024
	// An expired token is remembered this long, so that its holder is told why it fails.
	tokenMemory = 24 * time.Hour
	// autoMons is how many hosts an automatic token gives a monitor.
	autoMons = 3
)

// Join is monproto.Join with the token that its caller proved to hold.
type Join struct {
	Token   clustermap.PublicKey
	Request monproto.Join
}

// Tokens lists the tokens, oldest first.
func (s *State) Tokens() []monproto.TokenInfo { return slices.Clone(s.enrolment.Tokens) }

func (s *State) token(public clustermap.PublicKey) *monproto.TokenInfo {
	if i := slices.IndexFunc(s.enrolment.Tokens, func(t monproto.TokenInfo) bool { return t.Public == public }); i >= 0 {
		return &s.enrolment.Tokens[i]
	}
	return nil
}

// CreateToken makes a token good for one Join.
func (s *State) CreateToken(req monproto.CreateToken) (monproto.TokenInfo, error) {
	if t := s.token(req.Public); t != nil {
		return *t, nil
	}
	switch {
	case req.Role != monproto.JoinAuto && req.Role != monproto.JoinMon && req.Role != monproto.JoinOSD:
		return monproto.TokenInfo{}, rados.Errorf(rados.Invalid, "a token's role is auto, mon or osd, not %.20q", req.Role)
	case req.Life < time.Second || req.Life > monproto.MaxTokenLife:
		return monproto.TokenInfo{}, rados.Errorf(rados.Invalid, "a token lasts from a second to 30 days, not %v", req.Life)
	}
	kept := keep(s.enrolment.Tokens, func(t monproto.TokenInfo) bool { return s.now < t.Expires+tokenMemory.Milliseconds() })
	if len(kept) >= maxTokens {
		kept = keep(kept, func(t monproto.TokenInfo) bool { return t.UsedBy == "" && s.now < t.Expires })
	}
	if len(kept) >= maxTokens {
		return monproto.TokenInfo{}, rados.Errorf(rados.TooLarge, "%d tokens are unused, which is the limit; `shoal token ls` lists them", maxTokens)
	}
	t := monproto.TokenInfo{Public: req.Public, Role: req.Role, Expires: s.now + req.Life.Milliseconds()}
	s.enrolment.Tokens = append(kept, t)
	return t, nil
}

// RevokeToken forgets a token.
func (s *State) RevokeToken(req monproto.RevokeToken) {
	s.enrolment.Tokens = keep(s.enrolment.Tokens, func(t monproto.TokenInfo) bool { return t.Public != req.Public })
}

// ErrUnknownToken refuses a token that the monitors do not list.
var ErrUnknownToken = rados.Errorf(rados.Permission, "the token was revoked, or expired long ago; `shoal token create` on a node of the cluster makes another")

// CheckJoin returns the key that req has got before, or else what Join would refuse it with.
func (s *State) CheckJoin(req Join, now int64) (*clustermap.Key, error) {
	const again = "; `shoal token create` on a node of the cluster makes another"
	t, host := s.token(req.Token), req.Request.Host
	if t == nil {
		return nil, ErrUnknownToken
	}
	switch k := s.m.Key(t.Key); {
	case k != nil && k.Public == req.Request.Public && k.Host == host:
		return k, nil
	case t.UsedBy != "":
		return nil, rados.Errorf(rados.Permission, "the token was used by host %s, and each is good for one%s", t.UsedBy, again)
	case now >= t.Expires:
		return nil, rados.Errorf(rados.Permission, "the token expired %v ago%s", (time.Duration(now-t.Expires) * time.Millisecond).Round(time.Second), again)
	case s.hostKey(host) != nil && s.hostKey(host).Public == req.Request.Public:
		return s.hostKey(host), nil // It joined with another token, and never heard the answer.
	case s.hostKey(host) != nil:
		return nil, rados.Errorf(rados.Exists, "the cluster has a host named %s already; join under another name with --host, "+
			"or if that host is gone for good, first run `shoal host rm %[1]s` on another", host)
	}
	return nil, clustermap.CheckKeyName(host)
}

// Join spends a token on a host's key.
func (s *State) Join(req Join) (clustermap.Key, error) {
	switch k, err := s.CheckJoin(req, s.now); {
	case err != nil:
		return clustermap.Key{}, err
	case k != nil:
		return *k, nil
	}
	t, host := s.token(req.Token), req.Request.Host
	role := rados.KeyNode
	if t.Role == monproto.JoinMon || t.Role == monproto.JoinAuto && s.monHosts() < autoMons {
		role = rados.KeyAdmin
	}
	k, err := s.listKey(clustermap.Key{Name: host, Host: host, Role: role, Public: req.Request.Public})
	if err == nil {
		t.UsedBy, t.Key = host, k.Serial
	}
	return k, err
}

// monHosts counts the monitors, with those that hosts have joined for and not yet added.
func (s *State) monHosts() int {
	n := len(s.m.Mons)
	for _, k := range s.m.Keys {
		if k.Host != "" && k.Role == rados.KeyAdmin && s.hostMon(k.Host) == nil {
			n++
		}
	}
	return n
}
