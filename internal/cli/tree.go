package cli

import "github.com/spf13/cobra"

// Tree returns the commands, for a program that documents them.
func Tree() *cobra.Command { return (&app{timeout: defaultTimeout}).root() }
