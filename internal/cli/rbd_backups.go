package cli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/backup"
	"github.com/shoal-storage/shoal/internal/units"
)

func (a *app) rbdBackups() *cobra.Command {
	return group("backups", "List, verify and remove the backups in an S3 store; needs no cluster",
		a.rbdBackupsLs(), a.rbdBackupsVerify(), a.rbdBackupsRm(), a.rbdBackupsPrune())
}

// onStore completes a command that needs a store, and no cluster.
func (a *app) onStore(cmd *cobra.Command, body func(call, *backup.Store) error) *cobra.Command {
	var store storeFlags
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		c := call{ctx: ctx, dog: dog, args: args}
		return store.advise(body(c, store.open(c)))
	}
	return store.bind(cmd)
}

// jsonBackup has only the IDs and Damage if the manifest cannot be read.
type jsonBackup struct {
	ID      string   `json:"id"`
	Kind    string   `json:"kind,omitempty"`
	Chain   []string `json:"chain,omitempty"`
	Cluster string   `json:"cluster,omitempty"`
	Pool    string   `json:"pool,omitempty"`
	jsonNamespace
	Image    string    `json:"image,omitempty"`
	ImageID  string    `json:"image_id"`
	Snapshot string    `json:"snapshot,omitempty"`
	Taken    time.Time `json:"taken,omitzero"`
	Size     int64     `json:"size"`
	Added    int64     `json:"added"`
	Total    int64     `json:"total"`
	Damage   string    `json:"damage,omitempty"`
}

func backupOf(m *backup.Manifest) jsonBackup {
	b := jsonBackup{
		ID: m.ID, Kind: "incremental", Cluster: m.Image.Cluster, Pool: m.Image.Pool, jsonNamespace: namespaceOf(m.Image.Namespace), Image: m.Image.Name,
		ImageID: m.Image.ID, Snapshot: m.Snapshot.Name, Taken: m.Snapshot.Created, Size: m.Snapshot.Size, Added: m.Added().Bytes, Total: m.Bytes(),
	}
	if m.Base() == "" {
		b.Kind = "full"
	}
	for _, l := range m.Chain {
		b.Chain = append(b.Chain, l.ID)
	}
	return b
}

var backupsJSON jsonDoc[[]jsonBackup]

func printBackupsJSON(records []backup.Record) error {
	all := []jsonBackup{}
	for _, r := range records {
		b := jsonBackup{ID: r.ID, ImageID: r.ImageID}
		if r.Manifest != nil {
			b = backupOf(r.Manifest)
		}
		if r.Damage != nil {
			b.Damage = r.Damage.Error()
		}
		all = append(all, b)
	}
	return backupsJSON.print(all)
}

func (a *app) rbdBackupsLs() *cobra.Command {
	var filter backup.Filter
	return a.jsonFlag(backupsJSON, filterFlags(a.onStore(&cobra.Command{
		Use:     "ls " + storeOperand,
		Aliases: []string{"list"},
		Short:   "List backups and their chains, each image's oldest first",
	}, func(c call, s *backup.Store) error {
		records, err := s.List(c.ctx, filter)
		if err != nil {
			return err
		}
		unfinished, err := s.Unfinished(c.ctx)
		if err != nil {
			return err
		}
		for _, draft := range unfinished {
			if !slices.ContainsFunc(records, func(r backup.Record) bool { return r.ID == draft.ID }) {
				notef(`backup %s is under way or has failed; its image's next backup clears it, or "shoal rbd backups prune"`, draft.ID)
			}
		}
		switch {
		case a.json:
			return printBackupsJSON(records)
		case len(records) == 0:
			notef("found no backups in %v", s)
			return nil
		}
		t := newTable(os.Stdout)
		fmt.Fprintln(t, "BACKUP\tIMAGE\tSNAPSHOT\tTAKEN\tSIZE\tADDED\tCHAIN\tBASE")
		for _, r := range records {
			m := r.Manifest
			if m == nil {
				notef("%v", r.Damage)
				fmt.Fprintf(t, "%s\t%s\t-\t-\t-\t-\t-\tunreadable\n", r.ID, r.ImageID)
				continue
			}
			base := m.Base()
			if base == "" {
				base = "full"
			}
			fmt.Fprintf(t, "%s\t%v\t%s\t%s\t%s\t%s\t%d\t%s\n", m.ID, sourceOf(m).at(""), display(m.Snapshot.Name),
				localTime(m.Snapshot.Created), units.Format(m.Snapshot.Size), units.Format(m.Added().Bytes), len(m.Chain), base)
		}
		return t.Flush()
	}), &filter))
}

