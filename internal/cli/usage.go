package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func usageLine(cmd *cobra.Command) string {
	if cmd.HasSubCommands() {
		return cmd.CommandPath() + " " + strings.Join(subcommands(cmd), "|") + " ..."
	}
	return cmd.UseLine()
}

func subcommands(cmd *cobra.Command) (names []string) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return names
}

// finish gives every command the same checks. Cobra alone answers a mistyped
// subcommand with help and success.
func (a *app) finish(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.finish(sub)
	}
	if cmd.HasSubCommands() {
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = unknownCommand
		return
	}
	if cmd.Args == nil {
		cmd.Args = argsOfUse
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = a.completeArgs
	}
	cmd.Args = cobra.MatchAll(noEmptyFlags, cmd.Args)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		a.parsed = true
		return nil
	}
}

// noEmptyFlags keeps an unset shell variable from standing for a default, such as
// whichever cluster the search finds, or the latest backup.
func noEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		empty := f.Value.Type() == "string" && f.Value.String() == ""
		if list, ok := f.Value.(pflag.SliceValue); ok {
			empty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if empty && err == nil && f.Name != "namespace" && f.Name != "reply" { // There, empty is a value like any other.
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name)
		}
	})
	return err
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("a command is missing")
	}
	return fmt.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], subcommands(cmd)))
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND...]",
		Short: "Explain a command",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			topic, _, _ := cmd.Root().Find(args)
			return subcommands(topic), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 {
				return unknownCommand(topic, rest)
			}
			return topic.Help()
		},
	}
}

// operands lists the arguments in a command's Use line, where [X] is optional
// and X... repeats.
func operands(cmd *cobra.Command) []string { return strings.Fields(cmd.Use)[1:] }

// argsOfUse checks the number and the form of the arguments against the Use line.
func argsOfUse(cmd *cobra.Command, args []string) error {
	want := operands(cmd)
	if n := len(args); n < len(want) && want[n][0] != '[' {
		return fmt.Errorf("%s is missing", strings.TrimRight(want[n], ".|-"))
	}
	if n := len(want); len(args) > n && (n == 0 || !strings.HasSuffix(want[n-1], "...")) {
		return fmt.Errorf("%q is one argument too many", args[n])
	}
	for i, arg := range args[:min(len(args), len(want))] {
		pool, name, _ := strings.Cut(arg, "/")
		switch kind := want[i]; {
		case kind == "POOL/NAME" && (pool == "" || name == ""):
			return fmt.Errorf("%q is not POOL/NAME; write it like photos/cat.jpg", arg)
		case kind == "POOL/BUCKET" && (pool == "" || name == "" || strings.Contains(name, "/")):
			return fmt.Errorf("%q is not POOL/BUCKET; write it like objects/photos", arg)
		case isImageOperand(kind):
			if err := checkImageArg(kind, arg); err != nil {
				return err
			}
		case arg == "" && kind != "[VALUE]" && !strings.HasPrefix(kind, "KEY"):
			return fmt.Errorf("%s is empty", kind)
		}
	}
	return nil
}

func flagError(cmd *cobra.Command, err error) error {
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return unknownCommand(cmd, cmd.Flags().Args()) // The flag may be right for the command that was meant.
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if unknown.GetSpecifiedShortnames() != "" {
			return fmt.Errorf("%w; put -- before an argument that starts with a dash", err)
		}
		var known []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
		if name, ok := suggest.Nearest(unknown.GetSpecifiedName(), known); ok {
			return fmt.Errorf("%w; did you mean --%s?", err, name)
		}
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	return err
}

// The flag types refuse zero, which further down would stand for a default.

type duration time.Duration

func (d *duration) Type() string   { return "duration" }
func (d *duration) String() string { return time.Duration(*d).String() }

func (d *duration) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time above zero, such as 500ms, 30s, 5m or 7d", text)
	}
	*d = duration(parsed)
	return nil
}

// age is a duration that may be zero.
type age struct{ *duration }

func (a age) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time, such as 0, 500ms, 30s or 5m", text)
	}
	*a.duration = duration(parsed)
	return nil
}

// parseDuration also takes a bare number as seconds, and whole days as settings do.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	} else if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 32); err == nil {
		text = fmt.Sprint(24*days, "h")
	}
	return time.ParseDuration(text)
}

type number int

func (n *number) Type() string   { return "N" }
func (n *number) String() string { return strconv.Itoa(int(*n)) }

func (n *number) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 10, 32)
	if err != nil || parsed < 1 {
		return fmt.Errorf("%q is not a whole number from 1 to %d", text, math.MaxInt32)
	}
	*n = number(parsed)
	return nil
}

type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0" // Which help knows not to show as a default.
	}
	return units.Size(*s).String()
}

func (s *size) Set(text string) error {
	parsed, err := units.Parse(text)
	if err != nil {
		return err
	}
	if parsed == 0 {
		return fmt.Errorf("%q is not a size above zero, such as 4k or 1.5G", text)
	}
	*s = size(parsed)
	return nil
}

type choice[T ~string] struct {
	value   *T
	options []string
}

func (c choice[T]) Type() string   { return strings.Join(c.options, "|") }
func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.options, text) {
		return fmt.Errorf("%q is not %s", text, strings.Join(c.options, " or "))
	}
	*c.value = T(text)
	return nil
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, options ...T) {
	c := choice[T]{value: value}
	for _, option := range options {
		c.options = append(c.options, string(option))
	}
	cmd.Flags().Var(c, name, usage)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.options, cobra.ShellCompDirectiveNoFileComp))
}

// group is a command that only holds others.
func group(name, short string, cmds ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(cmds...)
	return cmd
}

// about adds to the summary in a group's help.
func about(cmd *cobra.Command, more string) *cobra.Command {
	cmd.Long = cmd.Short + ".\n\n" + more
	return cmd
}

// section adds commands under a heading of the parent's help.
func section(parent *cobra.Command, title string, cmds ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range cmds {
		cmd.GroupID = title
		parent.AddCommand(cmd)
	}
}
