package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/crushtext"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/placement"
)

func (a *app) rule() *cobra.Command {
	return about(group("rule", "Say where the copies of a pool go", a.ruleCreate(), a.ruleLs(), a.ruleShow(), a.ruleRm()),
		`See docs/topology.md#rules.`)
}

func (a *app) ruleCreate() *cobra.Command {
	take := placement.Take{Steps: make([]placement.Step, 1)}
	var atMost number
	cmd := a.changeFlags(&cobra.Command{
		Use:   "create NAME",
		Short: "Make a rule that puts each copy in another host, rack or such",
		Long: `Make a rule that puts each copy in another host, rack or such. With --at-most,
several shards of an erasure code share one. For other nested steps or several takes,
write the rule into the text of "shoal topology export", and apply that.`,
		Example: "  shoal rule create fast --across host --class ssd\n  shoal pool create db --rule fast\n  shoal rule create pairs --across host --at-most 2",
		Args: cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error {
			switch {
			case atMost > placement.MaxCopies:
				return fmt.Errorf("--at-most is from 1 to %d, the most shards that a PG can have", placement.MaxCopies)
			case atMost > 1 && take.Steps[0].Type == hierarchy.TypeOSD:
				return errors.New("an OSD holds one copy or shard of a PG at most; leave out --at-most, or use it with --across host")
			}
			return nil
		}),
		RunE: a.withMap(func(c call, m *clustermap.Map) error {
			take.Root = cmp.Or(take.Root, m.Topology.MainRoot())
			if atMost > 1 {
				take.Steps = append(take.Steps, placement.Step{Count: int(atMost), Type: hierarchy.TypeOSD})
			}
			change, err := c.client.CreateRule(c.ctx, placement.Rule{Name: c.args[0], Takes: []placement.Take{take}}, a.changeOptions()...)
			if err != nil {
				return err
			}
			const usualSize = 3
			if !change.DryRun {
				if err := clustermap.Of(c.client).CheckPlaceable(c.args[0], usualSize); err != nil {
					change.Notes = append(change.Notes, "warning: "+err.Error())
				}
			}
			return a.printChange(change, "created rule %s", c.args[0])
		}),
	})
	flags := cmd.Flags()
	flags.StringVar(&take.Steps[0].Type, "across", hierarchy.TypeHost, "the `TYPE` of the failure domains, or osd")
	flags.Var(&atMost, "at-most", "shards or copies of a PG that may share one failure domain (default 1)")
	flags.StringVar(&take.Class, "class", "", "use only OSDs of this `CLASS`")
	flags.StringVar(&take.Root, "root", "", "use only OSDs under this `BUCKET` (default \"default\", or else the only root)")
	return cmd
}

type jsonRule struct {
	Name  string     `json:"name"`
	Takes []jsonTake `json:"takes"`
	Pools []string   `json:"pools"`
}

type jsonTake struct {
	Root  string     `json:"root"`
	Class string     `json:"class"`
	Steps []jsonStep `json:"steps"`
}

type jsonStep struct {
	Count int    `json:"count"`
	Type  string `json:"type"`
}

func viewRule(m *clustermap.Map, r placement.Rule) jsonRule {
	view := jsonRule{Name: r.Name, Pools: []string{}}
	for _, take := range r.Takes {
		t := jsonTake{Root: take.Root, Class: take.Class}
		for _, step := range take.Steps {
			t.Steps = append(t.Steps, jsonStep{step.Count, step.Type})
		}
		view.Takes = append(view.Takes, t)
	}
	for _, pool := range m.Pools {
		if pool.Rule == r.Name {
			view.Pools = append(view.Pools, pool.Name)
		}
	}
	return view
}

func (r jsonRule) describe() string {
	var takes []string
	for _, take := range r.Takes {
		var steps []string
		for _, s := range take.Steps {
			switch {
			case s.Count == 0:
				steps = append(steps, "across "+s.Type)
			case s.Count < 0:
				steps = append(steps, fmt.Sprintf("all but %d across %s", -s.Count, s.Type))
			default:
				steps = append(steps, count(s.Count, s.Type))
			}
		}
		takes = append(takes, strings.TrimSpace(take.Root+" "+take.Class)+": "+strings.Join(steps, ", then "))
	}
	return strings.Join(takes, "; ")
}

func (a *app) ruleLs() *cobra.Command {
	var out jsonDoc[[]jsonRule]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the rules, and the pools that use them",
		RunE: a.withMap(func(_ call, m *clustermap.Map) error {
			rules := []jsonRule{}
			for _, r := range m.Topology.Spec().Rules {
				rules = append(rules, viewRule(m, r))
			}
			if a.json {
				return out.print(rules)
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "RULE\tPLACES\tPOOLS")
			for _, r := range rules {
				fmt.Fprintf(t, "%s\t%s\t%s\n", r.Name, r.describe(), cmp.Or(strings.Join(r.Pools, ", "), "-"))
			}
			return t.Flush()
		}),
	})
}

func (a *app) ruleShow() *cobra.Command {
	var out jsonDoc[jsonRule]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "show RULE",
		Short: "Print a rule in the text form",
		RunE: a.withMap(func(c call, m *clustermap.Map) error {
			rule, err := hierarchy.Of(m.Topology).Rule(c.args[0])
			if err != nil {
				return err
			}
			if a.json {
				return out.print(viewRule(m, rule))
			}
			head := "rule " + rule.Name + " {\n"
			_, rest, _ := strings.Cut(string(crushtext.Format(m.Topology)), "\n"+head)
			body, _, _ := strings.Cut(rest, "}\n")
			_, err = fmt.Printf("%s%s}\n", head, body)
			return err
		}),
	})
}

func (a *app) ruleRm() *cobra.Command {
	return a.changeFlags(&cobra.Command{
		Use:   "rm RULE",
		Short: "Remove a rule that no pool uses",
		RunE: a.connected(func(c call) error {
			change, err := c.client.RemoveRule(c.ctx, c.args[0], a.changeOptions()...)
			if err != nil {
				return err
			}
			return a.printChange(change, "removed rule %s", c.args[0])
		}),
	})
}
