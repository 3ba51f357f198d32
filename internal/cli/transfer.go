package cli

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
)

// objectFunc is the body of a command whose first argument is POOL/NAME.
type objectFunc func(c call, pool *librados.Pool, name string) error

// onObject completes a command that works inside a pool.
func (a *app) onObject(cmd *cobra.Command, body objectFunc) *cobra.Command {
	cmd.Flags().StringVarP(&a.namespace, "namespace", "N", "", "work in this `NAMESPACE` of the pool")
	cmd.RunE = a.connected(func(c call) error {
		poolName, name, _ := strings.Cut(c.args[0], "/")
		pool, err := c.client.Pool(c.ctx, poolName, librados.InNamespace(a.namespace))
		if err != nil {
			return err
		}
		return body(c, pool, name)
	})
	return cmd
}

func (a *app) put() *cobra.Command {
	var (
		file *os.File
		size int64
	)
	cmd := a.onObject(&cobra.Command{
		Use:   "put POOL/NAME FILE|-",
		Short: "Store a file or a stream of any size",
		Long: `Store a file, or stdin, as an object. The object is replaced atomically: readers
see the old data or the new, and a put that fails leaves the old. Its xattrs and
omap stay.

More than 4 MiB is striped over the pool. If put ends while its last step is unanswered,
the error says that the outcome is unknown; the object is then wholly old or wholly new.

put cannot tell a producer that failed from one that finished, so use "set -o pipefail"
and check the pipeline's status.`,
		Example: "  shoal put photos/cat.jpg cat.jpg\n  tar c ~/src | shoal put backups/src.tar -",
	}, func(c call, pool *librados.Pool, name string) error {
		var src io.Reader = file
		if size == unknownSize {
			src = pipeReader{c.ctx, file}
		}
		in := &watchedReader{r: src, dog: c.dog}
		if !isTerminal(file) {
			defer a.showProgress(display(name), size, in.bytes.Load)()
		}
		_, err := pool.PutFrom(c.ctx, name, in)
		return err
	})
	store := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// A wrong path is reported without waiting for the cluster.
		if file, size, err = openInput(cmd.Context(), args[1]); err != nil {
			return err
		}
		defer file.Close()
		return store(cmd, args)
	}
	return cmd
}

func (a *app) get() *cobra.Command {
	return a.onSnapshot(&cobra.Command{
		Use:   "get POOL/NAME FILE|-",
		Short: "Fetch an object",
		Long: `Write an object to a file, or to stdout. The file is replaced only when the whole
object has arrived, so a get that fails leaves it as it was.

The object may have any size. It goes to a hidden .shoal-*.part file beside FILE, which is
synced and renamed. get follows symbolic links, and keeps FILE's mode and, where allowed,
its owner. Other hard links keep the old content. A device or a named pipe is written
directly.`,
		Example: "  shoal get photos/cat.jpg cat.jpg\n  shoal get backups/src.tar - | tar x",
	}, func(c call, pool *librados.Pool, name string) error {
		r, err := pool.Open(c.ctx, name, librados.StreamContext(c.ctx))
		if err != nil {
			return err
		}
		defer r.Close()
		c.dog.pause() // Opening a named pipe waits for its reader.
		file, err := createOutput(c.ctx, c.args[1])
		c.dog.resume()
		if err != nil {
			return err
		}
		defer file.close()
		out := &watchedWriter{w: file, dog: c.dog}
		if !isTerminal(file.file) {
			defer a.showProgress(display(name), r.Info().Size, out.bytes.Load)()
		}
		if err := copyOut(c.ctx, out, r); err != nil {
			return err
		}
		return file.commit()
	})
}
