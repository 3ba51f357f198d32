package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// Pool is a pool as a Target.
type Pool struct{ pool *librados.Pool }

// OnPool takes a pool that is in Namespace.
func OnPool(pool *librados.Pool) Pool { return Pool{pool} }

// Report implements Target.
func (p Pool) Report(run RunID, load Load, r *Result) *Report {
	return NewReport(run, p.pool.Name(), load, r)
}

func (p Pool) put(ctx context.Context, name string, data []byte) error {
	return p.pool.Put(ctx, name, data)
}

func (p Pool) get(ctx context.Context, name string) ([]byte, error) { return p.pool.Get(ctx, name) }

func (p Pool) read(ctx context.Context, name string, buf []byte) (int, error) {
	n, err := p.pool.ReadAt(ctx, name, buf, 0)
	if err == io.EOF {
		err = nil
	}
	return n, err
}

func (p Pool) size(ctx context.Context, name string) (int64, error) {
	info, err := p.pool.Stat(ctx, name)
	return info.Size, err
}

func (p Pool) list(ctx context.Context, prefix string, progress func()) iter.Seq2[string, error] {
	return p.pool.List(ctx, librados.Prefix(prefix), librados.OnPage(progress))
}

func (p Pool) remove(ctx context.Context, name string) error { return p.pool.Remove(ctx, name) }

func (p Pool) discard(ctx context.Context, name string) error {
	if err := p.remove(ctx, name); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, librados.ErrNoPool) {
		return err
	}
	return nil
}

// CreateScratchPool makes a default pool, with fewer copies if the cluster has too few hosts for three.
func CreateScratchPool(ctx context.Context, client *librados.Client, name string) error {
	copies := 3
	for copies > 1 && clustermap.Of(client).CheckPlaceable(placement.DefaultRule, copies) != nil {
		copies--
	}
	_, err := client.CreatePool(ctx, name, librados.PoolSize(copies))
	return err
}

// AwaitRoom is Room, but waits for the OSDs of a cluster that has only just started to report theirs.
func AwaitRoom(ctx context.Context, client *librados.Client, pool string) (int64, error) {
	for {
		status, err := client.Status(ctx)
		if err != nil {
			return 0, err
		}
		if room, known := Room(status, pool); known {
			return room, nil
		}
		if !sleep.Whole(ctx, 100*time.Millisecond) {
			return 0, fmt.Errorf("%w while waiting for the OSDs to report their free space", context.Cause(ctx))
		}
	}
}

// Room gives the bytes that a pool can still take before its fullest OSD is full.
// That is not known until the OSDs that are up have reported.
func Room(status *rados.Status, pool string) (room int64, known bool) {
	var rooms []int64
	for _, o := range status.OSDs {
		if o.In && o.Up {
			if o.Size == 0 {
				return 0, false
			}
			rooms = append(rooms, o.Room)
		}
	}
	if len(rooms) == 0 {
		return 0, false
	}
	copies := len(rooms)
	if i := slices.IndexFunc(status.Pools, func(p rados.PoolStatus) bool { return p.Name == pool }); i >= 0 {
		p := &status.Pools[i]
		copies = min(copies, p.Size)
		if _, parity, coded := strings.Cut(p.EC, "+"); coded { // Small objects cost the most: themselves, and as much for each parity shard.
			n, _ := strconv.Atoi(parity) // The monitors wrote it.
			copies = min(copies, n+1)
		}
	}
	return slices.Min(rooms) * int64(len(rooms)) / int64(copies), true
}
