package librados

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/internal/meter"
)

const (
	// nameLife is how long Top may show an image's old name.
	nameLife = 10 * time.Second
	// namePatience bounds the reading of names, whose PGs may be down.
	namePatience = 500 * time.Millisecond
)

// imageNames holds the names of the images in the latest sample.
type imageNames struct {
	mu    sync.Mutex
	known map[meter.Image]imageName
}

type imageName struct {
	name string
	read time.Time
}

func (n *imageNames) lookUp(ctx context.Context, c *Client, rows []meter.Row[meter.Image]) map[meter.Image]string {
	ctx, cancel := context.WithTimeout(ctx, namePatience)
	defer cancel()
	n.mu.Lock()
	known := n.known
	n.mu.Unlock()

	found := make([]imageName, len(rows))
	var wg sync.WaitGroup
	for i, row := range rows {
		if found[i] = known[row.Of]; time.Since(found[i].read) > nameLife {
			wg.Go(func() {
				if name, err := c.readImageName(ctx, row.Of); err == nil {
					found[i] = imageName{name, time.Now()}
				}
			})
		}
	}
	wg.Wait()

	known, names := map[meter.Image]imageName{}, map[meter.Image]string{}
	for i, row := range rows {
		known[row.Of], names[row.Of] = found[i], cmp.Or(found[i].name, row.Of.ID)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known = known
	return names
}

// readImageName reads package rbd's directory, which docs/formats.md describes.
func (c *Client) readImageName(ctx context.Context, image meter.Image) (string, error) {
	p, key := &Pool{client: c, id: image.Pool, namespace: image.Namespace}, imagenames.ByID+image.ID
	var found map[string][]byte
	if _, err := p.Read(ctx, imagenames.Directory, ReadOmapKeys(&found, key)); err != nil {
		return "", err
	}
	var entry struct{ Name string }
	err := codec.Unmarshal(found[key], &entry)
	return entry.Name, err
}