func (a *app) rbdBackupsVerify() *cobra.Command {
	var filter backup.Filter
	return a.jsonFlag(backupsJSON, filterFlags(a.onStore(&cobra.Command{
		Use:   "verify " + storeOperand,
		Short: "Read and check all that a restore would, of every backup or of chosen ones",
	}, func(c call, s *backup.Store) error {
		records, err := s.Find(c.ctx, filter)
		if err == nil {
			err = a.longWork(c, display(s.String()), func(report func(done, total int64)) error { return s.Verify(c.ctx, records, report) })
		}
		if err != nil {
			return err
		}
		damaged := 0
		t := newTable(os.Stdout)
		for _, r := range records {
			verdict := "whole"
			if r.Damage != nil {
				verdict, damaged = "damaged: "+display(r.Damage.Error()), damaged+1
			}
			if !a.json {
				fmt.Fprintf(t, "%s\t%s\n", r.ID, verdict)
			}
		}
		if err = t.Flush(); a.json {
			err = printBackupsJSON(records)
		}
		if err == nil && damaged > 0 {
			err = fmt.Errorf("%d of %s cannot be restored\n%s", damaged, count(len(records), "backup"),
				`Later backups may build on the damage. Start a new chain with "shoal rbd backup --full".`)
		}
		return err
	}), &filter))
}

func (a *app) rbdBackupsRm() *cobra.Command {
	var yes bool
	return yesFlag(a.onStore(&cobra.Command{
		Use:     "rm " + storeOperand + " BACKUP...",
		Aliases: []string{"remove"},
		Short:   "Remove backups; the data that others need stays until they go too",
	}, func(c call, s *backup.Store) error {
		all, err := s.List(c.ctx, backup.Filter{})
		if err != nil {
			return err
		}
		var doomed []backup.Record
		for _, id := range slices.Compact(slices.Sorted(slices.Values(c.args[1:]))) {
			i := slices.IndexFunc(all, func(r backup.Record) bool { return r.ID == id })
			if i < 0 {
				return withStep(fmt.Errorf("%v has no backup %q; nothing was removed", s, id), `"shoal rbd backups ls %s" lists what is there.`, shellWord(s.String()))
			}
			doomed = append(doomed, all[i])
		}
		loss := fmt.Sprintf("%s from %s", count(len(doomed), "backup"), display(s.String()))
		if m := doomed[0].Manifest; len(doomed) == 1 && m != nil {
			loss = fmt.Sprintf("the backup of %v of %s", sourceOf(m), localTime(m.Snapshot.Created))
		}
		if err := c.confirm(yes, loss); err != nil {
			return err
		}
		for _, r := range slices.Backward(doomed) { // Then no note says that data stays which is about to go.
			freed, kept, err := s.Remove(c.ctx, r)
			switch {
			case err != nil:
				return withStep(err, `If backup %s is no longer listed, "shoal rbd backups prune" frees its space.`, r.ID)
			case kept:
				notef("removed backup %s; its data stays while other backups may need it", r.ID)
			default:
				notef("removed backup %s, and freed %s", r.ID, units.Format(freed))
			}
		}
		return nil
	}), &yes)
}

func (a *app) rbdBackupsPrune() *cobra.Command {
	var (
		yes bool
		age = 24 * time.Hour
	)
	cmd := a.onStore(&cobra.Command{
		Use:   "prune " + storeOperand,
		Short: "Remove what killed backups and removals have left",
	}, func(c call, s *backup.Store) error {
		left, err := s.FindLeftovers(c.ctx, time.Now().Add(-age))
		if err != nil {
			return err
		}
		if left.Empty() {
			notef("found no leftovers that are older than %v", age)
			return nil
		}
		loss := fmt.Sprintf("%s in %s that is part of no finished backup", units.Format(left.Bytes), display(s.String()))
		if err := c.confirm(yes, loss); err != nil {
			return err
		}
		freed, err := s.Prune(c.ctx, left)
		if err == nil {
			notef("freed %s", units.Format(freed))
		}
		return err
	})
	cmd.Flags().Var((*duration)(&age), "older-than", "spare what has been written to within this time, since its backup may be running")
	return yesFlag(cmd, &yes)
}
