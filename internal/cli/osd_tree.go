package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// weightUnit is the bytes that a weight of one stands for.
const weightUnit = 1 << 20

// treeNode is a bucket or an OSD.
type treeNode struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Weight int64  `json:"weight"` // In bytes. A bucket's is the sum of its OSDs'.
	*treeOSD
	Items []treeNode `json:"items,omitempty"`
}

type treeOSD struct {
	ID          rados.OSDID  `json:"id"`
	Class       string       `json:"class"`
	Up          bool         `json:"up"`
	In          bool         `json:"in"`
	Maintenance bool         `json:"maintenance"`
	ReplacedBy  *rados.OSDID `json:"replaced_by,omitempty"`
}

func osdNode(m *clustermap.Map, id rados.OSDID) treeNode {
	d, _ := m.Topology.Device(id)
	o := m.OSD(id)
	state := &treeOSD{ID: id, Class: d.Class, Up: o.Up, In: o.In, Maintenance: o.Maintenance}
	if o.Replaced {
		state.ReplacedBy = &o.Successor
	}
	return treeNode{Name: fmt.Sprintf("osd.%d", id), Type: hierarchy.TypeOSD, Weight: int64(d.Weight) * weightUnit, treeOSD: state}
}

func bucketNode(m *clustermap.Map, tree *hierarchy.Tree, name string) treeNode {
	b, _ := tree.Bucket(name) // The tree gave the name.
	node := treeNode{Name: name, Type: b.Type}
	// Shorter names first, so that host2 comes before host10.
	for _, child := range slices.SortedStableFunc(slices.Values(b.Buckets), func(a, b string) int { return cmp.Compare(len(a), len(b)) }) {
		node.Items = append(node.Items, bucketNode(m, tree, child))
	}
	for _, id := range b.OSDs {
		node.Items = append(node.Items, osdNode(m, id))
	}
	for _, item := range node.Items {
		node.Weight += item.Weight
	}
	return node
}

func (n treeNode) print(w io.Writer, indent string) {
	if n.treeOSD == nil {
		fmt.Fprintf(w, "%s%s %s\t%s\t\t\n", indent, n.Type, n.Name, units.Format(n.Weight))
	} else {
		state := osdState(rados.OSDStatus{Up: n.Up, Reporting: true, In: n.In, Maintenance: n.Maintenance})
		if n.ReplacedBy != nil {
			state += fmt.Sprintf(", replaced by osd.%d", *n.ReplacedBy)
		}
		fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\n", indent, n.Name, units.Format(n.Weight), cmp.Or(n.Class, "-"), state)
	}
	for _, item := range n.Items {
		item.print(w, indent+"  ")
	}
}

func (a *app) osdTree() *cobra.Command {
	var out jsonDoc[[]treeNode]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "tree",
		Short: "Show the OSDs in their hosts, racks and roots",
		RunE: a.withMap(func(_ call, m *clustermap.Map) error {
			tree, top := hierarchy.Of(m.Topology), []treeNode{}
			for _, root := range tree.Roots() {
				top = append(top, bucketNode(m, tree, root))
			}
			for _, o := range m.OSDs {
				if len(tree.Parents(o.ID)) == 0 {
					top = append(top, osdNode(m, o.ID))
				}
			}
			if a.json {
				return out.print(top)
			}
			var text strings.Builder
			t := newTable(&text)
			fmt.Fprintln(t, "NAME\tWEIGHT\tCLASS\tSTATE")
			for _, node := range top {
				node.print(t, "")
			}
			_ = t.Flush() // A Builder takes everything.
			var lines []string
			for line := range strings.Lines(text.String()) {
				lines = append(lines, strings.TrimRight(line, " \n"))
			}
			_, err := fmt.Println(strings.Join(lines, "\n"))
			return err
		}),
	})
}

func (a *app) osdMove() *cobra.Command {
	cmd := a.onPair(&cobra.Command{Use: "move OSD HOST", Short: "List an OSD under another host"}, (*librados.Client).MoveItem, "%s is in %s")
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
		id, err := parseOSD(args[0])
		args[0] = fmt.Sprintf("osd.%d", id)
		return err
	})
	return cmd
}

// parseWeight wants a unit, since Ceph would read a bare number as TiB.
func parseWeight(text string) (placement.Weight, error) {
	if bare, err := strconv.ParseFloat(text, 64); err == nil && bare > 0 {
		return 0, fmt.Errorf("weight %s has no unit; give the size that the disk is to count as, such as %[1]sT or 500G", text)
	}
	size, err := units.Parse(text)
	if err == nil && (0 < size && size < weightUnit || size/weightUnit > math.MaxUint32) {
		err = fmt.Errorf("weight %s is out of range: it is 0, or from 1 MiB to below 4 PiB", text)
	}
	return placement.Weight(size / weightUnit), err
}

func (a *app) osdWeight() *cobra.Command {
	var weight placement.Weight
	cmd := a.changeFlags(a.onOSD(&cobra.Command{
		Use:     "weight OSD SIZE",
		Short:   "Set an OSD's share of the data, as the size that it counts as",
		Example: "  shoal osd weight 1 2T --dry-run",
	}, func(c call, id rados.OSDID) error {
		change, err := c.client.SetWeight(c.ctx, id, weight, a.changeOptions()...)
		if err != nil {
			return err
		}
		return a.printChange(change, "the weight of osd.%d is %s", id, units.Format(int64(weight)*weightUnit))
	}))
	cmd.Args = cobra.MatchAll(cmd.Args, func(_ *cobra.Command, args []string) (err error) {
		weight, err = parseWeight(args[1])
		return err
	})
	return cmd
}

func (a *app) osdClass() *cobra.Command {
	var newClass bool
	cmd := a.changeFlags(&cobra.Command{
		Use:     "class CLASS OSD|HOST...",
		Short:   "Set the device class of OSDs: hdd, ssd, nvme or none",
		Example: "  shoal osd class ssd 0 1 2",
		RunE: a.withMap(func(c call, m *clustermap.Map) error {
			ids, err := hierarchy.Of(m.Topology).OSDs(c.args[1:]...)
			if err != nil {
				return err
			}
			class := c.args[0]
			if class == "none" {
				class = ""
			}
			change, err := c.client.SetClass(c.ctx, ids, class, a.nameOptions(newClass)...)
			if err != nil {
				return err
			}
			return a.printChange(change, "the class of %s is %s", monstate.NameOSDs(ids), c.args[0])
		}),
	})
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
		if _, isOSD := hierarchy.ParseOSD(args[0]); isOSD {
			return fmt.Errorf("%q is an OSD; name the class first", args[0])
		}
		return nil
	})
	cmd.Flags().BoolVar(&newClass, "new", false, "CLASS is a new one, and no typo")
	return cmd
}
