package main

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/cli"
	"github.com/shoal-storage/shoal/internal/jsonshape"
)

const referenceHead = `<!-- Written by "make reference" from the commands' help in internal/cli. Edit that, and not this. -->
# Command reference

Every command, as its help and its man page describe it. [cli.md](cli.md) has what they share: conf files, sizes and times,
exit statuses, and [how to read the JSON](cli.md#json) that is shown here.

`

// reference renders the help of all commands in Markdown.
type reference struct {
	bytes.Buffer
	root    *cobra.Command
	printed map[reflect.Type]*cobra.Command // The first that prints each type.
}

func referenceOf(root *cobra.Command) []byte {
	r := &reference{root: root, printed: map[reflect.Type]*cobra.Command{}}
	r.WriteString(referenceHead + "| Command | What it does |\n|---|---|\n")
	for _, cmd := range subcommands(root) {
		fmt.Fprintf(r, "| %s | %s |\n", linkTo(cmd, cmd.Name()), r.prose(cmd.Short))
	}
	r.flags("Flag of every command", root.PersistentFlags())
	for _, cmd := range subcommands(root) {
		r.command("##", cmd)
	}
	return r.Bytes()
}

func linkTo(cmd *cobra.Command, text string) string {
	return fmt.Sprintf("[`%s`](#%s)", text, pageName(cmd))
}

func (r *reference) command(level string, cmd *cobra.Command) {
	fmt.Fprintf(r, "\n%s %s\n", level, cmd.CommandPath())
	subs := subcommands(cmd)
	if cmd.Name() == "completion" { // Each shell's page is Cobra's own.
		subs = nil
	} else if len(subs) == 0 {
		r.code("", strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		if laidOut(paragraph) {
			r.code("", paragraph)
		} else {
			fmt.Fprintf(r, "\n%s\n", r.prose(paragraph))
		}
	}
	if len(cmd.Aliases) > 0 {
		fmt.Fprintf(r, "\nAlso called `%s`.\n", strings.Join(cmd.Aliases, "`, `"))
	}
	if len(subs) > 0 {
		r.WriteString("\n| Command | What it does |\n|---|---|\n")
	}
	for _, sub := range subs {
		fmt.Fprintf(r, "| %s | %s |\n", linkTo(sub, sub.Name()), r.prose(sub.Short))
	}
	r.flags("Flag", cmd.LocalFlags())
	if cmd.Example != "" {
		r.code("sh", cmd.Example)
	}
	for _, form := range cli.JSONForms(cmd) {
		r.json(cmd, form)
	}
	for _, sub := range subs {
		r.command("###", sub)
	}
}

func (r *reference) code(language, text string) {
	if strings.HasPrefix(text, "  ") {
		text = strings.ReplaceAll(text[2:], "\n  ", "\n")
	}
	fmt.Fprintf(r, "\n```%s\n%s\n```\n", language, text)
}

// flags leaves out --json, which has a paragraph.
func (r *reference) flags(title string, flags *pflag.FlagSet) {
	head := "\n| " + title + " | Meaning |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "json" {
			form, usage := flagHelp(f)
			fmt.Fprintf(r, "%s| `%s` | %s |\n", head, strings.ReplaceAll(form, "|", `\|`), r.prose(usage))
			head = ""
		}
	})
}

// marked matches what prose does not leave as it is: a quoted command, a page of the
// manual, a flag, a variable, and the characters that Markdown acts on.
var marked = regexp.MustCompile(`"shoal\s[^"]*"|\bdocs/[\w-]+\.md(#[\w-]+)?|\B--[a-z][\w-]*|\$[A-Z_0-9]+|[\\*<>|~$\[\]` + "`]")

func (r *reference) prose(text string) string {
	return marked.ReplaceAllStringFunc(text, func(found string) string {
		switch {
		case len(found) == 1:
			return `\` + found
		case found[0] == 'd':
			return fmt.Sprintf("[%s](%[1]s)", strings.TrimPrefix(found, "docs/"))
		case found[0] != '"':
			return "`" + found + "`"
		}
		words := strings.Fields(strings.Trim(found, `"`))
		if cmd, _, err := r.root.Find(words[1:]); err == nil && cmd != r.root && cmd.Parent().Name() != "completion" {
			return linkTo(cmd, strings.Join(words, " "))
		}
		return "`" + strings.Join(words, " ") + "`"
	})
}

func (r *reference) json(cmd *cobra.Command, form cli.JSONForm) {
	lead := "With `--json`"
	if form.With != "" {
		lead += " and `" + form.With + "`"
	}
	if form.Lines {
		lead += ", on each line"
	}
	text := shapeText(jsonshape.Of(form.Type), "")
	first, seen := r.printed[form.Type]
	switch {
	case len(text) <= shapeWidth && !strings.Contains(text, "\n"):
		fmt.Fprintf(r, "\n%s: `%s`\n", lead, text)
	case seen:
		fmt.Fprintf(r, "\n%s: as for %s.\n", lead, linkTo(first, first.CommandPath()))
	default:
		r.printed[form.Type] = cmd
		fmt.Fprintf(r, "\n%s:\n", lead)
		r.code("", text)
	}
}

const shapeWidth = 110

// shapeText fills lines with an object's keys. An object within it starts a line.
func shapeText(s jsonshape.Shape, indent string) string {
	switch s.Kind {
	case jsonshape.Array:
		return "[" + shapeText(*s.Elem, indent) + "]"
	case jsonshape.Map:
		return "{KEY: " + shapeText(*s.Elem, indent) + "}"
	case jsonshape.Object:
	default:
		return string(s.Kind)
	}
	var rows []string
	for _, f := range s.Fields {
		text := f.Key
		if f.Optional {
			text += "?"
		}
		if text += ": " + shapeText(f.Shape, indent+"  "); f.Nullable {
			text += " or null"
		}
		if last := len(rows) - 1; last >= 0 && !strings.Contains(rows[last]+text, "{") && len(indent+rows[last]+text) < shapeWidth {
			rows[last] += ", " + text
		} else {
			rows = append(rows, text)
		}
	}
	if len(rows) == 1 {
		return "{" + rows[0] + "}"
	}
	return "{\n" + indent + "  " + strings.Join(rows, ",\n  "+indent) + "\n" + indent + "}"
}
