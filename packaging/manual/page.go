package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// edition is what a page's footer says.
type edition struct{ version, date string }

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func subcommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(sub *cobra.Command) bool { return !sub.IsAvailableCommand() })
}

// Quotes and dashes must stay what a shell takes, and no line may begin a request.
var escaper = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func escape(text string) string { return escaper.Replace("\n" + text)[1:] }

// page renders a command's help in roff. Cobra's own generator would read the
// help as Markdown, and add a parser of that to what importers of the client require.
func page(cmd *cobra.Command, e edition) []byte {
	var b bytes.Buffer
	name, subs := escape(pageName(cmd)), subcommands(cmd)
	release, _, _ := strings.Cut(e.version, "+") // The rest would not fit.
	fmt.Fprintf(&b, ".TH \"%s\" 1 \"%s\" \"Shoal %s\" \"Shoal Manual\"\n.nh\n.ad l\n", strings.ToUpper(name), e.date, escape(release))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n", name, escape(cmd.Short))
	operands := strings.TrimPrefix(cmd.UseLine(), cmd.CommandPath())
	if len(subs) > 0 {
		operands = " COMMAND ..."
	}
	fmt.Fprintf(&b, ".SH SYNOPSIS\n\\fB%s\\fR%s\n", escape(cmd.CommandPath()), escape(operands))
	b.WriteString(".SH DESCRIPTION\n")
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		if laidOut(paragraph) {
			fmt.Fprintf(&b, ".PP\n.nf\n%s\n.fi\n", escape(paragraph))
		} else {
			fmt.Fprintf(&b, ".PP\n%s\n", escape(paragraph))
		}
	}
	if len(subs) > 0 {
		b.WriteString(".SH COMMANDS\n")
	}
	for _, sub := range subs {
		fmt.Fprintf(&b, ".TP\n.BR %s (1)\n%s\n", escape(pageName(sub)), escape(sub.Short))
	}
	b.WriteString(".SH OPTIONS\n")
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { b.WriteString(option(f)) })
	cmd.InheritedFlags().VisitAll(func(f *pflag.Flag) { b.WriteString(option(f)) })
	if cmd.Example != "" {
		fmt.Fprintf(&b, ".SH EXAMPLES\n.nf\n%s\n.fi\n", escape(cmd.Example))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&b, ".SH SEE ALSO\n.BR %s (1)\n", escape(pageName(cmd.Parent())))
	} else {
		b.WriteString(".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for wrong usage.\n.SH SEE ALSO\nThe manual in /usr/share/doc/shoal.\n")
	}
	return b.Bytes()
}

// laidOut reports whether a paragraph of help is a table or the like, whose lines must stay.
func laidOut(paragraph string) bool {
	return strings.Contains(paragraph, "  ") || strings.Contains(paragraph, "\t")
}

// flagHelp splits the line that --help has for a flag, so that both say the same.
func flagHelp(f *pflag.Flag) (form, usage string) {
	var alone pflag.FlagSet
	alone.AddFlag(f)
	form, usage, _ = strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  ")
	return form, strings.Join(strings.Fields(usage), " ")
}

func option(f *pflag.Flag) string {
	if f.Hidden {
		return ""
	}
	form, usage := flagHelp(f)
	return fmt.Sprintf(".TP\n\\fB%s\\fR\n%s\n", escape(form), escape(usage))
}
