package monproto

import (
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// EventsCall reads the cluster's log, oldest first. It is for admins.
const EventsCall wire.Method[Events, EventsReply] = "events"

// Events asks for the events that follow After.
type Events struct {
	After uint64
	Last  int  // Only so many of the latest. Negative for all.
	Wait  bool // While there is none, hold the call for up to Hold.
}

// EventsReply answers Events.
type EventsReply struct {
	Events []Event
	Newest uint64 // The Seq of the log's last event.
}

// Event is a rados.Event as it is stored and sent.
type Event struct {
	Seq                    uint64
	Time                   int64 // Unix milliseconds.
	Severity               rados.Health
	Kind, Subject, Message string
	Skipped                int `msgpack:",omitempty"`
}
