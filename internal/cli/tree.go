package cli

import "github.com/spf13/cobra"

// Tree returns the commands, for a program that documents them.
func Tree() *cobra.Command { return (&app{timeout: defaultTimeout}).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "shoal",
		Short: "Shoal is an object cluster that keeps copies or erasure-coded shards",
		Long: `Shoal is an object cluster that keeps copies or erasure-coded shards. A command finds its
cluster through a conf file, prints results on stdout and all else on stderr, and exits
with 0 for success, 1 for a failure and 2 for wrong usage. docs/cli.md has the
conventions. The package installs the manual under /usr/share/doc/shoal.`,
		Example: `  shoal lab up ~/lab
  export SHOAL_CONF=~/lab/shoal.conf
  shoal pool create photos
  shoal put photos/cat.jpg cat.jpg
  shoal get photos/cat.jpg copy.jpg`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("shoal {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.StringVar(&a.conf, "conf", "", "the client's conf `FILE` (default $SHOAL_CONF, the user's config folder, /etc/shoal/shoal.conf)")
	flags.Var((*duration)(&a.timeout), "timeout", "give up after this long without progress")

	cobra.EnableCommandSorting = false
	section(root, "Objects", a.progressFlag(a.put()), a.progressFlag(a.get()), a.ls(), a.stat(), a.rm(), a.locate(), a.xattr(), a.omap(),
		a.rollback(), a.watchNotices(), a.notify(), a.lock())
	section(root, "Block images", a.rbd())
	section(root, "S3", a.s3())
	section(root, "Files", a.fs())
	section(root, "The cluster", a.status(), a.top(), a.slowOps(), a.log(), a.metrics(), a.wait(), a.df(), a.pool(), a.osd(), a.pg(), a.placement(), a.progressFlag(a.scrub()), a.config(), a.bench(), a.dashboard())
	section(root, "Topology", a.bucket(), a.rule(), a.topology(), a.host())
	section(root, "Access", a.key(), a.audit())
	section(root, "Running a cluster", a.cluster(), a.token(), a.node(), a.disk(), a.mon(), a.dev(), a.lab())
	root.AddCommand(a.version())
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // It has just been added.
	completion.Short, completion.Long = "Print a script that completes commands in a shell", completionHelp
	a.finish(root)
	root.SetHelpCommand(helpCommand())
	root.SetFlagErrorFunc(flagError)
	return root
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
