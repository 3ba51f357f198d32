package cli

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

func (a *app) rbdMetadata() *cobra.Command {
	cmd := group("metadata", "Read and change the keys and values that an image carries",
		a.rbdMetadataLs(), a.rbdMetadataGet(),
		a.onImage(&cobra.Command{
			Use:   "set POOL/IMAGE KEY [VALUE]",
			Short: "Set a key; its value is empty unless given",
		}, func(c call, pool *librados.Pool, spec imageSpec) error {
			return rbd.SetMetadata(c.ctx, pool, spec.image, c.args[1], strings.Join(c.args[2:], ""))
		}),
		a.onImage(&cobra.Command{
			Use:     "rm POOL/IMAGE KEY",
			Aliases: []string{"remove"},
			Short:   "Remove a key",
		}, func(c call, pool *librados.Pool, spec imageSpec) error {
			return rbd.RemoveMetadata(c.ctx, pool, spec.image, c.args[1])
		}))
	cmd.Aliases = []string{"image-meta"}
	return cmd
}

func (a *app) rbdMetadataLs() *cobra.Command {
	var out jsonList[jsonEntry]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "ls POOL/IMAGE",
		Aliases: []string{"list"},
		Short:   "List the keys in order, each with a tab and its value",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		all, err := rbd.Metadata(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		list := newListing(c, out, a.json)
		for _, key := range slices.Sorted(maps.Keys(all)) {
			if err := list.add(entryOf(key, all[key]), display(key)+"\t"+display(all[key])+"\n"); err != nil {
				return err
			}
		}
		return list.end(nil)
	}))
}

func (a *app) rbdMetadataGet() *cobra.Command {
	var out jsonDoc[jsonEntry]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:   "get POOL/IMAGE KEY",
		Short: "Print a key's value",
		Long:  "Print a value. A file or pipe gets its exact bytes; a terminal gets a line of\nharmless text.",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		all, err := rbd.Metadata(c.ctx, pool, spec.image)
		value, found := all[c.args[1]]
		switch {
		case err != nil:
		case !found:
			err = fmt.Errorf(`%v has no key %q; "shoal rbd metadata ls %s" lists those it has`, spec, c.args[1], spec.word())
		case a.json:
			err = out.print(entryOf(c.args[1], value))
		case isTerminal(os.Stdout):
			_, err = fmt.Println(display(value))
		default:
			_, err = os.Stdout.WriteString(value)
		}
		return err
	}))
}

const unlimited = "unlimited"

// rateLimit is a flag that can lift a limit, and knows whether it was given.
type rateLimit struct {
	bytes bool
	value *int64
}

func (l *rateLimit) String() string { return "" }

func (l *rateLimit) Type() string {
	if l.bytes {
		return "size"
	}
	return "N"
}

func (l *rateLimit) Set(text string) error {
	var (
		n   int64
		err error
	)
	switch {
	case text == unlimited:
	case l.bytes:
		// A forgotten unit would all but freeze a running guest.
		if n, err = units.Parse(strings.TrimSuffix(text, "/s")); n > 0 && n < 1<<10 {
			err = fmt.Errorf("%d bytes a second is next to nothing; add a unit, as in %[1]dM", n)
		}
	default:
		if n, err = strconv.ParseInt(text, 10, 64); err != nil || n < 0 {
			err = fmt.Errorf("%q is not a whole number of requests a second, or %q", text, unlimited)
		}
	}
	l.value = &n
	return err
}

// capOf gives limits the keys that those of a pool or a key have.
func capOf(l rbd.Limits) rados.Cap { return rados.Cap{IOPS: l.IOPS, Bandwidth: l.BytesPerSecond} }

func limitRows(l rbd.Limits) string {
	iops, bandwidth := unlimited, unlimited
	if l.IOPS > 0 {
		iops = strconv.FormatInt(l.IOPS, 10)
	}
	if l.BytesPerSecond > 0 {
		bandwidth = units.Format(l.BytesPerSecond) + "/s"
	}
	return "iops\t" + iops + "\nbandwidth\t" + bandwidth + "\n"
}

func (a *app) rbdLimits() *cobra.Command {
	iops, bandwidth := rateLimit{}, rateLimit{bytes: true}
	var out jsonDoc[rados.Cap]
	cmd := a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "limits POOL/IMAGE",
		Short:   "Show or change an image's IOPS and bandwidth limits, also while it is in use",
		Example: "  shoal rbd limits vms/disk --max-iops 500 --max-bandwidth 50M\n  shoal rbd limits vms/disk --max-iops unlimited",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		limits := info.Limits
		if iops.value != nil {
			limits.IOPS = *iops.value
		}
		if bandwidth.value != nil {
			limits.BytesPerSecond = *bandwidth.value
		}
		if limits != info.Limits {
			if err := a.imageWork(c, spec, func(opts ...rbd.Option) error {
				return rbd.SetLimits(c.ctx, pool, spec.image, limits, opts...)
			}); err != nil {
				return err
			}
		}
		if a.json {
			return out.print(capOf(limits))
		}
		t := newTable(os.Stdout)
		fmt.Fprint(t, limitRows(limits))
		return t.Flush()
	}))
	cmd.Flags().Var(&iops, "max-iops", `reads and writes a second, or "unlimited"`)
	cmd.Flags().Var(&bandwidth, "max-bandwidth", `bytes read and written a second, or "unlimited"`)
	return cmd
}
