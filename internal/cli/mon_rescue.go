package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/node"
	"github.com/shoal-storage/shoal/internal/rescue"
	"github.com/shoal-storage/shoal/internal/rolling"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) monBackup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE|-",
		Short: "Save what \"shoal mon recover\" needs if every monitor is lost",
		Long: `Save the monitors' state. The file holds the cluster's CA, and so every right: keep it secret,
and off the monitors' hosts. An old backup will do, since the OSDs supply what is newer,
except for the S3 keys: take another after changing those.

The file has mode 0600.`,
		RunE: a.onDaemons(func(ctx context.Context, _ *watchdog, c rolling.Cluster, args []string) error {
			if args[0] == "-" && isTerminal(os.Stdout) {
				return errors.New("a backup is binary and secret; name a file, or pipe it")
			}
			if err := checkBackupFile(args[0]); err != nil {
				return err
			}
			m, err := c.Mons.Refresh(ctx)
			if err != nil {
				return err
			}
			state, err := rescue.Fetch(ctx, m.MonAddrs(), c.Keys, true)
			if err != nil {
				return err
			}
			data, err := rescue.EncodeBackup(state.Backup)
			if err != nil {
				return err
			}
			if err := writeSecret(ctx, args[0], data); err != nil {
				return err
			}
			notef("saved the monitors' state, as of epoch %d; keep the file secret, and off the monitors' hosts", m.Epoch)
			return nil
		}),
	}
}

// checkBackupFile lets a backup replace only another, and so never a key or a disk.
func checkBackupFile(path string) error {
	info, err := os.Stat(path)
	if path == "-" || err != nil || info.Mode().Type() != fs.ModeDevice && (!info.Mode().IsRegular() || info.Size() == 0) {
		return nil //nolint:nilerr // Writing it says what is wrong.
	}
	f, err := os.Open(path)
	if err != nil {
		return fileError("read", path, err)
	}
	defer f.Close()
	if !rescue.IsBackup(f) {
		return fmt.Errorf("%s exists, and is no backup of the monitors; name another file", display(path))
	}
	return nil
}

func writeSecret(ctx context.Context, path string, data []byte) error {
	out, err := createSecret(ctx, path)
	if err != nil {
		return err
	}
	defer out.close()
	if _, err := out.Write(data); err != nil {
		return err
	}
	return out.commit()
}

func readBackup(ctx context.Context, path string) (b control.Backup, err error) {
	f, _, err := openInput(ctx, path)
	if err != nil {
		return b, err
	}
	defer f.Close()
	if b, err = rescue.ReadBackup(f); err != nil {
		return b, fileError("read", path, err)
	}
	return b, nil
}

func (a *app) monRecover() *cobra.Command {
	var (
		yes      bool
		from     string
		lost     []string
		req      rescue.Request
		settings node.Settings
	)
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild the monitors on this host, once their quorum is lost for good",
		Long: `Start one new monitor on this host in place of all old ones, which can never run again.
Its state comes from a monitor that has survived, or from a backup, and from the OSDs, which must be running.
It is refused while the monitors have a quorum, and if a write could be lost that --lost does not give up.

It asks first. --host, --advertise and --bind are for a blank host. In JSON, "unsure_pgs"
may lack writes, and "emptied_pgs" are those of them that lose every object.`,
		Example: "  shoal mon recover\n  shoal mon recover --from monitors.backup",
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, text := range lost {
			id, err := parseOSD(text)
			if err != nil {
				return usageError{err}
			}
			req.Lost = append(req.Lost, id)
		}
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		host, err := a.openRescuer(ctx, from, settings, &req)
		if err != nil {
			return err
		}
		host.Progress, req.Progress = dog.progress, dog.progress
		return errors.Join(a.recoverOn(call{ctx: ctx, dog: dog}, host, req, yes), host.Close())
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "a `FILE` of \"shoal mon backup\", if no monitor has survived")
	flags.StringSliceVar(&req.OSDs, "osd", nil, "`HOST:PORT` of an OSD that no map has at that address")
	flags.StringSliceVar(&lost, "lost", nil, "an `OSD` that is gone for good, with any writes that only it held")
	flags.BoolVar(&a.dryRun, "dry-run", false, "only show what would happen")
	yesFlag(cmd, &yes)
	return a.jsonFlag(recoveryJSON, a.newHostFlags(cmd, &settings))
}

