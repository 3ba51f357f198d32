package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

type jsonSlowOp struct {
	rados.SlowOp
	ExactNamespace []byte `json:"namespace_base64,omitempty"`
	ExactObject    []byte `json:"object_base64,omitempty"`
}

type jsonSlowOps struct {
	Ops []jsonSlowOp `json:"ops"`
	rados.SlowOps
}

func slowOpsOf(slow *rados.SlowOps) jsonSlowOps {
	all := jsonSlowOps{SlowOps: *slow}
	for _, op := range slow.Ops {
		all.Ops = append(all.Ops, jsonSlowOp{op, exact(op.Namespace), exact(op.Object)})
	}
	return all
}

func (a *app) slowOps() *cobra.Command {
	least := time.Second
	var out jsonDoc[jsonSlowOps]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "ops",
		Short: "List slow ops, and what each waits for",
		Long: `List the ops that OSDs have yet to answer, oldest first, with what each waits for: a
map, peering, a replica, the disk, a repair, a cap, memory, or its client.

See docs/load.md.`,
		Example: "  shoal ops\n  shoal ops --older-than 50ms --json",
		RunE: a.connected(func(c call) error {
			slow, err := c.client.SlowOps(c.ctx, librados.OlderThan(least))
			switch {
			case err != nil:
				return err
			case a.json:
				return out.print(slowOpsOf(slow))
			}
			return printSlowOps(slow, least)
		}),
	})
	cmd.Flags().Var(age{(*duration)(&least)}, "older-than", "list the ops that have waited this long")
	return cmd
}

func printSlowOps(slow *rados.SlowOps, age time.Duration) error {
	if len(slow.Silent) > 0 {
		defer notef("no answer from %s, whose own ops are not listed", nameSilent(slow.Silent))
	}
	if len(slow.Ops) == 0 {
		notef("no op has waited for %v", age)
		return nil
	}
	if more := slow.Total - len(slow.Ops); more > 0 {
		defer notef("and %d more", more)
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "AGE\tWAITS FOR\tOSD\tPG\tKEY\tADDRESS\tPROGRAM\tOP\tOBJECT")
	for _, op := range slow.Ops {
		fmt.Fprintf(t, "%s\t%s\tosd.%d\t%s\t%s\t%s\t%s\t%s\t%s\n", millis(op.Age*1000), display(op.Detail), op.OSD, display(op.PG),
			display(op.Client.Key), display(op.Client.Addr), programOf(op.Client), display(op.Kind), objectIn(op.Pool, op.Namespace, op.Object))
	}
	return t.Flush()
}
