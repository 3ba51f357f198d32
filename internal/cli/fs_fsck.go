package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
)

// onFiles runs body on the tree of the command's pool, without mounting it.
func (a *app) onFiles(body func(call, *librados.Pool, *meta.Store) error) runFunc {
	return a.connected(func(c call) error {
		pool, err := a.filesPool(c)
		if err != nil {
			return err
		}
		store, err := meta.Open(pool, meta.Options{})
		if err != nil {
			return err
		}
		return adviseFiles(body(c, pool, store), pool)
	})
}

// fileSystemLoss gives words for a pool that is to be removed, or none if it has no file
// system outside namespaces, or does not tell.
func fileSystemLoss(ctx context.Context, pool *librados.Pool) string {
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	store, err := meta.Open(pool, meta.Options{})
	if err != nil || store.Check(ctx) != nil {
		return ""
	}
	if mounts, _ := store.Mounts(ctx); len(mounts) > 0 {
		return "a file system (" + count(len(mounts), "mount") + ")"
	}
	return "a file system"
}

func (a *app) fsFsck() *cobra.Command {
	var repair bool
	var out jsonDoc[jsonFsck]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "fsck POOL",
		Short: "Check a file system, and repair it if asked",
		Long: `Check that a file system's names, inodes and data objects agree. It may be mounted and in
use. A crash needs no repair: what it leaves is shown as pending, and mounts clear it away.
The exit status is 1 if there are faults. "shoal scrub" checks the stored bytes.

The first 1,000 faults and repairs are listed. See docs/files.md#checking.`,
		Example: "  shoal fs fsck files\n  shoal fs fsck files --repair",
		RunE: a.onFiles(func(c call, pool *librados.Pool, store *meta.Store) (err error) {
			var (
				report *meta.Report
				done   meta.Repairs
			)
			if !repair {
				report, err = store.Fsck(c.ctx, c.dog.progress)
			} else if err = pool.CheckWrite(); err == nil {
				done, report, err = store.Repair(c.ctx, c.dog.progress)
			}
			if _, mounted := errors.AsType[*meta.MountedError](err); mounted {
				err = withStep(err, `Unmount it everywhere for a repair. "shoal fs mounts %s" lists the mounts.`, filesWords(pool))
			}
			if err != nil {
				printFaults(os.Stderr, "repaired", done.Faults, done.Count)
				return err
			}
			if a.json {
				err = out.print(fsckJSON(report, done))
			} else {
				err = printFsck(os.Stdout, report, done)
			}
			switch {
			case err != nil || report.FaultCount == 0:
				return err
			case repair:
				return fmt.Errorf("the repair left %s", count(report.FaultCount, "fault"))
			}
			return withStep(fmt.Errorf("the file system has %s", count(report.FaultCount, "fault")),
				`Unmount it everywhere, and run "shoal fs fsck %s --repair".`, filesWords(pool))
		}),
	})
	cmd.Flags().BoolVar(&repair, "repair", false, "mend the faults, and put what has no name in /lost+found; needs all mounts gone")
	return cmd
}

func printFaults(w io.Writer, heading string, faults []meta.Fault, total int) {
	for _, f := range faults {
		var where string
		if f.Path != "" {
			where = display(f.Path) + ": "
		} else if f.Ino != 0 {
			where = fmt.Sprintf("inode %d: ", f.Ino)
		}
		fmt.Fprintf(w, "%s: %s%s (repair: %s)\n", heading, where, escape(f.Problem), f.Remedy)
	}
	if more := total - len(faults); more > 0 {
		fmt.Fprintf(w, "%s: %d more\n", heading, more)
	}
}

func printFsck(w io.Writer, r *meta.Report, done meta.Repairs) error {
	printFaults(w, "repaired", done.Faults, done.Count)
	printFaults(w, "fault", r.Faults, r.FaultCount)
	var pending []string
	note := func(n int, noun, rest string) {
		if n > 0 {
			pending = append(pending, count(n, noun)+rest)
		}
	}
	note(r.Pending.Orphans+r.Pending.Garbage, "removed file", " to free")
	note(r.Pending.Untrimmed, "file", " to trim")
	note(r.Pending.Silent, "silent mount", "")
	if pending != nil {
		fmt.Fprintln(w, "pending:", strings.Join(pending, ", "))
	}
	if r.Unsettled > 0 && r.Mounts > 0 {
		fmt.Fprintln(w, "what mounts changed during the check was left out")
	}
	verdict := "clean"
	if r.FaultCount > 0 {
		verdict = count(r.FaultCount, "fault")
	}
	_, err := fmt.Fprintf(w, "%s: %s of %s, %s, %s, %s\n", verdict, count(r.Files, "file"), units.Format(r.Bytes),
		count(r.Directories, "folder"), count(r.Others, "other"), count(r.Mounts, "mount"))
	return err
}

type jsonFault struct {
	Kind    meta.FaultKind `json:"kind"`
	Inode   meta.Ino       `json:"inode,omitempty"`
	Path    string         `json:"path,omitempty"`
	Exact   []byte         `json:"path_base64,omitempty"`
	Problem string         `json:"problem"`
	Remedy  string         `json:"remedy"`
}

type jsonFsck struct {
	Clean       bool         `json:"clean"`
	Files       int          `json:"files"`
	Directories int          `json:"directories"`
	Others      int          `json:"others"`
	Bytes       int64        `json:"bytes"`
	Objects     int          `json:"objects"`
	Mounts      int          `json:"mounts"`
	Pending     meta.Pending `json:"pending"`
	Unsettled   int          `json:"unsettled"`
	FaultCount  int          `json:"fault_count"`
	Faults      []jsonFault  `json:"faults"`
	RepairCount int          `json:"repair_count"`
	Repairs     []jsonFault  `json:"repairs"`
}

func fsckJSON(r *meta.Report, done meta.Repairs) jsonFsck {
	rows := func(faults []meta.Fault) []jsonFault {
		out := []jsonFault{}
		for _, f := range faults {
			out = append(out, jsonFault{f.Kind, f.Ino, f.Path, exact(f.Path), f.Problem, f.Remedy})
		}
		return out
	}
	return jsonFsck{
		r.FaultCount == 0, r.Files, r.Directories, r.Others, r.Bytes, r.Objects, r.Mounts, r.Pending, r.Unsettled,
		r.FaultCount, rows(r.Faults), done.Count, rows(done.Faults),
	}
}
