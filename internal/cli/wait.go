package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) wait() *cobra.Command {
	var out jsonDoc[*rados.Status]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "wait",
		Short: "Wait until every daemon is up and every PG is clean",
		Long: `Wait until every monitor and every OSD that is in is up, no split, merge or move is
pending, and every PG is clean, or has as many copies as the OSDs that are in can hold.

Here --timeout is the total time. If it runs out, the error says what was still pending.
With --json, the final status is printed.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), a.timeout, expiredError{stalledError{a.timeout}})
			defer cancel()
			client, err := a.connect(ctx)
			if err != nil {
				return advise(err)
			}
			defer client.Close()
			var (
				last   *rados.Status
				told   string
				toldAt time.Time
			)
			show := isTerminal(os.Stderr)
			err = client.WaitSettled(ctx, librados.OnStatus(func(s *rados.Status) {
				// A recovery changes all the time, and is shown less often.
				if show && !s.Settled && s.Pending != told && (s.Recovery == nil || time.Since(toldAt) > 2*time.Second) {
					notef("waiting: %s", s.Pending)
					told, toldAt = s.Pending, time.Now()
				}
				if show && s.Recovery != nil && time.Since(toldAt) > 5*time.Second {
					notef("recovery: %s", describeRecovery(s.Recovery))
					toldAt = time.Now()
				}
				last = s
			}))
			if err == nil && a.json {
				return out.print(last)
			}
			return advise(err)
		},
	})
}

// expiredError is the cause of a context whose total time has run out.
type expiredError struct{ stalledError }

func (e expiredError) Error() string { return fmt.Sprintf("gave up after %v", e.after) }

func (e expiredError) Unwrap() error { return e.stalledError }
