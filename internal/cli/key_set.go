package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) keySet() *cobra.Command {
	return &cobra.Command{
		Use:   "set NAME CAP VALUE",
		Short: "Cap the IOPS or the bandwidth of a key",
		Long: `Cap what all the clients that hold a key may do together, in the whole cluster. It
takes effect at once, and ops beyond it wait. CAP is one of:

  max_iops       ops a second
  max_bandwidth  bytes a second, read and written

"unlimited" lifts a cap. See docs/load.md#caps.`,
		Example: "  shoal key set backup max_iops 500\n  shoal key set backup max_bandwidth 100M\n  shoal key set backup max_iops unlimited",
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			_, err := poolprop.ParseCap(args[1], args[2])
			return err
		}),
		RunE: a.connected(func(c call) error {
			err := c.client.SetKey(c.ctx, c.args[0], c.args[1], c.args[2])
			if err == nil {
				notef("set %s of key %s to %s", c.args[1], c.args[0], display(c.args[2]))
			}
			return err
		}),
	}
}

// describeCap gives what follows a key's grants.
func describeCap(c rados.Cap) string {
	var limits []string
	if c.IOPS > 0 {
		limits = append(limits, strconv.FormatInt(c.IOPS, 10)+" IOPS")
	}
	if c.Bandwidth > 0 {
		limits = append(limits, units.Format(c.Bandwidth)+"/s")
	}
	if limits == nil {
		return ""
	}
	return "; capped at " + strings.Join(limits, " and ")
}
