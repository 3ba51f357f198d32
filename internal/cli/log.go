package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// followedHistory is how many past events --follow begins with.
	followedHistory = 20
	// quietQuorum is how long the monitors may not answer before a follower says so.
	quietQuorum = 5 * time.Second
)

func (a *app) log() *cobra.Command {
	var (
		follow bool
		last   number
	)
	var out jsonDoc[[]rados.Event]
	cmd := a.jsonFlag(either{out, "--follow", eventJSON}, &cobra.Command{
		Use:   "log",
		Short: "Show or follow the cluster's events",
		Long: `Show the cluster's latest 4,096 events, oldest first: daemons that come and go, health
checks, pools, recovery, scrubs and admins' changes. With --follow it begins with the
last 20 and goes on until interrupted, and with --json each line is then one JSON object.

See docs/monitoring.md#the-event-log.`,
		Example: "  shoal log -n 50\n  shoal log --follow",
		RunE: a.connected(func(c call) error {
			var opts []librados.EventsOption
			if last > 0 {
				opts = append(opts, librados.EventsLast(int(last)))
			} else if follow {
				opts = append(opts, librados.EventsLast(followedHistory))
			}
			events := []rados.Event{}
			for e, err := range c.client.Events(c.ctx, opts...) {
				if err != nil {
					return err
				}
				events = append(events, e)
			}
			c.dog.pause() // Neither a pager nor a quiet cluster is a stall.
			if a.json && !follow {
				return out.print(events)
			}
			var seen uint64
			for _, e := range events {
				if err := a.printEvent(e); err != nil {
					return err
				}
				seen = e.Seq
			}
			if follow {
				return a.followEvents(c, seen)
			}
			return nil
		}),
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with each new event")
	cmd.Flags().VarP(&last, "last", "n", "show only this many of the latest")
	return cmd
}

func (a *app) followEvents(c call, seen uint64) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go noteSilence(ctx, c.client)
	for e, err := range c.client.Events(ctx, librados.EventsAfter(seen), librados.EventsFollow()) {
		if _, interrupted := errors.AsType[interruptError](context.Cause(ctx)); interrupted {
			return nil
		} else if err != nil {
			return err
		}
		if seen != 0 && e.Seq != seen+1 {
			notef("some events are missing here: the monitors no longer have them")
		}
		if err := a.printEvent(e); err != nil {
			return err
		}
		seen = e.Seq
	}
	return nil
}

// noteSilence tells of the one thing that the monitors cannot log: that they have no quorum.
func noteSilence(ctx context.Context, client *librados.Client) {
	tick := time.NewTicker(quietQuorum)
	defer tick.Stop()
	for silent := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		var failed error
		brief, cancel := context.WithTimeoutCause(ctx, quietQuorum, fmt.Errorf("no answer for %v", quietQuorum))
		for _, err := range client.Events(brief, librados.EventsLast(0)) {
			failed = err
		}
		cancel()
		if failed != nil && !silent && ctx.Err() == nil {
			notef("still trying to %v", failed)
		} else if failed == nil && silent {
			notef("the monitors answer again")
		}
		silent = failed != nil
	}
}

var eventJSON jsonLines[rados.Event]

func (a *app) printEvent(e rados.Event) error {
	if a.json {
		return eventJSON.write(os.Stdout, e)
	}
	level, text := string(e.Severity), escape(e.Message)
	if e.Severity == rados.HealthOK {
		level = "info"
	}
	if e.Skipped > 0 {
		text += fmt.Sprintf(" (after %s left out)", count(e.Skipped, "event"))
	}
	_, err := fmt.Printf("%s  %-5s  %s\n", localTime(e.Time), escape(level), text)
	return err
}
