// Package catalog keeps S3's buckets and objects in a pool, and knows nothing of HTTP.
// Any number of processes may work on one pool at once.
//
// A bucket's index is the omap of a few shard objects, among which keys are hashed.
// An entry there is the only truth about an object, and changes by one guarded op.
// Data is written before that, under an intent, and what an op displaces is queued
// as garbage by the same op. So whatever stops a process, nothing is half there, and
// nothing is left that a sweep would not find.
//
// Calls bound their own waits for the cluster, and then give ErrUnavailable.
package catalog

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/librados"
)

// The defaults of Options.
const (
	DefaultGrace        = time.Minute
	DefaultUploadExpiry = 7 * 24 * time.Hour
	DefaultPatience     = 30 * time.Second
	DefaultWriterTTL    = 20 * time.Second
)

// Options tune a Catalog. A zero value leaves the default.
type Options struct {
	Grace        time.Duration // How long the data of a replaced object outlives its last reader.
	UploadExpiry time.Duration // A multipart upload that gets no part for so long is aborted.
	Patience     time.Duration // The longest wait for one answer of the cluster, or for memory.
	WriterTTL    time.Duration // A process that is silent for so long loses its unfinished writes.
	Streams      int           // How many transfers of 1 MiB or more run at once. A copy counts twice.
	// Passive turns off the collection in the background, for a command that soon exits.
	Passive bool
	Logger  *slog.Logger
}

// Catalog gives access to the buckets in one namespace of a pool. It is safe for
// concurrent use.
type Catalog struct {
	opts    Options
	cluster cluster
	cache   bucketCache
	memory  *memory
	writers writers
	chores  chores

	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open asks nothing of the cluster. Close the Catalog before p's client.
func Open(p *librados.Pool, opts Options) (*Catalog, error) { return open(p, opts, nil) }

func open(p *librados.Pool, opts Options, trace tracer) (*Catalog, error) {
	p, err := p.With(librados.InNamespace(namespaces.Annex(namespaces.Buckets, p.Namespace())))
	if err != nil {
		return nil, err
	}
	opts.Grace = cmp.Or(opts.Grace, DefaultGrace)
	opts.UploadExpiry = cmp.Or(opts.UploadExpiry, DefaultUploadExpiry)
	opts.Patience = cmp.Or(opts.Patience, DefaultPatience)
	opts.WriterTTL = cmp.Or(opts.WriterTTL, DefaultWriterTTL)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	c := &Catalog{opts: opts, cluster: cluster{p, opts.Patience, trace}, memory: newMemory(cmp.Or(int64(opts.Streams)*pieceSize, ownMemory))}
	c.life, c.stop = context.WithCancel(context.Background())
	if !opts.Passive {
		c.background.Go(c.doChores)
		c.background.Go(c.sweepOften)
	}
	return c, nil
}

// Close stops the collection, which another Catalog will take up. Other calls must
// have returned.
func (c *Catalog) Close() {
	c.stop()
	c.retireWriter()
	c.background.Wait()
}
