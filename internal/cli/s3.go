package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
)

func (a *app) s3() *cobra.Command {
	return about(group("s3", "Serve a pool over S3, and manage its keys and buckets", a.s3Serve(), a.s3Key(), a.s3Bucket(), a.s3GC()),
		`docs/s3.md describes the gateway, and docs/security.md#s3-keys its keys. An S3KEY is a
key's name or its id.`)
}

// withCatalog runs body on the buckets of a pool. It collects nothing unasked.
func (a *app) withCatalog(c call, poolName string, opts catalog.Options, body func(*catalog.Catalog) error) error {
	pool, err := c.client.Pool(c.ctx, poolName)
	if err != nil {
		return err
	}
	opts.Passive, opts.Patience = true, a.timeout
	buckets, err := catalog.Open(pool, opts)
	if err != nil {
		return err
	}
	defer buckets.Close()
	c.dog.pause() // The catalog holds each of its waits to --timeout.
	defer c.dog.resume()
	return adviseCatalog(body(buckets), poolName)
}

func (a *app) s3GC() *cobra.Command {
	var (
		skipGrace bool
		expiry    duration
	)
	var out jsonDoc[catalog.Collected]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "gc POOL",
		Short: "Free the space that no S3 object needs, now",
		Long: `Free the data of replaced and deleted objects, and of the writes that dead gateways
left unfinished. Gateways do that by themselves; this is for a pool that none serves, or
to have the space sooner. It waits up to 20 seconds for each gateway that does not answer.

It aborts uploads only with --upload-expiry.`,
		Example: "  shoal s3 gc objects\n  shoal s3 gc objects --skip-grace --upload-expiry 24h",
		RunE: a.connected(func(c call) error {
			// The gateways may have been given a longer expiry than the default.
			opts := catalog.Options{UploadExpiry: math.MaxInt64}
			if expiry > 0 {
				opts.UploadExpiry = time.Duration(expiry)
			}
			return a.withCatalog(c, c.args[0], opts, func(buckets *catalog.Catalog) error {
				done, err := buckets.Collect(c.ctx, skipGrace)
				summary := fmt.Sprintf("freed %s; cleared %s and %s", units.Format(done.Bytes), count(done.Writes, "unfinished write"), count(done.Uploads, "abandoned upload"))
				switch {
				case err != nil && done != (catalog.Collected{}):
					notef("%s", summary)
					return err
				case err != nil:
					return err
				case a.json:
					return out.print(done)
				}
				_, err = fmt.Println(summary)
				return err
			})
		}),
	})
	cmd.Flags().BoolVar(&skipGrace, "skip-grace", false, "also free what was replaced or deleted just now; running downloads of that fail")
	cmd.Flags().Var(&expiry, "upload-expiry", "also abort the multipart uploads that got no part for this long")
	cmd.Flags().Lookup("upload-expiry").DefValue = "" // There is none to show.
	return cmd
}

// glanceTime bounds a look for buckets on behalf of a command that can do without.
const glanceTime = 2 * time.Second

// describeBuckets gives words such as "2 S3 buckets (logs and photos)". It gives none
// if the pool has no buckets, or does not tell.
func describeBuckets(ctx context.Context, pool *librados.Pool) string {
	buckets, err := catalog.Open(pool, catalog.Options{Passive: true})
	if err != nil {
		return ""
	}
	defer buckets.Close()
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	var names []string
	for b, err := range buckets.Buckets(ctx, "", "") {
		if err != nil {
			return ""
		}
		names = append(names, display(b.Name))
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s)", count(len(names), "S3 bucket"), monstate.NameSome(names))
}
