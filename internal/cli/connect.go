package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// quietConnect is how long a command looks for a monitor before it says so.
const quietConnect = 2 * time.Second

// monitorError is a failure to hear from the monitors. Its text has the next
// step already, and "shoal status" would only fail in the same way.
type monitorError struct{ error }

func (e monitorError) Unwrap() error { return e.error }

// connect reaches the cluster, and tells the user why if that takes a while.
func (a *app) connect(ctx context.Context) (*librados.Client, error) {
	config, err := librados.LoadConfig(a.conf) // Only once, since it may be a pipe.
	if err != nil {
		return nil, err
	}
	slow := fmt.Errorf("no answer for %v", quietConnect)
	brief, cancel := context.WithTimeoutCause(ctx, quietConnect, slow)
	defer cancel()
	if a.timeout <= quietConnect {
		brief = ctx // The error is as early as the note would be.
	}
	client, err := librados.ConnectConfig(brief, config)
	if errors.Is(err, slow) {
		notef("still trying to %v", err)
		client, err = librados.ConnectConfig(ctx, config)
	}
	if err != nil {
		return nil, monitorError{err}
	}
	return client, nil
}
