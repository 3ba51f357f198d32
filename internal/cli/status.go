package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) status() *cobra.Command {
	var out jsonDoc[*rados.Status]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's health, daemons and pools",
		Long: `Show the cluster's health, daemons and pools. The exit status is 0 whenever the
monitors answer, whatever the health. That is one of:

  ok     nothing to do
  warn   something needs attention, or is not known yet
  error  some data cannot be read or written, or the map cannot change

It needs a quorum of the monitors. Each problem comes with its next step, and
docs/failures.md#health-checks lists the checks. While copies are being made or moved, a
recovery line estimates the share that is done, the objects left, the rate and the time
left. "go doc ./rados Status" describes the JSON.`,
		RunE: a.connected(func(c call) error {
			status, err := c.client.Status(c.ctx)
			if err != nil {
				return monitorError{err}
			}
			if a.json {
				return out.print(status)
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
	if s.Recovery != nil {
		fmt.Fprintf(&b, "recovery  %s\n", describeRecovery(s.Recovery))
	}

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

func describeRecovery(r *rados.Recovery) string {
	// Rounded down, so that 100% is never shown while work is left.
	text := fmt.Sprintf("%d%% done, about %s left in %s",
		min(int(r.Fraction*100), 99), count(r.ObjectsLeft, "object"), count(r.PGs, "PG"))
	if r.Stuck == 0 || r.Rate > 0 {
		text += ", " + units.Format(r.Rate) + "/s"
	}
	if r.Stuck > 0 {
		text += ", " + count(r.Stuck, "PG") + " stuck for lack of room"
	}
	if r.SecondsLeft > 0 {
		text += ", about " + roughTime(r.SecondsLeft) + " to go"
	}
	return text
}

// roughTime gives an estimate no more digits than it deserves.
func roughTime(seconds int64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%d s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%d min", (seconds+30)/60)
	case seconds < 72*3600:
		return fmt.Sprintf("%d h", (seconds+1800)/3600)
	}
	return fmt.Sprintf("%d days", seconds/(24*3600))
}

func osdState(o rados.OSDStatus) string {
	state := "up"
	if !o.Up {
		state = "down"
	} else if !o.Reporting {
		state = "up, silent"
	}
	if o.Up && o.Slow {
		state += ", slow"
	}
	if !o.In {
		state += ", out"
	}
	if o.Maintenance {
		state += ", in maintenance"
	}
	if o.Repaired > 0 {
		state += ", " + count(o.Repaired, "repair")
	}
	if o.Reason != "" {
		state += ": " + display(o.Reason)
	}
	return state
}
