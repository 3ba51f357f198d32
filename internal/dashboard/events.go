package dashboard

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const maxEvents = 200

// eventLog fetches only the events that it lacks.
type eventLog struct {
	client *librados.Client
	latest *[]rados.Event // Oldest first.
}

func (l *eventLog) ask(ctx context.Context) (*[]rados.Event, error) {
	var after uint64
	if n := len(*l.latest); n > 0 {
		after = (*l.latest)[n-1].Seq
	}
	var fresh []rados.Event
	for e, err := range l.client.Events(ctx, librados.EventsAfter(after), librados.EventsLast(maxEvents)) {
		if err != nil {
			return nil, err
		}
		fresh = append(fresh, e)
	}
	if len(fresh) > 0 {
		all := slices.Concat(*l.latest, fresh)
		l.latest = new(all[max(0, len(all)-maxEvents):])
	}
	return l.latest, nil
}
