package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

const (
	maxImages     = 2000
	imageReaders  = 8
	imageLimit    = 3 * time.Second // For one pool's names, or one image.
	imagesLimit   = time.Minute
	imagesPause   = 5 * time.Second
	pausePerImage = 50 * time.Millisecond // Keeps the load that looking causes small, however many there are.
)

// catalog lists the images in the pools' default namespaces.
type catalog struct {
	Images   []image  `json:"images"`
	Omitted  int      `json:"omitted"`  // Beyond maxImages.
	Unlisted []string `json:"unlisted"` // Pools that did not answer.

	pools int
}

type image struct {
	Pool      string `json:"pool"`
	Name      string `json:"name"`
	Size      int64  `json:"size"`
	Snapshots int    `json:"snapshots"`
	Parent    string `json:"parent,omitempty"`
	Owner     string `json:"owner,omitempty"`
	Pending   string `json:"pending,omitempty"`
	Error     string `json:"error,omitempty"` // Why only its name is known.

	pool *librados.Pool
	gone bool
}

func (c *catalog) pause() time.Duration {
	if c == nil {
		return imagesPause
	}
	return max(imagesPause, time.Duration(c.pools+len(c.Images))*pausePerImage)
}

// askImages needs no quorum, as it takes the pools from the map that the client has.
func askImages(ctx context.Context, client *librados.Client) (*catalog, error) {
	pools := clustermap.Of(client).Pools
	listed := make([]struct {
		pool  *librados.Pool
		names []string
		err   error
	}, len(pools))
	inParallel(ctx, len(pools), func(ctx context.Context, i int) {
		if _, scratch := bench.RunOfPool(pools[i].Name); scratch {
			return
		}
		l := &listed[i]
		if l.pool, l.err = client.Pool(ctx, pools[i].Name); l.err == nil {
			l.names, l.err = rbd.List(ctx, l.pool)
		}
	})
	var images []image
	c := &catalog{Images: []image{}, Unlisted: []string{}, pools: len(pools)}
	for i, l := range listed {
		if l.err != nil && !errors.Is(l.err, fs.ErrPermission) && !errors.Is(l.err, librados.ErrNoPool) {
			c.Unlisted = append(c.Unlisted, pools[i].Name)
		}
		taken := min(len(l.names), maxImages-len(images))
		c.Omitted += len(l.names) - taken
		for _, name := range l.names[:taken] {
			images = append(images, image{Pool: pools[i].Name, Name: name, pool: l.pool})
		}
	}
	inParallel(ctx, len(images), func(ctx context.Context, i int) { images[i].describe(ctx) })
	for _, img := range images {
		if !img.gone {
			c.Images = append(c.Images, img)
		}
	}
	return c, nil
}

func inParallel(ctx context.Context, n int, f func(context.Context, int)) {
	var group errgroup.Group
	group.SetLimit(imageReaders)
	for i := range n {
		group.Go(func() error {
			brief, cancel := context.WithTimeoutCause(ctx, imageLimit, fmt.Errorf("no answer for %v", imageLimit))
			defer cancel()
			f(brief, i)
			return nil
		})
	}
	_ = group.Wait()
}

func (img *image) describe(ctx context.Context) {
	info, err := rbd.Stat(ctx, img.pool, img.Name)
	if err != nil {
		img.Error, img.gone = err.Error(), errors.Is(err, rbd.ErrNoImage) || errors.Is(err, librados.ErrNoPool)
		return
	}
	img.Size, img.Snapshots, img.Pending = info.Size, len(info.Snapshots), info.Pending
	if info.Owner != nil {
		img.Owner = info.Owner.String()
	}
	if p := info.Parent; p != nil && p.Gone {
		img.Parent = "(removed with its pool)"
	} else if p != nil {
		img.Parent = fmt.Sprintf("%s/%s@%s", p.Pool, cmp.Or(p.Image, "?"), cmp.Or(p.Snapshot, "?"))
	}
}
