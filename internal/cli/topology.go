package cli

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/crushtext"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
)

func (a *app) topology() *cobra.Command {
	return about(group("topology", "Export or apply all buckets, weights and rules as text", a.topologyExport(), a.topologyApply()),
		`See docs/topology.md#export-and-apply.`)
}

// withMap runs body on a map that has every change made so far.
func (a *app) withMap(body func(call, *clustermap.Map) error) runFunc {
	return a.connected(func(c call) error {
		if _, err := c.client.Topology(c.ctx); err != nil {
			return err
		}
		return body(c, clustermap.Of(c.client))
	})
}

// An export names the topology that it shows, so that applying it cannot undo a later change.
const baseLine = "# shoal-base %s (keep this line: it protects changes made since this export)\n"

// Editors put in blanks of many kinds, and a line that went unseen would protect nothing.
var basePattern = regexp.MustCompile(`#[^\w\n]*shoal-base[^\w\n]+([0-9a-f]+)`)

// baseOf is empty for a file that names no base.
func baseOf(data []byte) string {
	// Without its zero bytes, UTF-16 reads as ASCII.
	if m := basePattern.FindSubmatch(bytes.ReplaceAll(data, []byte{0}, nil)); m != nil {
		return string(m[1])
	}
	return ""
}

func (a *app) topologyExport() *cobra.Command {
	return &cobra.Command{
		Use:     "export [FILE|-]",
		Short:   "Write the topology in Ceph's text form",
		Example: "  shoal topology export map.txt",
		RunE: a.withMap(func(c call, m *clustermap.Map) error {
			c.dog.pause()
			out, err := createOutput(c.ctx, append(c.args, "-")[0])
			if err != nil {
				return err
			}
			defer out.close()
			if _, err := fmt.Fprintf(out, baseLine+"%s", monproto.Digest(m.Topology), crushtext.Format(m.Topology)); err != nil {
				return err
			}
			return out.commit()
		}),
	}
}

func (a *app) topologyApply() *cobra.Command {
	var force bool
	cmd := a.changeFlags(&cobra.Command{
		Use:   "apply FILE|-",
		Short: "Make the topology that of a file, in one step",
		Long: `Make the topology that of a file in Ceph's text form, in one step. The file must have
exactly the cluster's OSDs, and every rule that a pool uses. An export is refused if
the topology has changed since it was made.`,
		Example: "  shoal topology export map.txt\n  $EDITOR map.txt\n  shoal topology apply map.txt --dry-run",
		RunE: func(cmd *cobra.Command, args []string) error {
			name, data, err := readTopologyFile(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			file, err := crushtext.Parse(name, data)
			if err != nil {
				return err
			}
			if file.Note != "" {
				notef("%s", file.Note)
			}
			return a.withMap(func(c call, m *clustermap.Map) error {
				patch := monproto.Diff(m.Topology, file.Topology)
				if base := baseOf(data); base != "" && base != patch.Base && !patch.Empty() && !force {
					return fmt.Errorf("the topology has changed since %s was exported, and applying it could undo that; it %s\n"+
						"Export it again and repeat your edit, or add --force", name, describePatch(patch))
				}
				change, err := c.client.ApplyTopology(c.ctx, m.Topology, file.Topology, a.changeOptions()...)
				if err != nil {
					return err
				}
				change.Notes = append(change.Notes, hierarchy.Doubts(m.Topology, file.Topology)...)
				if change.DryRun {
					notef("%s %s", name, describePatch(patch))
				}
				return a.printChange(change, "applied %s, which %s", name, describePatch(patch))
			})(cmd, args)
		},
	})
	cmd.Flags().BoolVar(&force, "force", false, "apply it even if that undoes changes made since its export")
	return cmd
}

func describePatch(p *monproto.Patch) string {
	var set, removed, parts []string
	for _, d := range p.Devices {
		set = append(set, fmt.Sprintf("osd.%d", d.ID))
	}
	for _, b := range p.Buckets {
		set = append(set, b.Type+" "+b.Name)
	}
	for _, r := range p.Rules {
		set = append(set, "rule "+r.Name)
	}
	for _, name := range p.RemovedBuckets {
		removed = append(removed, "bucket "+name)
	}
	for _, name := range p.RemovedRules {
		removed = append(removed, "rule "+name)
	}
	if set != nil {
		parts = append(parts, "changes "+monstate.NameSome(set))
	}
	if removed != nil {
		parts = append(parts, "removes "+monstate.NameSome(removed))
	}
	if parts == nil {
		return "changes nothing"
	}
	return strings.Join(parts, ", and ")
}
