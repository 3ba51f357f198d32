package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// localFile is FILE as package rbd sees it: waiting for it does not count against
// --timeout, and a signal ends the wait.
type localFile struct {
	call
	file *os.File
	name string
	pipe bool
}

func (f localFile) do(verb string, op func() (int, error)) (int, error) {
	f.dog.pause()
	defer f.dog.resume()
	return await(f.ctx, func() (int, error) {
		n, err := op()
		if _, ours := errors.AsType[*fs.PathError](err); ours {
			err = fileError(verb, f.name, err)
		}
		return n, err
	})
}

func (f localFile) Read(b []byte) (int, error) {
	var r io.Reader = f.file
	if f.pipe {
		r = pipeReader{f.ctx, r}
	}
	return f.do("read", func() (int, error) { return r.Read(b) })
}

func (f localFile) Write(b []byte) (int, error) {
	return f.do("write", func() (int, error) { return f.file.Write(b) })
}

func (f localFile) Truncate(size int64) error {
	_, err := f.do("write", func() (int, error) { return 0, f.file.Truncate(size) })
	return err
}

func (f localFile) Sync() error {
	_, err := f.do("write", func() (int, error) { return 0, f.file.Sync() })
	return err
}

func (f localFile) Seek(off int64, whence int) (int64, error) { return f.file.Seek(off, whence) }
func (f localFile) Stat() (fs.FileInfo, error)                { return f.file.Stat() }

