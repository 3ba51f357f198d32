package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/cli"
	"github.com/shoal-storage/shoal/internal/jsonshape"
)

// commands includes the hidden ones, which udev rules and Ceph's scripts call.
func commands() []*cobra.Command {
	all := []*cobra.Command{cli.Tree()}
	all[0].InitDefaultHelpCmd()
	all[0].InitDefaultVersionFlag()
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Commands()...)
	}
	return all
}

// flagsOf gives all that a command takes. Those that every command takes count only for the root.
func flagsOf(cmd *cobra.Command) (flags []*pflag.Flag) {
	for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		set.VisitAll(func(f *pflag.Flag) {
			if !cmd.HasParent() || !cmd.HasSubCommands() && cmd.Root().PersistentFlags().Lookup(f.Name) != f {
				flags = append(flags, f)
			}
		})
	}
	return flags
}

// statedDefault finds the default of a flag that stays zero unless it is given, and so has it only in its help.
var statedDefault = regexp.MustCompile(`\(default (?:([\d$"][^ ,)]*)|([^ )]+)\))`)

func flagFeatures(f *pflag.Flag) (features []string) {
	name := "flag --" + f.Name
	for kind := range strings.SplitSeq(f.Value.Type(), "|") {
		features = append(features, name+" takes "+kind)
	}
	if f.Shorthand != "" {
		features = append(features, name+" is also -"+f.Shorthand)
	}
	if f.NoOptDefVal != "" && f.Value.Type() != "bool" {
		features = append(features, name+" alone is "+f.NoOptDefVal)
	}
	if stated := statedDefault.FindStringSubmatch(f.Usage); stated != nil {
		features = append(features, name+" defaults to "+stated[1]+stated[2])
	} else if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
		features = append(features, name+" defaults to "+f.DefValue)
	}
	return features
}

func TestCommandsAreAsRecorded(t *testing.T) {
	var present []string
	for _, cmd := range commands() {
		var features []string
		required := 0
		for i, operand := range strings.Fields(cmd.Use)[1:] {
			if features = append(features, fmt.Sprint("argument ", i+1, " ", operand)); operand[0] != '[' {
				required++
			}
		}
		if !cmd.HasSubCommands() {
			features = append(features, fmt.Sprint("arguments needed ", required))
		}
		for _, alias := range cmd.Aliases {
			features = append(features, "alias "+alias)
		}
		for _, f := range flagsOf(cmd) {
			features = append(features, flagFeatures(f)...)
		}
		for _, feature := range features {
			present = append(present, cmd.CommandPath()+": "+feature)
		}
	}
	holdToRecord(t, "api/commands.txt", present)
}

// eachValue visits a value and all within it. Paths are written as jq would.
func eachValue(path string, f jsonshape.Field, visit func(path string, f jsonshape.Field)) {
	visit("."+strings.TrimPrefix(path, "."), f)
	if f.Elem != nil {
		eachValue(path+"[]", jsonshape.Field{Shape: *f.Elem}, visit)
	}
	for _, field := range f.Fields {
		eachValue(path+"."+field.Key, field, visit)
	}
}

func eachPrinted(visit func(where string, f jsonshape.Field)) {
	for _, cmd := range commands() {
		for _, form := range cli.JSONForms(cmd) {
			head := cmd.CommandPath()
			if form.With != "" {
				head += " with " + form.With
			}
			if form.Lines {
				head += ", each line"
			}
			eachValue("", jsonshape.Field{Shape: jsonshape.Of(form.Type)}, func(path string, f jsonshape.Field) { visit(head+": "+path, f) })
		}
	}
}

func TestJSONIsAsRecorded(t *testing.T) {
	var present []string
	eachPrinted(func(where string, f jsonshape.Field) {
		line := where + " " + string(f.Kind)
		if f.Optional {
			line += " or absent"
		} else if f.Nullable {
			line += " or null"
		}
		present = append(present, line)
	})
	holdToRecord(t, "api/json.txt", present)
}

func TestCommandsKeepToTheConventions(t *testing.T) {
	words := regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
	shorthands := map[string]string{}
	for _, cmd := range commands() {
		if !words.MatchString(cmd.Name()) || cmd.Short == "" {
			t.Errorf("%s needs a name in lower case with dashes, and a summary", cmd.CommandPath())
		}
		verb, _, _ := strings.Cut(cmd.Short, " ")
		reports := slices.Contains([]string{"List", "Show", "Print", "Tell", "Describe", "Measure"}, verb) || cmd.Flags().Lookup("dry-run") != nil
		if reports && !cmd.HasSubCommands() && cli.JSONForms(cmd) == nil {
			t.Errorf("%s reports, and has no --json", cmd.CommandPath())
		}
		for _, f := range flagsOf(cmd) {
			if !words.MatchString(f.Name) || f.Usage == "" {
				t.Errorf("--%s of %s needs a name in lower case with dashes, and help", f.Name, cmd.CommandPath())
			}
			if other, seen := shorthands[f.Name]; seen && other != f.Shorthand && f.Name != "size" { // Only an image's is -s, as in Ceph.
				t.Errorf("--%s of %s has the shorthand %q, and elsewhere %q", f.Name, cmd.CommandPath(), f.Shorthand, other)
			}
			shorthands[f.Name] = f.Shorthand
		}
	}
	keys := regexp.MustCompile(`^([a-z][a-z0-9]*(_[a-z0-9]+)*)?$`)
	eachPrinted(func(where string, f jsonshape.Field) {
		if !keys.MatchString(f.Key) {
			t.Errorf("%s is not in lower case with underscores", where)
		}
	})
}
