package monstate

import (
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Command is a change as the Raft log holds it. One of its pointers is set.
type Command struct {
	From       rados.OSDID          `msgpack:",omitempty"` // The caller of Boot, Begin and Activate.
	Boot       *monproto.Boot       `msgpack:",omitempty"`
	Down       *monproto.Down       `msgpack:",omitempty"`
	Begin      *monproto.Begin      `msgpack:",omitempty"`
	Activate   *monproto.Activate   `msgpack:",omitempty"`
	CreatePool *monproto.CreatePool `msgpack:",omitempty"`
	RemovePool *monproto.RemovePool `msgpack:",omitempty"`
	Fence      *monproto.Fence      `msgpack:",omitempty"`
}

// Known is false for a command that only a newer program can decode.
func (c Command) Known() bool { return c != Command{From: c.From} }

// Result is what the method behind a Command returned.
type Result struct {
	Err      error
	Epoch    rados.Epoch // Of Boot, Down, RemovePool and Fence.
	Pool     monproto.PoolReply
	Begin    monproto.BeginReply
	Activate monproto.ActivateReply
}

// Apply runs the method that c names.
func (s *State) Apply(c Command) (r Result) {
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
	case c.Fence != nil:
		r.Epoch, r.Err = s.Fence(*c.Fence)
	default:
		r.Err = rados.Errorf(rados.Unsupported, "the monitor does not know this command")
	}
	return r
}
