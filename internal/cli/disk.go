package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/node"
	"github.com/shoal-storage/shoal/internal/units"
)

func (a *app) osdAdd() *cobra.Command {
	var spec node.OSDSpec
	var out jsonDoc[[]node.NewOSD]
	cmd := a.previewFlags(out, a.nodeFlag(&cobra.Command{
		Use:   "add DEVICE...",
		Short: "Make an OSD of each of some disks of this host",
		Long: `Format blank disks of this host, start an OSD on each, and return once they are up.
If any is in use or holds something, none is touched. With --size, a DEVICE may be a
file to make. If it is interrupted, repeat it.

It prints the OSDs' names. It uses the host's own key, or that of --conf.`,
		Example:           "  sudo shoal osd add /dev/vdb /dev/vdc\n  sudo shoal osd add /dev/vdd --replace 1",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			switch {
			case spec.Replaces != nil && len(args) > 1:
				return errors.New("only one disk can replace an OSD; add the others by themselves")
			case spec.Replaces != nil && spec.Class != "":
				return errors.New(`a replacement takes the old OSD's class; leave out --class, and use "shoal osd class" afterwards`)
			case spec.Memory != 0 && spec.Memory < conf.MinMemory:
				return fmt.Errorf("an OSD needs at least %s of --memory; write it with a unit, as in 512M", units.Format(conf.MinMemory))
			}
			return nil
		}),
		RunE: a.onNode(func(c call, n *node.Node) error {
			if a.dryRun {
				change, err := n.PreviewOSDs(c.ctx, c.args, spec)
				if err != nil {
					return err
				}
				return a.printChange(change, "")
			}
			added, err := n.AddOSDs(c.ctx, c.args, spec, func() func() {
				c.dog.pause()
				return c.dog.resume
			})
			if a.json && err == nil {
				return out.print(added)
			}
			for _, o := range added {
				if notef("osd.%d is up on %s (%s, %s)", o.ID, o.Device, units.Format(o.Size), cmp.Or(o.Class, "no class")); !a.json {
					fmt.Printf("osd.%d\n", o.ID)
				}
			}
			return err
		}),
	}))
	flags := cmd.Flags()
	flags.Var((*size)(&spec.Size), "size", "how much of each device to use, or how large a file to make (default all of it)")
	flags.StringVar(&spec.Class, "class", "", "the device `CLASS` (default hdd or ssd, as the kernel says)")
	flags.BoolVar(&spec.NewClass, "new", false, "CLASS is a new one, and no typo")
	flags.Var((*size)(&spec.Memory), "memory", fmt.Sprintf("each OSD's memory budget (default %v)", new(size(conf.DefaultMemory))))
	flags.Func("replace", "take the place and the PGs of this `OSD`, which goes out", func(text string) error {
		id, err := parseOSD(text)
		spec.Replaces = &id
		return err
	})
	return cmd
}

func (a *app) osdWipe() *cobra.Command {
	var yes bool
	cmd := a.nodeFlag(&cobra.Command{
		Use:   "wipe DEVICE",
		Short: "Empty a disk of this host, so that it can be added",
		Long: `Zero the first and the last MiB of a disk, after saying what it holds and asking. That
frees it, but is no secure erase. It refuses a disk that is in use, and an OSD of this
cluster until "shoal osd rm" has removed that.

It asks the monitors with the host's own key, or that of --conf.`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, dog, stop := watch(cmd.Context(), a.timeout)
			defer stop()
			n, err := node.Open(ctx, a.nodeDir)
			if err == nil {
				n.OtherClient = a.conf
				defer n.Close()
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			what, err := node.Wipe(ctx, n, args[0], func(what string) error {
				return call{ctx: ctx, dog: dog}.confirm(yes, escape(fmt.Sprintf("%s from %s", what, args[0])))
			})
			if err == nil && what == "" {
				notef("%s is blank already", args[0])
			} else if err == nil {
				notef("%s held %s, and is blank now", args[0], what)
			}
			return err
		},
	})
	return yesFlag(cmd, &yes)
}

func (a *app) disk() *cobra.Command {
	return group("disk", "List this host's disks", a.diskLs(), diskIsOSD())
}

func (a *app) diskLs() *cobra.Command {
	var out jsonDoc[[]node.DiskStatus]
	return a.jsonFlag(out, a.nodeFlag(&cobra.Command{
		Use:   "ls",
		Short: "Tell which disk is which OSD, and what is on the others",
		RunE: func(cmd *cobra.Command, _ []string) error {
			n, err := node.Peek(a.nodeDir)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			all, err := node.Disks(cmd.Context(), n)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(all)
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "DEVICE\tSIZE\tCLASS\tHOLDS")
			for _, d := range all {
				size := units.Format(d.Size)
				if d.Missing {
					size = "-"
				}
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", display(d.Device), size, cmp.Or(d.Class, "-"), display(describeDisk(d)))
			}
			return t.Flush()
		},
	}))
}

func describeDisk(d node.DiskStatus) string {
	switch {
	case d.Missing:
		return fmt.Sprintf("osd.%d (%s) was here, and no disk has its label", *d.OSD, d.State)
	case d.OSD != nil:
		return fmt.Sprintf("osd.%d (%s)", *d.OSD, d.State)
	case d.Free:
		return "nothing"
	case d.InUse != "":
		return cmp.Or(d.Contents, "something") + ", " + d.InUse
	}
	return cmp.Or(d.Contents, "unknown: "+d.Error)
}

// diskIsOSD is for the udev rule, which may run before /var is mounted.
func diskIsOSD() *cobra.Command {
	return &cobra.Command{
		Use:    "is-osd DEVICE",
		Short:  "Exit with 0 if a disk has an OSD's label",
		Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if d := disks.Look(cmd.Context(), args[0]); !d.Shoal {
				return cmp.Or(d.Err, fmt.Errorf("%s is no OSD", args[0]))
			}
			return nil
		},
	}
}
