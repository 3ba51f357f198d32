package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) poolSet() *cobra.Command {
	var help strings.Builder
	for _, p := range poolprop.All {
		fmt.Fprintf(&help, "\n  %-14s %s", p.Name, p.Help)
	}
	return a.changeFlags(&cobra.Command{
		Use:   "set POOL PROPERTY VALUE",
		Short: "Change a pool while it is in use",
		Long: "Change a property of a pool while it is in use.\n" + help.String() + `

A min_size that is the default follows the size. A number of PGs turns the
autoscaler off. "unlimited" lifts a quota or a cap. An erasure code fixes size and ack.`,
		Example: "  shoal pool set photos size 4 --dry-run\n  shoal pool set photos max_bytes 10G\n  shoal pool set photos pgs auto",
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			_, err := poolprop.Parse(args[1], args[2])
			return err
		}),
		RunE: a.connected(func(c call) error {
			change, err := c.client.SetPool(c.ctx, c.args[0], c.args[1], c.args[2], a.changeOptions()...)
			if err != nil {
				return err
			}
			return a.printChange(change, "set %s of pool %s to %s", c.args[1], display(c.args[0]), display(c.args[2]))
		}),
	})
}

// readPool fetches the pool that the first argument names.
func readPool(c call) (*clustermap.Pool, error) {
	if _, err := c.client.Pools(c.ctx); err != nil { // It brings the map up to date.
		return nil, err
	}
	if _, err := c.client.Pool(c.ctx, c.args[0]); err != nil {
		return nil, err
	}
	if pool := clustermap.Of(c.client).PoolNamed(c.args[0]); pool != nil {
		return pool, nil
	}
	return nil, fmt.Errorf("%s: %w", display(c.args[0]), librados.ErrNoPool)
}

func (a *app) poolGet() *cobra.Command {
	shown := poolprop.All
	var out jsonDoc[jsonProperties]
	return a.jsonFlag(either{out, "PROPERTY", propertyJSON}, &cobra.Command{
		Use:     "get POOL [PROPERTY]",
		Short:   "Print a pool's properties, or one of them",
		Long:    "Print a pool's properties, or one of them. With PROPERTY, the JSON has only that key.",
		Example: "  shoal pool get photos\n  shoal pool get photos size",
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				return nil
			}
			p, err := poolprop.Find(args[1])
			shown = []poolprop.Property{p}
			return err
		}),
		RunE: a.connected(func(c call) error {
			pool, err := readPool(c)
			switch {
			case err != nil:
				return err
			case a.json && len(shown) == 1:
				return printProperty(propertiesOf(pool), shown[0].Name)
			case a.json:
				return out.print(propertiesOf(pool))
			case len(shown) == 1:
				_, err := fmt.Println(display(shown[0].Get(pool)))
				return err
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "PROPERTY\tVALUE\tMEANING")
			for _, p := range shown {
				fmt.Fprintf(t, "%s\t%s\t%s\n", p.Name, display(p.Get(pool)), p.Help)
			}
			return t.Flush()
		}),
	})
}

// jsonProperties have the types that "pool ls" gives them.
type jsonProperties struct {
	Size       int           `json:"size"`
	MinSize    int           `json:"min_size"`
	EC         string        `json:"ec"`
	Ack        rados.AckMode `json:"ack"`
	Rule       string        `json:"rule"`
	PGs        int           `json:"pgs"`
	Autoscale  bool          `json:"autoscale"`
	MaxBytes   int64         `json:"max_bytes"`
	MaxObjects int64         `json:"max_objects"`
	rados.Cap
}

func propertiesOf(p *clustermap.Pool) jsonProperties {
	return jsonProperties{p.Size, p.MinSize, poolprop.Code(p), p.Ack, p.Rule, p.TargetPGs(), p.Autoscale, p.MaxBytes, p.MaxObjects, p.Cap}
}

var propertyJSON jsonDoc[map[string]json.RawMessage]

// printProperty leaves out all keys but one.
func printProperty(all jsonProperties, name string) error {
	var values map[string]json.RawMessage
	text, err := json.Marshal(all)
	if err == nil {
		err = json.Unmarshal(text, &values)
	}
	if err != nil {
		return err
	}
	return propertyJSON.print(map[string]json.RawMessage{name: values[name]})
}

func (a *app) poolRename() *cobra.Command {
	return &cobra.Command{
		Use:   "rename POOL NEW-NAME",
		Short: "Give a pool another name",
		Long: `Give a pool another name. Programs that have it open go on working, and so do its
images and their clones in other pools.`,
		RunE: a.connected(func(c call) error {
			if err := c.client.RenamePool(c.ctx, c.args[0], c.args[1]); err != nil {
				return err
			}
			notef("renamed pool %s to %s", display(c.args[0]), display(c.args[1]))
			return nil
		}),
	}
}
