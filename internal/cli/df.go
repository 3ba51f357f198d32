package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) df() *cobra.Command {
	var out jsonDoc[*rados.Usage]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "df",
		Short: "Show what each pool holds, and can still take",
		Long: `Show what each pool holds and can still take. STORED counts one copy, and RAW
all the copies or shards. USABLE is what can be added to STORED before the first
of the pool's OSDs refuses writes, or the quota is reached.

Pools that share OSDs draw on the same room, so their figures do not add up.

See docs/pools.md#space.`,
		RunE: a.connected(func(c call) error {
			usage, err := c.client.Usage(c.ctx)
			switch {
			case err != nil:
				return err
			case a.json:
				return out.print(usage)
			}
			for _, p := range usage.Pools {
				if !p.Counted {
					notef(`the figures of pool %s leave out PGs or OSDs that have not reported; see "shoal status"`, display(p.Name))
				}
			}
			return printUsage(os.Stdout, usage)
		}),
	})
}

func describeTotals(u *rados.Usage) string {
	return fmt.Sprintf("The OSDs that are in have %s: %s used, %s free, %s in reserve.",
		units.Format(u.Size), units.Format(u.Used), units.Format(u.Room), units.Format(max(0, u.Size-u.Used-u.Room)))
}

func printUsage(w io.Writer, u *rados.Usage) error {
	t := newTable(w)
	fmt.Fprintln(t, describeTotals(u))
	if len(u.Pools) > 0 {
		fmt.Fprintln(t, "\nPOOL\tSIZE\tOBJECTS\tSTORED\tRAW\tUSABLE\tFILL\tLIMITED BY\tQUOTA")
	}
	for _, p := range u.Pools {
		limit := "-"
		if p.LimitedBy != rados.NoOSD {
			limit = fmt.Sprintf("osd.%d", p.LimitedBy)
		} else if p.MaxBytes > 0 {
			limit = "quota"
		}
		fmt.Fprintf(t, "%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", display(p.Name), sizeOrCode(p.Size, p.EC), p.Objects, units.Format(p.Bytes), units.Format(p.Raw),
			units.Format(p.Usable), fillOf(p.Bytes, p.Bytes+p.Usable), limit, describeQuota(p.MaxBytes, p.MaxObjects))
	}
	return t.Flush()
}

func describeQuota(maxBytes, maxObjects int64) string {
	var limits []string
	if maxBytes > 0 {
		limits = append(limits, units.Format(maxBytes))
	}
	if maxObjects > 0 {
		limits = append(limits, count(maxObjects, "object"))
	}
	if limits == nil {
		return "-"
	}
	return strings.Join(limits, ", ")
}

func (a *app) osdDF() *cobra.Command {
	var out jsonDoc[[]rados.OSDUsage]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "df",
		Short: "Show how full each OSD is",
		Long: `Show how full each OSD is. FREE leaves out the reserve that keeps removals working,
so an OSD refuses writes at a FILL of 100%.`,
		RunE: a.connected(func(c call) error {
			usage, err := c.client.Usage(c.ctx)
			switch {
			case err != nil:
				return err
			case a.json:
				return out.print(usage.OSDs)
			}
			return printOSDUsage(os.Stdout, usage)
		}),
	})
}

func printOSDUsage(w io.Writer, u *rados.Usage) error {
	t := newTable(w)
	fmt.Fprintln(t, "OSD\tCLASS\tSTATE\tSIZE\tUSED\tFREE\tFILL\tPGS\tPRIMARIES")
	var fullest *rados.OSDUsage
	for i, o := range u.OSDs {
		state, class := osdState(rados.OSDStatus{Up: o.Up, Reporting: true, In: o.In, Maintenance: o.Maintenance}), "-"
		if o.In && (fullest == nil || fraction(o.Used, o.Used+o.Room) > fraction(fullest.Used, fullest.Used+fullest.Room)) {
			fullest = &u.OSDs[i]
		}
		if o.Class != "" {
			class = display(o.Class)
		}
		fmt.Fprintf(t, "osd.%d\t%s\t%s\t%s\t%s\t%s\t%s\t%d\t%d\n", o.ID, class, state,
			units.Format(o.Size), units.Format(o.Used), units.Format(o.Room), fillOf(o.Used, o.Used+o.Room), o.PGs, o.Primaries)
	}
	if fullest != nil && u.Used > 0 {
		fmt.Fprintf(t, "The mean fill is %s, and the fullest is osd.%d at %s.\n",
			fillOf(u.Used, u.Used+u.Room), fullest.ID, fillOf(fullest.Used, fullest.Used+fullest.Room))
	}
	return t.Flush()
}
