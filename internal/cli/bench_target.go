package cli

import (
	"cmp"
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/s3client"
	"github.com/shoal-storage/shoal/librados"
)

const benchOnS3 = `In place of POOL, s3://BUCKET or s3://BUCKET/PREFIX names a bucket of any S3 store.
That needs --endpoint and a key, and no cluster.`

// targetFlags say where a benchmark runs, together with its first argument: on a pool, or on S3.
type targetFlags struct{ s3 s3client.Config }

func onS3(args []string) bool { return len(args) > 0 && s3client.IsLocation(args[0]) }

// register must follow the setting of the command's Args, which it adds to.
func (f *targetFlags) register(cmd *cobra.Command) {
	f.s3.Register(cmd.Flags())
	rest := cmd.Args
	if rest == nil {
		rest = argsOfUse
	}
	cmd.Args = cobra.MatchAll(rest, func(_ *cobra.Command, args []string) error {
		if onS3(args) {
			_, err := s3client.ParseLocation(args[0])
			return err
		}
		if f.s3 != (s3client.Config{}) {
			return errors.New("--endpoint, --region, --ca-file and --profile are for S3; name a bucket as s3://BUCKET, or leave them out")
		}
		return nil
	})
	if operands(cmd)[0] != bucketOperand {
		cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\n" + benchOnS3
	}
}

const bucketOperand = "s3://BUCKET"

// open gives what the first argument names.
func (f *targetFlags) open(c call) (bench.Target, error) {
	if !onS3(c.args) {
		return benchPool(c, c.args[0])
	}
	where, err := s3client.ParseLocation(c.args[0])
	if err != nil {
		return nil, err
	}
	bucket, err := bench.OpenBucket(c.ctx, f.s3, where, c.dog.progress)
	if errors.Is(err, bench.ErrNoBucket) {
		return nil, withStep(err, `Make the bucket with any S3 client, such as "aws s3 mb s3://%s".`, where.Bucket)
	} else if err != nil {
		return nil, err
	}
	if bucket.Versioned(c.ctx) {
		notef("bucket %s keeps old versions, so what a benchmark deletes goes on taking space", where.Bucket)
	}
	return bucket, nil
}

func benchPool(c call, name string) (bench.Pool, error) {
	pool, err := c.client.Pool(c.ctx, name, librados.InNamespace(bench.Namespace))
	return bench.OnPool(pool), err
}

// benchRoom is the free space from which a load's number of objects follows.
func benchRoom(c call, name string) (int64, error) {
	if s3client.IsLocation(name) {
		return bench.BucketRoom, nil
	}
	return bench.AwaitRoom(c.ctx, c.client, name)
}

// advisedRoom replaces an error about a pool's room, since that of a bucket is only assumed.
func advisedRoom(c call, err error) error {
	if onS3(c.args) {
		return errors.New("S3 does not tell its free space, and this load needs more than a run takes unasked; give --objects")
	}
	return err
}

// onTarget is connected, except that a command on S3 has no cluster and no client.
func (a *app) onTarget(body func(call) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		if !onS3(args) {
			return a.connected(body)(cmd, args)
		}
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		err := body(call{ctx: ctx, dog: dog, args: args})
		if _, stalled := errors.AsType[stalledError](err); stalled {
			return withStep(err, "Check that the S3 store is running, or allow more time with --timeout.")
		}
		return err
	}
}

// generating is onTarget for a command that generates load.
func (a *app) generating(body func(call) error) runFunc {
	return a.onTarget(func(c call) error {
		signal.Ignore(syscall.SIGPIPE) // A reader such as head must not end the process before it has cleaned up.
		fitClient()
		stop, err := serveProfiles("")
		if err != nil {
			return err
		}
		defer stop()
		return body(c)
	})
}

func noteKept(c call, run bench.RunID) {
	place := "namespace"
	if onS3(c.args) {
		place = "folder"
	}
	notef(`the objects are in %s %s, with names that start with %s; "shoal bench clean %s" removes them`, place, bench.Namespace, run, c.args[0])
}
