package mon

import (
	"context"
	"errors"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// A disk that hangs holds the loop for minutes.
func TestCallersDoNotWaitOutAStuckLoop(t *testing.T) {
	n := &node{calls: make(chan func()), stopped: make(chan struct{})}
	for name, call := range map[string]func(context.Context) error{
		"quorum":   func(ctx context.Context) error { _, err := n.quorum(ctx); return err },
		"snapshot": func(ctx context.Context) error { _, err := n.snapshot(ctx); return err },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-n.calls; cancel() }()
		if err := call(ctx); !errors.Is(err, rados.Again) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
