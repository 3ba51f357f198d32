package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) pg() *cobra.Command {
	return about(group("pg", "Look into placement groups", a.pgLs(), a.pgQuery()),
		`A PG is written as locate and status print it, such as 1.2f. The pool's name may stand for
its number. It is in one of these states:

  clean       serving, with every copy where it belongs
  recovering  serving, while copies are made or moved
  degraded    serving, with copies missing and none being made
  peering     about to serve, or rebuilding the shard that it needs to
  unknown     its primary has not reported lately
  down        too few of its OSDs are up, or the copy that it needs has no room

In an erasure-coded pool each member's shard is shown, the data shards coming first from
0. After a merge a member may hold different shards of different objects, as in 0/3. In
JSON, "osds" are the members, and "go doc ./rados PGStatus" describes the rest.`)
}

type jsonPG struct {
	rados.PGStatus
	Damage []jsonDamage `json:"damage"`
}

func pgJSON(pg rados.PGStatus) jsonPG { return jsonPG{pg, damageJSON(pg.Damage)} }

func (a *app) pgLs() *cobra.Command {
	var out jsonList[jsonPG]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls POOL",
		Short: "List a pool's PGs, with their states and members",
		Long: `Give a line for each of a pool's PGs: its state, primary, members, learners and content,
and whom it waits for.`,
		RunE: a.connected(func(c call) error {
			pgs, err := c.client.PGs(c.ctx, c.args[0])
			if err != nil {
				return err
			}
			if a.json {
				array := out.open(os.Stdout)
				for _, pg := range pgs {
					if err := array.add(pgJSON(pg)); err != nil {
						return err
					}
				}
				return array.end()
			}
			t := newTable(os.Stdout)
			head := "MEMBERS"
			if len(pgs) > 0 && pgs[0].EC != "" {
				head += "\tSHARDS"
			}
			fmt.Fprintf(t, "PG\tSTATE\tPRIMARY\t%s\tLEARNERS\tOBJECTS\tSTORED\tNOTE\n", head)
			for _, pg := range pgs {
				members := osdNumbers(pg.OSDs...)
				if pg.EC != "" {
					members += "\t" + display(cmp.Or(strings.Join(pg.Shards, ","), "-"))
				}
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\n", pg.ID, pg.State, osdNumbers(pg.Primary),
					members, osdNumbers(pg.Learners...), pg.Objects, units.Format(pg.Bytes), pgNote(pg))
			}
			return t.Flush()
		}),
	})
}

// osdNumbers is one word, so that a table's columns can be cut.
func osdNumbers(ids ...rados.OSDID) string {
	var words []string
	for _, id := range ids {
		if id != rados.NoOSD {
			words = append(words, fmt.Sprint(id))
		}
	}
	return cmp.Or(strings.Join(words, ","), "-")
}

// osdNames marks those that the map has as down.
func osdNames(m *clustermap.Map, ids ...rados.OSDID) string {
	var words []string
	for _, id := range ids {
		switch {
		case id == rados.NoOSD:
		case m.Up(id):
			words = append(words, fmt.Sprintf("osd.%d", id))
		default:
			words = append(words, fmt.Sprintf("osd.%d (down)", id))
		}
	}
	return cmp.Or(strings.Join(words, ", "), "none")
}

func pgNote(pg rados.PGStatus) string {
	var notes []string
	if len(pg.WaitingFor) > 0 {
		notes = append(notes, "waiting for "+osdNumbers(pg.WaitingFor...))
	}
	if len(pg.NoRoom) > 0 {
		notes = append(notes, "no room on "+osdNumbers(pg.NoRoom...))
	}
	if len(pg.Damage) > 0 {
		notes = append(notes, "damaged")
	}
	if pg.Scrubbing {
		notes = append(notes, "scrubbing")
	}
	return cmp.Or(strings.Join(notes, "; "), "-")
}

func (a *app) pgQuery() *cobra.Command {
	var out jsonDoc[jsonPG]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "query PG",
		Short: "Show one PG in detail, and whom it waits for",
		Long: `Show what "shoal pg ls" does of one PG, with its placement, quorums, log, last scrub and
damaged objects.`,
		Example: "  shoal pg query 1.2f",
		RunE: a.connected(func(c call) error {
			pg, err := c.client.PG(c.ctx, c.args[0])
			if err != nil {
				return err
			}
			if a.json {
				return out.print(pgJSON(*pg))
			}
			return printPG(os.Stdout, *pg, clustermap.Of(c.client))
		}),
	})
}

func printPG(w io.Writer, pg rados.PGStatus, m *clustermap.Map) error {
	t := newTable(w)
	state := string(pg.State)
	if pg.Phase != "" {
		state += ": " + display(pg.Phase)
	}
	fmt.Fprintf(t, "pg\t%s of pool %s\nstate\t%s\n", pg.ID, display(pg.Pool), state)
	if len(pg.WaitingFor) > 0 {
		fmt.Fprintf(t, "waiting for\t%s\n", osdNames(m, pg.WaitingFor...))
	}
	fmt.Fprintf(t, "primary\t%s\nmembers\t%s\nplacement\t%s\n", osdNames(m, pg.Primary), osdNames(m, pg.OSDs...), osdNames(m, pg.Placement...))
	if pg.EC != "" {
		var shards []string
		for i, shard := range pg.Shards[:min(len(pg.Shards), len(pg.OSDs))] {
			shards = append(shards, fmt.Sprintf("%s on osd.%d", display(shard), pg.OSDs[i]))
		}
		slices.Sort(shards)
		fmt.Fprintf(t, "erasure code\t%s\nshards\t%s\n", display(pg.EC), cmp.Or(strings.Join(shards, ", "), "none"))
	}
	if len(pg.Learners) > 0 {
		fmt.Fprintf(t, "learners\t%s, with about %s to go\n", osdNames(m, pg.Learners...), count(pg.ObjectsLeft, "object"))
	}
	if len(pg.NoRoom) > 0 {
		fmt.Fprintf(t, "no room on\t%s\n", osdNames(m, pg.NoRoom...))
	}
	if n := len(pg.OSDs); n > 0 {
		fmt.Fprintf(t, "quorums\t%d of %d to write, %d to peer (ballot %d)\n", pg.WriteQuorum, n, pg.PeeringQuorum, pg.Ballot)
	}
	fmt.Fprintf(t, "log\ttail %d, applied %d, last %d\n", pg.LogTail, pg.LogApplied, pg.LogLast)
	fmt.Fprintf(t, "stored\t%s, %s\n", count(pg.Objects, "object"), units.Format(pg.Bytes))
	scrub := "never"
	if s := pg.LastScrub; s != nil {
		scrub = fmt.Sprintf("%s: %s", localTime(s.Finished), scrubOutcome(s.Objects, s.Bytes, s.Repaired, s.Damaged))
	}
	if pg.Scrubbing {
		scrub += " (one is under way)"
	}
	fmt.Fprintf(t, "last scrub\t%s\n", scrub)
	for _, d := range pg.Damage {
		fmt.Fprintf(t, "damaged\t%s\n", describeDamage(pg.Pool, pg.EC, d))
	}
	return t.Flush()
}
