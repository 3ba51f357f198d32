package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) status() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "status",
		Short: "Show the cluster's health, daemons and pools",
		Long:  "Show the cluster's health, daemons and pools. The exit status is 0 whenever the\nmonitors answer, whatever the health.",
		RunE: a.connected(func(c call) error {
			status, err := c.client.Status(c.ctx)
			if err != nil {
				return monitorError{err}
			}
			if a.json {
				return writeJSON(os.Stdout, status)
			}
			_, err = os.Stdout.WriteString(escape(describeStatus(status)))
			return err
		}),
	})
}

func describeStatus(s *rados.Status) string {
	var b bytes.Buffer // Writing to it cannot fail.
	fmt.Fprintf(&b, "health    %s\n", s.Health)
	for _, check := range s.Checks {
		fmt.Fprintf(&b, "  %-7s %s\n          %s\n", check.Severity, check.Cause, check.Next)
	}
	fmt.Fprintf(&b, "cluster   %v, epoch %d\n", s.Cluster, s.Epoch)

	var mons []string
	for _, m := range s.Monitors {
		name := fmt.Sprintf("mon.%d", m.ID)
		if m.Leader {
			name += " (leader)"
		} else if !m.InQuorum {
			name += " (down)"
		}
		mons = append(mons, name)
	}
	fmt.Fprintf(&b, "monitors  %s\n", strings.Join(mons, ", "))

	var pgs []string
	for _, state := range []rados.PGState{rados.PGClean, rados.PGRecovering, rados.PGDegraded, rados.PGPeering, rados.PGUnknown, rados.PGDown} {
		if n := s.PGs[state]; n > 0 {
			pgs = append(pgs, fmt.Sprintf("%d %s", n, state))
		}
	}
	fmt.Fprintf(&b, "pgs       %s\n", cmp.Or(strings.Join(pgs, ", "), "none"))

	if len(s.OSDs) > 0 {
		t := newTable(&b)
		fmt.Fprintln(t, "\nOSD\tADDRESS\tUSED\tSIZE\tSTATE")
		for _, o := range s.OSDs {
			fmt.Fprintf(t, "osd.%d\t%s\t%s\t%s\t%s\n", o.ID, o.Addr, units.Format(o.Used), units.Format(o.Size), osdState(o))
		}
		_ = t.Flush()
	}
	if len(s.Pools) > 0 {
		fmt.Fprintln(&b)
		_ = printPools(&b, s.Pools)
	}
	return b.String()
}

func osdState(o rados.OSDStatus) string {
	state := "up"
	if !o.Up {
		state = "down"
	} else if !o.Reporting {
		state = "up, silent"
	}
	if !o.In {
		state += ", out"
	}
	if o.Reason != "" {
		state += ": " + display(o.Reason)
	}
	return state
}

func (a *app) wait() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "wait",
		Short: "Wait until every daemon is up and every PG is clean",
		Long: `Wait until every monitor and every OSD that is in is up, and every PG is clean.
Here --timeout is the total time. With --json, the final status is printed.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), a.timeout, expiredError{stalledError{a.timeout}})
			defer cancel()
			client, err := a.connect(ctx)
			if err != nil {
				return advise(err)
			}
			defer client.Close()
			var last *rados.Status
			show := isTerminal(os.Stderr)
			err = client.WaitSettled(ctx, librados.OnStatus(func(s *rados.Status) {
				if show && !s.Settled && (last == nil || last.Pending != s.Pending) {
					notef("waiting: %s", s.Pending)
				}
				last = s
			}))
			if err == nil && a.json {
				return writeJSON(os.Stdout, last)
			}
			return advise(err)
		},
	})
}

// expiredError is the cause of a context whose total time has run out.
type expiredError struct{ stalledError }

func (e expiredError) Error() string { return fmt.Sprintf("gave up after %v", e.after) }
func (e expiredError) Unwrap() error { return e.stalledError }
