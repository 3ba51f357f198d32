package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/librados"
)

func (a *app) fs() *cobra.Command {
	cmd := about(group("fs", "Mount a pool as a file system, and check it", a.fsMount(), a.fsMounts(), a.fsEvict(), a.fsFsck(), a.fsGC()),
		`docs/files.md describes the file system.`)
	cmd.PersistentFlags().StringVarP(&a.namespace, "namespace", "N", "", "use the file system in this `NAMESPACE` of the pool")
	return cmd
}

// The bounds of --takeover.
const minTakeover, maxTakeover = time.Second, meta.MaxTTL

// kernelOptions are the mount options that only the kernel acts on.
var kernelOptions = []string{"exec", "noexec", "suid", "nosuid", "dev", "nodev"}

type mountFlags struct {
	readOnly, allowOther bool
	takeover             duration
	options              []string
	newSession           bool
}

func (f *mountFlags) check() error {
	if d := time.Duration(f.takeover); d < minTakeover || d > maxTakeover {
		return fmt.Errorf("a takeover time of %v is not between 1s and 1h", d)
	}
	for _, option := range f.options {
		if !slices.Contains(kernelOptions, option) {
			return fmt.Errorf("--options: %q is not one of %s", option, strings.Join(kernelOptions, ", "))
		}
	}
	return nil
}

func (a *app) fsMount() *cobra.Command {
	f := &mountFlags{takeover: duration(meta.DefaultTTL)}
	cmd := &cobra.Command{
		Use:   "mount POOL DIR",
		Short: "Mount a pool's file system, until umount, SIGTERM or Ctrl-C",
		Long: `Mount a pool's file system on DIR, and print DIR. The first mount makes the file system,
and owns its top directory. Any number of machines can mount it at once. While the
cluster is away, calls wait. On SIGTERM or Ctrl-C it unmounts, also if DIR is in use, and
has --timeout to save what was written.

--timeout covers only starting and stopping. A key that may only read needs --read-only.
Without root, --allow-other needs user_allow_other in /etc/fuse.conf. --takeover is from
1s to 1h. A mount is nosuid and nodev unless --options says otherwise.

It has Go collect garbage harder near 800 MiB, which $GOMEMLIMIT overrides.`,
		Example: "  shoal fs mount files ~/files &\n  sudo shoal fs mount homes /home/alice --namespace alice --allow-other",
		Args:    cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return f.check() }),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.mountFiles(cmd, args, f) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.readOnly, "read-only", false, "refuse every change")
	flags.BoolVar(&f.allowOther, "allow-other", false, "let other users in, as far as the files' modes do")
	flags.Var(&f.takeover, "takeover", "other mounts take this one's files and locks when it has been silent for this long")
	flags.StringSliceVarP(&f.options, "options", "o", nil, "a `LIST` of noexec, and for root suid and dev")
	flags.BoolVar(&f.newSession, "new-session", false, "leave the caller's session once mounted")
	flags.Lookup("new-session").Hidden = true // It is for mount.shoal.
	return cmd
}

func (a *app) filesPool(c call) (*librados.Pool, error) {
	return c.client.Pool(c.ctx, c.args[0], librados.InNamespace(a.namespace))
}

// filesWords names a file system in a command.
func filesWords(pool *librados.Pool) string {
	if pool.Namespace() == "" {
		return shellWord(pool.Name())
	}
	return shellWord(pool.Name()) + " --namespace " + shellWord(pool.Namespace())
}

func adviseFiles(err error, pool *librados.Pool) error {
	if errors.Is(err, meta.ErrNoFileSystem) {
		return withStep(err, `The first "shoal fs mount %s DIR" that is not read-only makes one.`, filesWords(pool))
	}
	return err
}
