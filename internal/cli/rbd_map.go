package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

// mapFlags are the flags of "rbd map".
type mapFlags struct {
	device                         string
	readOnly, reattach, foreground bool
	resend                         time.Duration
}

type jsonDevice struct {
	Device string `json:"device"`
}

var deviceJSON jsonDoc[jsonDevice]

func (a *app) rbdMap() *cobra.Command {
	f := mapFlags{resend: 30 * time.Second}
	cmd := a.jsonFlag(deviceJSON, &cobra.Command{
		Use:   "map POOL/IMAGE[@SNAP]",
		Short: "Attach an image as a block device, /dev/nbdN",
		Long: `Attach an image as a block device, and print its path. This needs Linux 5.14, its
nbd module, and root. A server stays in the background until "shoal rbd unmap".

The device's I/O waits while the cluster is away, and while it has no server.
--reattach gives it a new one, after a crash or in place of one that runs.`,
		Example: `  mkfs.ext4 "$(shoal rbd map vms/disk)"`,
		RunE:    func(cmd *cobra.Command, args []string) error { return a.mapImage(cmd, args, f) },
	})
	flags := cmd.Flags()
	flags.StringVar(&f.device, "device", "", "use `/dev/nbdN` (default the first that is free)")
	flags.BoolVar(&f.readOnly, "read-only", false, "refuse writes, and leave the image to its owner")
	flags.BoolVar(&f.reattach, "reattach", false, "if the image has a device here already, become its server")
	flags.BoolVar(&f.foreground, "foreground", false, "serve in this process, as for a service manager")
	flags.Var((*duration)(&f.resend), "resend-after", "how long the kernel waits for a reply before it sends a request again")
	return cmd
}

func (a *app) rbdUnmap() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unmap DEVICE",
		Short: "Detach a block device, and let go of its image",
		Long: `Detach a block device that nothing uses. DEVICE is /dev/nbdN, or the POOL/IMAGE[@SNAP] that it shows.

An image in a namespace needs --namespace, as when it was mapped.`,
		Example: "  shoal rbd unmap /dev/nbd0\n  shoal rbd unmap vms/disk",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, _, stop := watch(cmd.Context(), a.timeout)
			defer stop()
			return unmapDevice(ctx, args[0], a.namespace, force)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "even if it is in use or has no server; what the kernel has not written yet is lost")
	return cmd
}

// mappedDevice is a row of "rbd mapped".
type mappedDevice struct {
	Device string `json:"device"`
	Pool   string `json:"pool"`
	jsonNamespace
	Image    string `json:"image"`
	Snapshot string `json:"snapshot,omitempty"`
	ReadOnly bool   `json:"read_only"`
	PID      *int   `json:"pid"` // Of the server: 0 if there is none, and null if that cannot be told.
}

func (a *app) rbdMapped() *cobra.Command {
	var out jsonDoc[[]mappedDevice]
	return a.jsonFlag(out, &cobra.Command{
		Use:     "mapped",
		Aliases: []string{"showmapped"},
		Short:   "List the images that are attached to this machine",
		Long: `List the images that are attached to this machine. It lists those of every namespace,
unless --namespace names one. In JSON, "pid" is 0 if a device has no server, and null if
that cannot be told.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			devices, err := listMapped()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("namespace") {
				devices = slices.DeleteFunc(devices, func(d mappedDevice) bool { return d.Namespace != a.namespace })
			}
			if a.json {
				return out.print(devices)
			}
			table := newTable(os.Stdout)
			for i, d := range devices {
				if i == 0 {
					fmt.Fprintln(table, "DEVICE\tIMAGE\tNAMESPACE\tACCESS\tSERVER")
				}
				namespace := "-"
				if d.Namespace != "" {
					namespace = display(d.Namespace)
				}
				access, server := "read-write", "unknown (needs root)"
				if d.ReadOnly {
					access = "read-only"
				}
				if d.PID != nil && *d.PID == 0 {
					server = "none: I/O waits"
				} else if d.PID != nil {
					server = "process " + strconv.Itoa(*d.PID)
				}
				fmt.Fprintf(table, "%s\t%v\t%s\t%s\t%s\n", d.Device, imageSpec{d.Pool, d.Image, d.Snapshot}, namespace, access, server)
			}
			return table.Flush()
		},
	})
}
