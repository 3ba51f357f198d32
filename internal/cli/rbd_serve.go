package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
	"github.com/shoal-storage/shoal/rbd/nbd"
)

// drainLimit is how long a server that is stopping waits for the cluster to
// finish its requests. Clients send the unanswered ones to the next server.
const drainLimit = 10 * time.Second

// serverLabel and its URL are how a server is recorded as an owner.
const serverLabel = "NBD server at "

func (a *app) rbdServe() *cobra.Command {
	var (
		at                 endpoint
		readOnly, handOver bool
	)
	cmd := &cobra.Command{
		Use:   "serve POOL/IMAGE[@SNAP]",
		Short: "Serve an image by NBD, to qemu and others",
		Long: `Serve an image by NBD until SIGTERM or Ctrl-C. The first line on stdout is its URL.
The image is the default export, and each snapshot is a read-only export IMAGE@SNAP.

I/O waits while the cluster is away. Under a client that reconnects, the server
can be restarted, or replaced by one with --hand-over, and no request fails.`,
		Example: `  shoal rbd serve vms/disk --socket disk.sock
  shoal rbd serve vms/disk@monday --listen 10809
  shoal rbd serve vms/disk --listen 0.0.0.0:10809 --tls /etc/pki/qemu`,
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			if handOver && (readOnly || splitImage(args[0]).snap != "") {
				return errors.New("a read-only server does not own the image; leave out --hand-over")
			}
			return at.check()
		}),
	}
	at.addFlags(cmd)
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "refuse writes, and leave the image to its owner")
	cmd.Flags().BoolVar(&handOver, "hand-over", false, "ask the image's owner to finish its writes and let go")

	return a.onImage(cmd, func(c call, pool *librados.Pool, spec imageSpec) error {
		opts, err := at.prepare(c.ctx)
		if err != nil {
			return err
		}
		// Listening comes first, so that a bad address does not cost the owner its image.
		l, err := at.listen(c.ctx)
		if isInUse(err) && handOver {
			err = at.checkSuccession(c.ctx, err, pool, spec)
		} else if isInUse(err) {
			err = explainInUse(c.ctx, err, pool, spec)
		}
		if err != nil {
			return err
		}
		label := at.String()
		if l != nil {
			defer l.Close()
			label = at.url(l)
		}

		open := []rbd.Option{rbd.OwnerLabel(serverLabel + label)}
		if handOver {
			open = append(open, rbd.RequestHandOver())
		}
		e, err := openExport(c, pool, spec, readOnly, open, opts)
		if errors.Is(err, rbd.ErrBusy) && !handOver {
			return withStep(err, "Or give --hand-over to take its place, or --read-only to serve beside it.")
		} else if err != nil {
			return err
		}
		if l == nil {
			if l, err = at.listenOnceFree(c.ctx); err != nil {
				return errors.Join(err, e.close())
			}
		}
		return e.run(c, func(ctx context.Context) error {
			ended := make(chan error, 1)
			go func() { ended <- e.server.Serve(l) }()
			fmt.Println(at.url(l))
			select {
			case <-ctx.Done():
				return nil
			case err := <-ended:
				return err
			}
		})
	})
}

// explainInUse names the image's owner, who is the likeliest to be listening.
func explainInUse(ctx context.Context, err error, pool *librados.Pool, spec imageSpec) error {
	if info, _ := rbd.Stat(ctx, pool, spec.image); info.Owner != nil {
		return withStep(err, "%v is held by %v.\nStop that process, give --hand-over to take its place, or choose another address.", spec, info.Owner)
	}
	return withStep(err, "Stop that program, or choose another address.")
}

// checkSuccession makes sure that an address that is in use will be the caller's
// once the image's owner has let go.
func (e *endpoint) checkSuccession(ctx context.Context, inUse error, pool *librados.Pool, spec imageSpec) error {
	info, err := rbd.Stat(ctx, pool, spec.image)
	if err != nil || info.Owner == nil { // Then nobody has anything to lose.
		return err
	}
	if !e.heldBy(*info.Owner) {
		return withStep(inUse, "That is not the address of the owner of %v, which keeps the image: %v.\nGive the owner's address, or one that is free.", spec, info.Owner)
	}
	return e.tryBeside()
}

func isInUse(err error) bool {
	return errors.Is(err, nbd.ErrInUse) || errors.Is(err, syscall.EADDRINUSE)
}

// listenOnceFree waits for the server that has handed the image over to let go of its address.
func (e *endpoint) listenOnceFree(ctx context.Context) (net.Listener, error) {
	for {
		l, err := e.listen(ctx)
		if !isInUse(err) {
			return l, err
		}
		select {
		case <-ctx.Done():
			return nil, withStep(err, "Stop that program, or choose another address.")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// nbdExport is an open image and its NBD server.
type nbdExport struct {
	spec   imageSpec
	image  *rbd.Image
	server *nbd.Server
	log    *slog.Logger
}

func openExport(c call, pool *librados.Pool, spec imageSpec, readOnly bool, open []rbd.Option, opts []nbd.Option) (*nbdExport, error) {
	open = append(open, rbd.AtSnapshot(spec.snap), signOfLife(c), rbd.OnWait(func(owner rbd.Holder) {
		c.dog.progress()
		notef("%v does not answer; taking %v over unless it does soon", owner, spec)
	}))
	if readOnly {
		open = append(open, rbd.ReadOnly())
	}
	image, err := rbd.Open(c.ctx, pool, spec.image, open...)
	if err != nil {
		return nil, err
	}
	c.dog.progress()
	e := &nbdExport{spec: spec, image: image, log: newLogger(slog.LevelInfo)}
	name := spec.image
	if spec.snap != "" {
		name += "@" + spec.snap
	} else {
		opts = append(opts, nbd.WithSnapshots(nbd.SnapshotsOf(pool, image)))
	}
	e.server = nbd.NewServer(name, image, append(opts, nbd.WithLogger(e.log))...)
	return e, nil
}

// run calls serve with a context that ends on a signal or with the image, and then closes e.
func (e *nbdExport) run(c call, serve func(context.Context) error) error {
	c.dog.pause() // --timeout is for starting. From here on, an outage is waited out.
	// Whoever started the server may read the first line and go.
	signal.Ignore(syscall.SIGPIPE)
	fitClient()
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return errors.Join(err, e.close())
	}
	defer stopProfiles()

	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go func() {
		select {
		case <-e.image.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	err = serve(ctx)
	if lost := e.image.Err(); lost != nil {
		err = errors.Join(err, fmt.Errorf("stopped serving %v: %w", e.spec, lost))
	}
	return errors.Join(err, e.close())
}

// close drains the server, and lets go of the image so that a successor need not wait.
func (e *nbdExport) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	if e.server.Shutdown(ctx) != nil {
		notef("requests were still waiting after %v, and were left unanswered", drainLimit)
	}
	return e.image.Close()
}
