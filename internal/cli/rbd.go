package cli

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

func (a *app) rbd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbd",
		Short: "Block images: create, snapshot, clone, back up and serve them",
		Long: `Block images: create, snapshot, clone, back up and serve them. docs/images.md describes
images, docs/nbd.md how they are served, and docs/backup.md their backups.`,
		Example: `  shoal rbd import disk.raw vms/disk
  shoal rbd serve vms/disk --socket disk.sock
  shoal rbd snap create vms/disk@monday
  shoal rbd backup vms/disk s3://backups/disk`,
	}
	section(cmd, "Images", a.rbdCreate(), a.rbdLs(), a.rbdInfo(), a.rbdDu(), a.rbdResize(), a.rbdRename(), a.rbdCp(), a.rbdRm(), a.rbdTrash(), a.rbdMetadata())
	section(cmd, "Snapshots and clones", a.rbdSnap(), a.rbdClone(), a.rbdChildren(), a.rbdFlatten())
	section(cmd, "Import and export", a.rbdImport(), a.rbdExport(), a.rbdExportDiff(), a.rbdImportDiff())
	section(cmd, "Backups in an S3 store", a.rbdBackup(), a.rbdRestore(), a.rbdBackups())
	section(cmd, "Using an image", a.rbdServe(), a.rbdMap(), a.rbdUnmap(), a.rbdMapped(), a.rbdStatus(), a.rbdRelease(), a.rbdLimits(), a.rbdBench())
	a.progressFlag(cmd)
	for _, sub := range cmd.Commands() {
		if sub.Name() != "backups" { // Those see no pool.
			sub.PersistentFlags().StringVarP(&a.namespace, "namespace", "N", "", "work in this `NAMESPACE` of each pool")
		}
	}
	return cmd
}

// imageSpec is an argument of the form POOL/IMAGE[@SNAP].
type imageSpec struct{ pool, image, snap string }

// splitImage takes apart an argument that checkImageArg has accepted.
func splitImage(arg string) (s imageSpec) {
	s.pool, s.image, _ = strings.Cut(arg, "/")
	s.image, s.snap, _ = strings.Cut(s.image, "@")
	return s
}

// String is the spec as harmless text.
func (s imageSpec) String() string { return display(s.typed()) }

func (s imageSpec) typed() string {
	if s.snap == "" {
		return s.pool + "/" + s.image
	}
	return s.pool + "/" + s.image + "@" + s.snap
}

// isImageOperand reports whether a word of a Use line stands for an image:
// POOL/IMAGE, alone or with @SNAP, [@SNAP] or |ID; POOL[/IMAGE]; or POOL/CHILD or
// POOL/NEW for a new one.
func isImageOperand(kind string) bool {
	return strings.HasPrefix(kind, "POOL/IMAGE") || kind == "POOL[/IMAGE]" || kind == "POOL/CHILD" || kind == "POOL/NEW"
}

// checkImageArg checks an argument against its word in the Use line.
func checkImageArg(cmd *cobra.Command, kind, arg string) error {
	s := splitImage(arg)
	needsSnap := strings.HasSuffix(kind, "@SNAP")
	example := "vms/disk"
	if needsSnap {
		example += "@monday"
	}
	switch {
	case kind == "POOL[/IMAGE]" && s.pool != "" && s.pool == strings.TrimSuffix(arg, "/"):
	case cmd.Name() == "backup" && slices.Contains([]string{"ls", "list", "verify", "rm", "remove", "prune"}, arg):
		return fmt.Errorf(`%q is not %s; did you mean "shoal rbd backups %s"?`, arg, kind, arg)
	case s.pool == "" || s.image == "" || s.snap == "" && (needsSnap || s.typed() != arg):
		return fmt.Errorf("%q is not %s; write it like %s", arg, kind, example)
	case s.snap != "" && cmd.CommandPath() == "shoal rbd rm": // Leaving it out would remove far more than was meant.
		return fmt.Errorf(`%q names a snapshot, and this command removes whole images; use "shoal rbd snap rm"`, arg)
	case s.snap != "" && cmd.CommandPath() == "shoal rbd snap purge":
		return fmt.Errorf(`%q names one snapshot, and this command removes all; use "shoal rbd snap rm"`, arg)
	case s.snap != "" && !strings.Contains(kind, "@"):
		return fmt.Errorf("%q names a snapshot, and this command takes %s; leave out @%s", arg, kind, s.snap)
	}
	return nil
}

// imageFunc is the body of a command that names an image.
type imageFunc func(c call, pool *librados.Pool, spec imageSpec) error

// onImage completes a command whose Use line has an image or just a POOL in it.
// The body gets the first one.
func (a *app) onImage(cmd *cobra.Command, body imageFunc) *cobra.Command {
	at := slices.IndexFunc(operands(cmd), func(kind string) bool { return kind == "POOL" || isImageOperand(kind) })
	cmd.RunE = a.connected(func(c call) error {
		spec := splitImage(c.args[at])
		if spec.image != "" && operands(cmd)[at] == "POOL" {
			return usageError{fmt.Errorf("%q is more than a pool; write it like %s", c.args[at], shellWord(spec.pool))}
		}
		pool, err := c.client.Pool(c.ctx, spec.pool, librados.InNamespace(a.namespace))
		if err != nil {
			return err
		}
		err = adviseImage(body(c, pool, spec), spec)
		// Without it, the advice would lead to another image of the same name.
		if err != nil && a.namespace != "" && strings.Contains(err.Error(), "shoal rbd ") {
			err = fmt.Errorf("%w\nAdd --namespace %s to these commands.", err, shellWord(a.namespace)) //nolint:staticcheck // Advice is in sentences.
		}
		return err
	})
	return cmd
}

// imageWork runs a call that may take long: it holds off --timeout while that
// moves, and shows a bar on a terminal.
func (a *app) imageWork(c call, spec imageSpec, work func(...rbd.Option) error) error {
	return a.longWork(c, spec.String(), func(report func(done, total int64)) error {
		return work(noteWait(spec), rbd.OnProgress(report))
	})
}

// longWork is imageWork for any work. One goroutine at a time may report.
func (a *app) longWork(c call, label string, work func(report func(done, total int64)) error) error {
	var (
		moved atomic.Int64
		shown int64 = unknownSize // The bar's total.
		stop        = func() {}
	)
	defer func() { stop() }()
	return work(func(done, total int64) {
		c.dog.progress()
		moved.Store(done)
		if total != shown {
			stop()
			shown, stop = total, a.showProgress(label, total, moved.Load)
		}
	})
}

// signOfLife holds off --timeout while a call moves.
func signOfLife(c call) rbd.Option { return rbd.OnProgress(func(_, _ int64) { c.dog.progress() }) }

func noteWait(spec imageSpec) rbd.Option {
	return rbd.OnWait(func(h rbd.Holder) {
		notef("%v is held by %v, which does not answer; waiting for it", spec.at(""), h)
	})
}
