package monstate

import (
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Command is a change as the Raft log holds it. One of its pointers is set.
type Command struct {
	From       rados.OSDID          `msgpack:",omitempty"` // The caller of Boot, Begin, Activate and Rebuild.
	Now        int64                `msgpack:",omitempty"` // The monitors' time, in Unix milliseconds. It only dates scrubs, snapshots, tokens and events.
	By         string               `msgpack:",omitempty"` // The admin or host that asked, for the audit log.
	Boot       *monproto.Boot       `msgpack:",omitempty"`
	Down       *monproto.Down       `msgpack:",omitempty"`
	Begin      *monproto.Begin      `msgpack:",omitempty"`
	Activate   *monproto.Activate   `msgpack:",omitempty"`
	CreatePool *monproto.CreatePool `msgpack:",omitempty"`
	RemovePool *monproto.RemovePool `msgpack:",omitempty"`
	Fence      *monproto.Fence      `msgpack:",omitempty"`
	Edit       *monproto.Edit       `msgpack:",omitempty"`
	AutoOut    *AutoOut             `msgpack:",omitempty"`
	SetSetting *monproto.SetSetting `msgpack:",omitempty"`
	Rebuild    *monproto.Rebuild    `msgpack:",omitempty"`
	MarkLost   *monproto.MarkLost   `msgpack:",omitempty"`
	StartScrub *monproto.StartScrub `msgpack:",omitempty"`
	DueScrub   *DueScrub            `msgpack:",omitempty"`
	Scrubbed   *Scrubbed            `msgpack:",omitempty"`
	Verdict    *Verdict             `msgpack:",omitempty"`
	Reshape    *Reshape             `msgpack:",omitempty"`
	Seal       *monproto.Seal       `msgpack:",omitempty"`
	Balance    *Balance             `msgpack:",omitempty"`
	GossipKey  *[GossipKeySize]byte `msgpack:",omitempty"`

	SetPool      *SetPool      `msgpack:",omitempty"`
	RaiseMinSize *RaiseMinSize `msgpack:",omitempty"`
	Autoscale    *Autoscale    `msgpack:",omitempty"`
	Counted      *Counted      `msgpack:",omitempty"`
	Observed     *Observed     `msgpack:",omitempty"`

	CreateSnapshot  *monproto.CreateSnapshot  `msgpack:",omitempty"`
	RemoveSnapshots *monproto.RemoveSnapshots `msgpack:",omitempty"`

	CreateKey   *monproto.CreateKey   `msgpack:",omitempty"`
	SetKey      *monproto.SetKey      `msgpack:",omitempty"`
	RevokeKey   *monproto.RevokeKey   `msgpack:",omitempty"`
	CreateToken *monproto.CreateToken `msgpack:",omitempty"`
	RevokeToken *monproto.RevokeToken `msgpack:",omitempty"`
	Join        *Join                 `msgpack:",omitempty"`
	AddOSD      *monproto.AddOSD      `msgpack:",omitempty"`
	AddMon      *monproto.AddMon      `msgpack:",omitempty"`
	PromoteMon  *PromoteMon           `msgpack:",omitempty"`
	MoveMon     *MoveMon              `msgpack:",omitempty"`
	RemoveMon   *monproto.RemoveMon   `msgpack:",omitempty"`
	RemoveHost  *monproto.RemoveHost  `msgpack:",omitempty"`

	CreateAccessKey *monproto.CreateAccessKey `msgpack:",omitempty"`
	RotateAccessKey *monproto.RotateAccessKey `msgpack:",omitempty"`
	RemoveAccessKey *monproto.RemoveAccessKey `msgpack:",omitempty"`
}

// Known is false for a command that only a newer program can decode.
func (c Command) Known() bool { return c != Command{From: c.From, Now: c.Now, By: c.By} }

// Result is what the method behind a Command returned.
type Result struct {
	Err      error
	Audit    *monproto.AuditEntry // If the command made or changed one.
	Epoch    rados.Epoch          // Of the methods that return one.
	Notes    []string             // For the admin who asked. A preview passes them on.
	Pool     monproto.PoolReply
	Snapshot monproto.SnapshotReply
	Begin    monproto.BeginReply
	Activate monproto.ActivateReply
	Key      clustermap.Key
	Token    monproto.TokenInfo
	OSD      rados.OSDID
	Mon      rados.MonID
	Host     monproto.HostRemoval

	AccessKey monproto.AccessKey
}

// run is Apply without the logs.
func (s *State) run(c Command) (r Result) {
	s.now = c.Now
	switch {
	case c.Boot != nil:
		r.Epoch, r.Err = s.Boot(c.From, *c.Boot)
	case c.Down != nil:
		r.Epoch, r.Err = s.Down(*c.Down)
	case c.Begin != nil:
		r.Begin = s.Begin(c.From, *c.Begin)
	case c.Activate != nil:
		r.Activate = s.Activate(c.From, *c.Activate)
	case c.CreatePool != nil:
		r.Pool, r.Err = s.CreatePool(*c.CreatePool)
	case c.RemovePool != nil:
		r.Epoch, r.Err = s.RemovePool(*c.RemovePool)
	case c.SetPool != nil:
		r.Epoch, r.Notes, r.Err = s.SetPool(*c.SetPool)
	case c.RaiseMinSize != nil:
		r.Epoch, r.Err = s.raiseMinSize(*c.RaiseMinSize)
	case c.Autoscale != nil:
		r.Epoch, r.Err = s.autoscale(*c.Autoscale)
	case c.Counted != nil:
		r.Epoch, r.Err = s.counted(*c.Counted)
	case c.Observed != nil:
		s.observe(*c.Observed)
	case c.Fence != nil:
		r.Epoch, r.Err = s.Fence(*c.Fence)
	case c.Edit != nil:
		r.Epoch, r.Notes, r.Err = s.Edit(*c.Edit)
	case c.AutoOut != nil:
		r.Epoch, r.Err = s.AutoOut(*c.AutoOut)
	case c.SetSetting != nil:
		r.Epoch, r.Err = s.SetSetting(*c.SetSetting)
	case c.Rebuild != nil:
		r.Epoch, r.Err = s.Rebuild(c.From, *c.Rebuild)
	case c.MarkLost != nil:
		r.Epoch, r.Err = s.MarkLost(*c.MarkLost)
	case c.StartScrub != nil:
		r.Pool, r.Err = s.requestScrub(*c.StartScrub)
	case c.DueScrub != nil:
		r.Pool, r.Err = s.dueScrub(*c.DueScrub)
	case c.Scrubbed != nil:
		s.Scrubbed(*c.Scrubbed)
	case c.Verdict != nil:
		r.Epoch, r.Err = s.Pass(*c.Verdict)
	case c.Reshape != nil:
		r.Epoch, r.Err = s.Reshape(*c.Reshape)
	case c.Seal != nil:
		s.Seal(c.From, *c.Seal)
	case c.Balance != nil:
		r.Epoch = s.Balance(*c.Balance)
	case c.GossipKey != nil:
		s.SetGossipKey(*c.GossipKey)
	case c.CreateSnapshot != nil:
		r.Snapshot, r.Err = s.CreateSnapshot(*c.CreateSnapshot)
	case c.RemoveSnapshots != nil:
		r.Epoch, r.Err = s.RemoveSnapshots(*c.RemoveSnapshots)
	case c.CreateKey != nil:
		r.Key, r.Err = s.CreateKey(*c.CreateKey)
		r.Epoch = s.m.Epoch
	case c.SetKey != nil:
		r.Epoch, r.Err = s.SetKey(*c.SetKey)
	case c.RevokeKey != nil:
		r.Epoch, r.Err = s.RevokeKey(*c.RevokeKey)
	case c.CreateToken != nil:
		r.Token, r.Err = s.CreateToken(*c.CreateToken)
	case c.RevokeToken != nil:
		s.RevokeToken(*c.RevokeToken)
	case c.Join != nil:
		r.Key, r.Err = s.Join(*c.Join)
		r.Epoch = s.m.Epoch
	case c.AddOSD != nil:
		r.OSD, r.Err = s.AddOSD(*c.AddOSD)
	case c.AddMon != nil:
		r.Mon, r.Err = s.AddMon(*c.AddMon)
	case c.PromoteMon != nil:
		r.Epoch = s.promoteMon(*c.PromoteMon)
	case c.MoveMon != nil:
		r.Epoch, r.Err = s.moveMon(*c.MoveMon)
	case c.RemoveMon != nil:
		r.Epoch, r.Err = s.RemoveMon(*c.RemoveMon)
	case c.RemoveHost != nil:
		r.Host, r.Err = s.RemoveHost(*c.RemoveHost)
	case c.CreateAccessKey != nil:
		r.AccessKey, r.Err = s.createAccessKey(*c.CreateAccessKey)
	case c.RotateAccessKey != nil:
		r.AccessKey, r.Err = s.rotateAccessKey(*c.RotateAccessKey)
	case c.RemoveAccessKey != nil:
		s.removeAccessKey(*c.RemoveAccessKey)
	default:
		r.Err = rados.Errorf(rados.Unsupported, "the monitor does not know this command")
	}
	return r
}

// Apply runs the method that c names, and logs what came of it.
func (s *State) Apply(c Command) Result {
	old, scrubs := s.m, s.newScrubs(c.Scrubbed)
	r := s.runAudited(c)
	if a := r.Audit; a != nil && a.Count == 1 {
		message := a.By + ": " + a.Change
		if a.Failed {
			message = a.By + " was refused: " + a.Change + ": " + a.Result
		}
		s.record(s.event(rados.HealthOK, "admin", a.By, message))
	}
	if s.m != old {
		s.recordMons(old)
		s.recordOSDs(old, c)
		s.recordPools(old, c)
	}
	s.recordScrubs(scrubs)
	return r
}