// openRescuer reads the backup into req, if there is one. With a backup, the host may be blank.
func (a *app) openRescuer(ctx context.Context, backup string, s node.Settings, req *rescue.Request) (host *node.Node, err error) {
	if backup == "" {
		if s != (node.Settings{}) {
			return nil, usageError{errors.New("a name or an address is only for a blank host, which needs --from")}
		}
		return node.Open(ctx, a.nodeDir)
	}
	if req.Backup, err = readBackup(ctx, backup); err != nil {
		return nil, err
	}
	state, err := monstate.Restore(req.Backup.State)
	if err != nil {
		return nil, fileError("read", backup, err)
	}
	s.Dir, s.Client = a.nodeDir, a.conf
	return node.Create(ctx, s, state.Map().MonAddrs())
}

type jsonRecovery struct {
	DryRun  bool          `json:"dry_run"`
	Monitor rados.MonID   `json:"monitor"`
	Removed []rados.MonID `json:"removed_monitors"`
	Silent  []rados.OSDID `json:"silent_osds"`
	Lost    []rados.OSDID `json:"lost_osds"`
	Unsure  int           `json:"unsure_pgs"`  // They may lack writes.
	Emptied int           `json:"emptied_pgs"` // Those of them that lose every object.
}

var recoveryJSON jsonDoc[jsonRecovery]

func (a *app) printRecovery(p *rescue.Plan, lost []rados.OSDID) error {
	r := jsonRecovery{DryRun: a.dryRun, Monitor: p.Mon, Silent: p.Absent, Lost: lost, Unsure: len(p.Unsure), Emptied: len(p.Empty)}
	for _, mon := range p.Removed {
		r.Removed = append(r.Removed, mon.ID)
	}
	return recoveryJSON.print(r)
}

func (a *app) recoverOn(c call, host *node.Node, req rescue.Request, yes bool) error {
	source, fromFile := "a backup", req.Backup.State != nil
	if !fromFile {
		survivor, err := rescue.FindSurvivor(c.ctx, host)
		if err != nil {
			return err
		}
		req.Backup, source = survivor.Backup, fmt.Sprintf("mon.%d", survivor.ID)
	} else {
		source += " of " + localTime(time.UnixMilli(req.Backup.Taken))
	}
	plan, err := rescue.PrepareOn(c.ctx, host, req)
	if err != nil {
		return err
	}
	summary := describePlan(plan, source, req.Lost)
	if fromFile {
		notef(`any S3 keys come from the backup: one that was made since is lost, and one that was removed or rotated since works again; check "shoal s3 key ls" afterwards`)
	}
	if a.dryRun && a.json {
		return a.printRecovery(plan, req.Lost)
	} else if a.dryRun {
		_, err := fmt.Printf("This would remove %s.\n", summary)
		return err
	}
	if !yes {
		if err := c.confirm(false, summary); err != nil {
			return err
		}
		// The cluster may have moved on while the user thought.
		if plan, err = rescue.PrepareOn(c.ctx, host, req); err != nil {
			return err
		}
		if describePlan(plan, source, req.Lost) != summary {
			return errors.New("the cluster has changed meanwhile, so nothing was done; run this again")
		}
	}
	aside, err := plan.Install(c.ctx, host)
	if aside != "" {
		notef("the old monitor's folder is kept in %s", aside)
	}
	if err != nil {
		return err
	}
	notef("removed %s", strings.ReplaceAll(summary, "\n", " "))
	notef(`mon.%d leads at %s. Next run "shoal wait", then "shoal mon add" on two more hosts, and take a new backup`, plan.Mon, host.MonAddr())
	if a.json {
		return a.printRecovery(plan, req.Lost)
	}
	return nil
}

func describePlan(p *rescue.Plan, source string, lost []rados.OSDID) string {
	var old []string
	for _, mon := range p.Removed {
		old = append(old, fmt.Sprintf("mon.%d", mon.ID))
	}
	text := fmt.Sprintf("%s for good, in favour of mon.%d on this host, made from %s and %s", monstate.NameSome(old), p.Mon, source, count(p.Answered, "OSD"))
	if len(p.Absent) > 0 {
		text += fmt.Sprintf(".\nThere is no answer from %s, but the other OSDs have every write", monstate.NameOSDs(p.Absent))
	}
	if len(lost) > 0 {
		text += fmt.Sprintf(".\nThe copies on %s are given up: %s may lack writes, and %d of those lose every object",
			monstate.NameOSDs(lost), count(len(p.Unsure), "PG"), len(p.Empty))
	}
	return text
}
