package lab

import (
	"context"
	"log/slog"

	"github.com/shoal-storage/shoal/mon"
	"github.com/shoal-storage/shoal/osd"
)

// Server is a monitor or an OSD that runs in this process.
type Server interface {
	Addr() string
	Monitors() []string
	Done() <-chan struct{}
	Err() error
	Close() error
}

// Start runs the daemon of this kind whose folder is dir. On an error the Server must not be used.
func (k Kind) Start(ctx context.Context, dir string, logger *slog.Logger) (Server, error) {
	if k == Mon {
		return mon.Start(ctx, mon.Config{Dir: dir, Logger: logger})
	}
	return osd.Start(ctx, osd.Config{Dir: dir, Logger: logger})
}

func (k Kind) format(dir string) error {
	if k == Mon {
		return mon.Format(mon.Config{Dir: dir})
	}
	return osd.Format(osd.Config{Dir: dir})
}
