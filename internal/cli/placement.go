package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/crushtext"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/trial"
	"github.com/shoal-storage/shoal/placement"
)

func (a *app) placement() *cobra.Command {
	return about(group("placement", "Try out a topology without a cluster", a.placementTest()),
		`See docs/text-form.md#testing-a-map.`)
}

func (a *app) placementTest() *cobra.Command {
	var (
		pool        trial.Pool
		from        string
		copies, pgs number = 3, 4096
	)
	cmd := &cobra.Command{
		Use:   "test FILE|-",
		Short: "Show where a rule puts a pool, on a map in crushtool's text form",
		Example: `  shoal placement test map.txt --rule replicated_rule --size 3 --pgs 4096
  shoal placement test new.txt --from old.txt --balance`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case copies > placement.MaxCopies:
				return usageError{fmt.Errorf("--size: %d copies are more than the limit of %d", copies, placement.MaxCopies)}
			case pgs > 1<<clustermap.MaxPGBits:
				return usageError{fmt.Errorf("--pgs: %d are more than the limit of %d", pgs, 1<<clustermap.MaxPGBits)}
			case bits.OnesCount(uint(pgs)) != 1:
				above := 1 << bits.Len(uint(pgs))
				return usageError{fmt.Errorf("--pgs: a pool has a power of two of them; give %d or %d", above/2, above)}
			case from == "-" && args[0] == "-":
				return usageError{errors.New("only one of FILE and --from can be stdin")}
			}
			pool.Size, pool.PGBits = int(copies), uint8(bits.TrailingZeros(uint(pgs)))
			return a.runTrial(cmd.Context(), pool, args[0], from)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&pool.Rule, "rule", "", "the rule's `NAME` (default: the only one, or "+placement.DefaultRule+")")
	flags.Var(&copies, "size", "copies of each PG")
	flags.Var(&pgs, "pgs", "placement groups, a power of two")
	flags.BoolVar(&pool.Balance, "balance", false, "run the balancer, as a cluster does")
	flags.StringVar(&from, "from", "", "start at the placement of `OLDFILE`, and report what would move")
	return a.jsonFlag(jsonDoc[jsonTrial]{}, cmd)
}

func (a *app) runTrial(ctx context.Context, pool trial.Pool, path, oldPath string) error {
	m, rule, err := readMapWithRule(ctx, path, pool.Rule)
	if err != nil {
		return err
	}
	pool.Rule = rule
	notes := []string{m.Note}
	var old *placement.Topology
	if oldPath != "" {
		was, _, err := readMapWithRule(ctx, oldPath, rule)
		if err != nil {
			return err
		}
		old = was.Topology
		// The two files are mostly alike, and so are their notes.
		if !strings.Contains(m.Note, strings.TrimPrefix(was.Note, inputName(oldPath))) {
			notes = append(notes, was.Note)
		}
	}
	result, err := await(ctx, func() (*trial.Result, error) { return trial.Run(pool, m.Topology, old) })
	if err != nil {
		return fmt.Errorf("%s: %w", inputName(path), err)
	}
	if note := strings.Trim(strings.Join(notes, "; "), "; "); note != "" {
		notef("note: %s", note)
	}
	if a.json {
		return writeTrialJSON(os.Stdout, pool, result)
	}
	return printTrial(os.Stdout, pool, result)
}

func inputName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return display(path)
}

// readTopologyFile returns the arguments for crushtext.Parse. It reads no more of
// an endless input than Parse needs to refuse it.
func readTopologyFile(ctx context.Context, path string) (name string, data []byte, err error) {
	f, size, err := openInput(ctx, path)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	var r io.Reader = f
	if size == unknownSize {
		r = pipeReader{ctx, f}
	}
	data, err = await(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(r, crushtext.MaxSize+1)) })
	if err != nil {
		return "", nil, fileError("read", path, err)
	}
	return inputName(path), data, nil
}

// readMapWithRule reads a file that must have the rule, and picks one if rule is empty.
func readMapWithRule(ctx context.Context, path, rule string) (*crushtext.Map, string, error) {
	name, data, err := readTopologyFile(ctx, path)
	if err != nil {
		return nil, "", err
	}
	var m *crushtext.Map
	if rule == "" {
		m, err = crushtext.Parse(name, data)
	} else {
		m, err = crushtext.ParseForRule(name, data, rule)
	}
	if err != nil {
		return nil, "", err
	}
	var rules []string
	for _, r := range m.Topology.Spec().Rules {
		rules = append(rules, r.Name)
	}
	switch wanted := cmp.Or(rule, placement.DefaultRule); {
	case m.Topology.HasRule(wanted):
		return m, wanted, nil
	case len(rules) == 0:
		return nil, "", fmt.Errorf("%s has no rule that can be tested; add one", name)
	case rule == "" && len(rules) == 1:
		return m, rules[0], nil
	case rule == "":
		return nil, "", usageError{fmt.Errorf("%s has several rules; name one with --rule: %s", name, someNames(rules))}
	}
	return nil, "", fmt.Errorf("%s has no rule %.255q%s\nIts rules are: %s", name, rule, suggest.Hint(rule, rules), someNames(rules))
}

func someNames(names []string) string {
	const shown = 20
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