// importing completes a command of the form "FILE|- POOL/IMAGE".
func (a *app) importing(cmd *cobra.Command, body func(call, *librados.Pool, imageSpec, localFile) error) *cobra.Command {
	var (
		file *os.File
		size int64
	)
	run := a.onImage(cmd, func(c call, pool *librados.Pool, spec imageSpec) error {
		return body(c, pool, spec, localFile{c, file, c.args[0], size == unknownSize})
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// A wrong path is reported without waiting for the cluster.
		if file, size, err = openInput(cmd.Context(), args[0]); err != nil {
			return err
		}
		defer file.Close()
		if isTerminal(file) {
			return errors.New("the input is a terminal; name a file, or pipe the data in")
		}
		return run(cmd, args)
	}
	return cmd
}

func (a *app) rbdImport() *cobra.Command {
	var raw bool
	cmd := a.importing(&cobra.Command{
		Use:   "import FILE|- POOL/IMAGE",
		Short: "Create an image from a raw disk: a file, a device or a stream",
		Long: `Create an image from a raw disk. Zeros take no space. The image appears only when
it is whole, so an import that fails leaves none. Another format, such as qcow2, is
refused with the command that converts it.`,
		Example: "  shoal rbd import disk.raw vms/disk\n  xz -dc disk.raw.xz | shoal rbd import - vms/disk",
	}, func(c call, pool *librados.Pool, spec imageSpec, in localFile) error {
		err := a.imageWork(c, spec, func(opts ...rbd.Option) error {
			if raw {
				opts = append(opts, rbd.AsRaw())
			}
			return rbd.Import(c.ctx, pool, spec.image, in, opts...)
		})
		path := in.name
		if info, failed := in.Stat(); path == "-" || failed != nil || info.Mode()&fs.ModeNamedPipe != 0 {
			path = ""
		}
		return a.adviseFormat(adviseTaken(err, "rm", spec), path, spec)
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "take the input as a raw disk, whatever it looks like")
	return cmd
}

func (a *app) rbdImportDiff() *cobra.Command {
	return a.importing(&cobra.Command{
		Use:   "import-diff FILE|- POOL/IMAGE",
		Short: "Apply a diff from export-diff, ours or Ceph's",
		Long: `Apply a diff to an image, resize it, and create the snapshot at which the diff ends.
All of that happens or none of it. The image must be unchanged since the snapshot at
which the diff starts, or all zeros if it starts at none.`,
		Example: "  shoal rbd create vms/restored --size 1M\n  shoal rbd import-diff monday.diff vms/restored\n  shoal rbd import-diff tuesday.diff vms/restored",
	}, func(c call, pool *librados.Pool, spec imageSpec, in localFile) error {
		err := a.imageWork(c, spec, func(opts ...rbd.Option) error {
			return rbd.ImportDiff(c.ctx, pool, spec.image, in, append(opts, rbd.OwnerLabel("shoal rbd import-diff"))...)
		})
		if errors.Is(err, fs.ErrExist) {
			return withStep(err, `Nothing was changed. It has probably been imported before: see "shoal rbd snap ls %s".`, spec.word())
		}
		return err
	})
}

type exportFunc func(ctx context.Context, p *librados.Pool, name string, dst io.Writer, opts ...rbd.Option) error

// export is the body of a command of the form "POOL/IMAGE[@SNAP] FILE|-".
func (a *app) export(c call, pool *librados.Pool, spec imageSpec, export exportFunc, more ...rbd.Option) error {
	info, err := rbd.Stat(c.ctx, pool, spec.image)
	if err != nil {
		return err
	}
	c.dog.pause() // Opening a named pipe waits for its reader.
	out, err := createOutput(c.ctx, c.args[1])
	c.dog.resume()
	if err != nil {
		return err
	}
	defer out.close()
	if isTerminal(out.file) {
		return errors.New("the output is a terminal; name a file, or redirect it")
	}
	if spec.snap == "" && info.Owner != nil {
		notef("%v is held by %v; if that writes meanwhile, only an export of a snapshot is consistent", spec, info.Owner)
	}
	err = a.imageWork(c, spec, func(opts ...rbd.Option) error {
		opts = append(append(opts, more...), rbd.AtSnapshot(spec.snap))
		return export(c.ctx, pool, spec.image, localFile{call: c, file: out.file, name: out.name}, opts...)
	})
	if err != nil {
		return err
	}
	return out.commit()
}

func (a *app) rbdExport() *cobra.Command {
	return a.onImage(&cobra.Command{
		Use:   "export POOL/IMAGE[@SNAP] FILE|-",
		Short: "Write an image or a snapshot as a raw disk",
		Long: `Write an image or a snapshot as a raw disk. A file is sparse, and is replaced only
when all has arrived, so an export that fails leaves it as it was.`,
		Example: "  shoal rbd export vms/disk@monday disk.raw\n  shoal rbd export vms/disk@monday - | zstd > disk.raw.zst",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if err := a.export(c, pool, spec, rbd.Export); err != nil {
			return err
		}
		if format := strings.TrimPrefix(filepath.Ext(c.args[1]), "."); slices.Contains([]string{"qcow2", "vmdk", "vdi", "vhdx"}, format) {
			notef(`%s is a raw disk, whatever its name; "qemu-img convert -f raw -O %s" converts it`, display(c.args[1]), format)
		}
		return nil
	})
}

func (a *app) rbdExportDiff() *cobra.Command {
	var from string
	cmd := a.onImage(&cobra.Command{
		Use:   "export-diff POOL/IMAGE[@SNAP] FILE|-",
		Short: "Write what has changed since a snapshot, in Ceph's format",
		Long: `Write the changes between two snapshots, or between one and the image as it is.
Without --from-snap the diff has all of the data, also what a clone shares with its
parent. Ceph's "rbd import-diff" reads it too.`,
		Example: "  shoal rbd export-diff vms/disk@monday monday.diff\n  shoal rbd export-diff --from-snap monday vms/disk@tuesday tuesday.diff",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if strings.ContainsAny(from, "/@") {
			return usageError{fmt.Errorf("--from-snap: %q is more than a snapshot's name; write it like --from-snap monday", from)}
		}
		return a.export(c, pool, spec, rbd.ExportDiff, rbd.FromSnapshot(from))
	})
	cmd.Flags().StringVar(&from, "from-snap", "", "start at the snapshot of this `NAME`")
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("from-snap", a.completeSnapshotFlag)
	return cmd
}
