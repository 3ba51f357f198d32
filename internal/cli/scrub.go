package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/damage"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) scrub() *cobra.Command {
	return a.jsonFlag(scrubJSON, &cobra.Command{
		Use:   "scrub POOL",
		Short: "Verify and repair every copy of a pool's objects",
		Long: `Read every copy of every object from its disk, verify its checksums, compare the
copies, and repair what is bad from what is good. The exit status is 1 if anything
is beyond repair. The setting scrub_limit paces it, and it goes on in the cluster
if this command is interrupted.

It returns when all PGs are done, and names the objects and bytes that are beyond repair,
up to 8 objects of each PG. --timeout counts only while none of the remaining PGs is
serving. In JSON, "part" and "garbage" are about striped objects. See
docs/failures.md#bad-blocks-and-scrub.`,
		RunE: a.connected(func(c call) error {
			report, err := a.runScrub(c)
			if err != nil {
				return err
			}
			var verdict error
			if report.Damaged > 0 {
				verdict = fmt.Errorf("pool %s has %s beyond repair\n%s",
					display(report.Pool), count(report.Damaged, "object"), damageAdvice(clustermap.Of(c.client), report))
			}
			return cmp.Or(a.printScrub(report), verdict)
		}),
	})
}

func damageAdvice(m *clustermap.Map, r *rados.ScrubReport) string {
	if r.Damaged == int64(len(r.Damage)) && !slices.ContainsFunc(r.Damage, func(d rados.Damage) bool { return !d.Garbage }) {
		return "No object that can be read is affected; scrub again once the garbage has gone"
	}
	replace := "each from a backup, or remove it; then scrub again"
	if slices.ContainsFunc(r.Damage, func(d rados.Damage) bool { return d.InSnapshot }) {
		replace = "each from a backup, or remove it, and remove the snapshots that show damage; then scrub again"
	}
	if first := damage.Elsewhere(m, r.Pool); first != "" {
		return "First, " + first + "\nOnly if that does not help, restore " + replace
	}
	return "Restore " + replace
}

func (a *app) runScrub(c call) (*rados.ScrubReport, error) {
	name := c.args[0]
	var done atomic.Int64
	if pool := clustermap.Of(c.client).PoolNamed(name); pool != nil {
		defer a.showSteps("scrub "+display(name), "PGs", int64(pool.PGs()), done.Load)()
	}
	return c.client.Scrub(c.ctx, name, librados.OnScrubProgress(func(r *rados.ScrubReport) {
		// One PG may rightly take hours, so only a scrub that is held up has stalled.
		if done.Swap(int64(r.Done)) != int64(r.Done) || r.Done+r.Blocked < r.PGs {
			c.dog.progress()
		}
	}))
}

type jsonScrub struct {
	rados.ScrubReport
	Damage []jsonDamage `json:"damage"`
}

var scrubJSON jsonDoc[jsonScrub]

func (a *app) printScrub(r *rados.ScrubReport) error {
	if a.json {
		return scrubJSON.print(jsonScrub{*r, damageJSON(r.Damage)})
	}
	var b strings.Builder
	for _, d := range r.Damage {
		fmt.Fprintf(&b, "%s (PG %s)\n", describeDamage(r.Pool, r.EC, d), d.PG)
	}
	if more := r.Damaged - int64(len(r.Damage)); more > 0 {
		fmt.Fprintf(&b, "and %d more, which a scrub lists once those are dealt with\n", more)
	}
	fmt.Fprintf(&b, "pool %s: %s\n", display(r.Pool), scrubOutcome(r.Objects, r.Bytes, r.Repaired, r.Damaged))
	_, err := os.Stdout.WriteString(b.String())
	return err
}

func scrubOutcome(objects, bytes, repaired, damaged int64) string {
	return fmt.Sprintf("verified %s, %s; %d repaired, %d beyond repair", count(objects, "object"), units.Format(bytes), repaired, damaged)
}

func describeDamage(pool, code string, d rados.Damage) string {
	what := display(pool + "/" + d.Name)
	if d.Namespace != "" {
		what += " in namespace " + display(d.Namespace)
	}
	if d.InSnapshot {
		what += ", as a snapshot has it"
	}
	switch {
	case d.Garbage && d.Name == "":
		return fmt.Sprintf("part %s of a striped object: it was garbage, and has gone", display(d.Part))
	case d.Garbage:
		return fmt.Sprintf("%s: the damage is in garbage, a part left by a replaced, removed or unfinished version; "+
			"it goes when a client opens the pool a minute after the change, or ten after an upload was abandoned", what)
	case d.Part != "" && d.Name == "":
		what = fmt.Sprintf("part %s of a striped object whose name cannot be read now", display(d.Part))
	}
	switch {
	case code != "" && d.Length == 0:
		return what + ": the shards disagree, and too few agree to tell which are right"
	case code != "":
		return fmt.Sprintf("%s: bytes %d to %d are damaged in too many shards to rebuild", what, d.Offset, d.Offset+d.Length-1)
	case d.Length == 0:
		return what + ": the copies differ, and none has a majority"
	}
	return fmt.Sprintf("%s: bytes %d to %d are damaged in every copy", what, d.Offset, d.Offset+d.Length-1)
}

type jsonDamage struct {
	rados.Damage
	NamespaceExact []byte `json:"namespace_base64,omitempty"`
	NameExact      []byte `json:"name_base64,omitempty"`
}

func damageJSON(list []rados.Damage) []jsonDamage {
	out := []jsonDamage{}
	for _, d := range list {
		out = append(out, jsonDamage{d, exact(d.Namespace), exact(d.Name)})
	}
	return out
}
