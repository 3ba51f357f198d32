package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/suggest"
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
			if err := checkImageArg(cmd, kind, arg); err != nil {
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
