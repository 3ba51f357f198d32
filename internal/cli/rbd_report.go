package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

// The names of images and snapshots are always UTF-8, so JSON needs no exact twins for them.

type jsonImage struct {
	Pool string `json:"pool"`
	jsonNamespace
	Name      string              `json:"name"`
	ID        string              `json:"id"`
	Size      int64               `json:"size"`
	Created   time.Time           `json:"created"`
	Parent    *jsonParent         `json:"parent"`
	Snapshots []jsonImageSnapshot `json:"snapshots"`
	Limits    rados.Cap           `json:"limits"`
	Owner     *jsonHolder         `json:"owner"`
	Pending   string              `json:"pending"`
}

type jsonParent struct {
	Pool string `json:"pool"`
	jsonNamespace
	Image    string `json:"image"`
	Snapshot string `json:"snapshot"`
	Overlap  int64  `json:"overlap"`
	Gone     bool   `json:"gone"`
}

type jsonHolder struct {
	Host  string    `json:"host"`
	PID   int       `json:"pid"`
	Label string    `json:"label"`
	Since time.Time `json:"since"`
}

func parentOf(p *rbd.Parent) *jsonParent {
	if p == nil {
		return nil
	}
	return &jsonParent{p.Pool, namespaceOf(p.Namespace), p.Image, p.Snapshot, p.Overlap, p.Gone}
}

func holderOf(h *rbd.Holder) *jsonHolder {
	if h == nil {
		return nil
	}
	return &jsonHolder{h.Host, h.PID, h.Label, h.Since.UTC()}
}

func imageOf(pool *librados.Pool, info rbd.Info) jsonImage {
	return jsonImage{pool.Name(), namespaceOf(pool.Namespace()), info.Name, info.ID, info.Size, info.Created.UTC(), parentOf(info.Parent),
		imageSnapshotsOf(info), capOf(info.Limits), holderOf(info.Owner), info.Pending}
}

func inNamespace(spec imageSpec, namespace string) string {
	if namespace == "" {
		return spec.String()
	}
	return fmt.Sprintf("%v in namespace %s", spec, display(namespace))
}

func describeParent(p *rbd.Parent) string {
	if p == nil {
		return "-"
	}
	if p.Gone {
		return fmt.Sprintf("lost: its pool %s has been removed", display(p.Pool))
	}
	return inNamespace(imageSpec{p.Pool, p.Image, p.Snapshot}, p.Namespace)
}

func describeOwner(h *rbd.Holder) string {
	if h == nil {
		return "none"
	}
	return escape(h.String())
}

// eachImage calls f for some images side by side, and returns the results in order.
// An image that has been removed meanwhile is left out.
func eachImage[T any](c call, names []string, f func(name string) (T, error)) ([]T, error) {
	var group errgroup.Group
	group.SetLimit(16)
	results := make([]*T, len(names))
	for i, name := range names {
		group.Go(func() error {
			result, err := f(name)
			if c.dog.progress(); err == nil {
				results[i] = &result
			} else if !errors.Is(err, rbd.ErrNoImage) {
				return err
			}
			return nil
		})
	}
	err := group.Wait()
	found := []T{}
	for _, result := range results {
		if result != nil {
			found = append(found, *result)
		}
	}
	return found, err
}

func (a *app) rbdLs() *cobra.Command {
	var long bool
	var out jsonList[jsonName]
	cmd := a.jsonFlag(either{out, "--long", imagesJSON}, a.onImage(&cobra.Command{
		Use:     "ls POOL",
		Aliases: []string{"list"},
		Short:   "List a pool's images",
		Long:    `List a pool's images. Unfinished imports and removals are noted on stderr.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		names, err := rbd.List(c.ctx, pool, signOfLife(c))
		if err != nil {
			return err
		}
		unfinished, err := rbd.List(c.ctx, pool, signOfLife(c), rbd.Unfinished())
		if err != nil {
			return err
		}
		for _, spec.image = range unfinished {
			notef(`%v is being made or removed; if that was interrupted, "shoal rbd rm %s" frees its space`, spec, spec.word())
		}
		if long {
			return a.printImages(c, pool, names)
		}
		list := newListing(c, out, a.json)
		for _, name := range names {
			if err := list.add(nameOf(name), display(name)+"\n"); err != nil {
				return err
			}
		}
		return list.end(nil)
	}))
	cmd.Flags().BoolVarP(&long, "long", "l", false, "show each image's size, snapshots, parent and owner")
	return cmd
}

var imagesJSON jsonDoc[[]jsonImage]

func (a *app) printImages(c call, pool *librados.Pool, names []string) error {
	infos, err := eachImage(c, names, func(name string) (rbd.Info, error) { return rbd.Stat(c.ctx, pool, name) })
	if err != nil {
		return err
	}
	if a.json {
		images := []jsonImage{}
		for _, info := range infos {
			images = append(images, imageOf(pool, info))
		}
		return imagesJSON.print(images)
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "IMAGE\tSIZE\tSNAPSHOTS\tPARENT\tOWNER")
	for _, info := range infos {
		owner := "-"
		if info.Owner != nil {
			owner = fmt.Sprintf("process %d on %s", info.Owner.PID, display(info.Owner.Host))
		}
		fmt.Fprintf(t, "%s\t%s\t%d\t%s\t%s\n", display(info.Name), units.Format(info.Size), len(info.Snapshots), describeParent(info.Parent), owner)
	}
	return t.Flush()
}

func (a *app) rbdInfo() *cobra.Command {
	var out jsonDoc[jsonImage]
	return a.jsonFlag(either{out, "@SNAP", imageSnapshotJSON}, a.onImage(&cobra.Command{
		Use:   "info POOL/IMAGE[@SNAP]",
		Short: "Describe an image or a snapshot",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		if spec.snap != "" {
			return a.printImageSnapshot(info, spec)
		}
		if a.json {
			return out.print(imageOf(pool, info))
		}
		t := newTable(os.Stdout)
		fmt.Fprintf(t, "image\t%v\nid\t%s\n", spec, display(info.ID))
		fmt.Fprintf(t, "size\t%d (%s)\ncreated\t%s\n", info.Size, units.Format(info.Size), localTime(info.Created))
		if p := info.Parent; p != nil && p.Gone {
			fmt.Fprintf(t, "parent\t%s\n", describeParent(p))
		} else if p != nil {
			fmt.Fprintf(t, "parent\t%s, its first %s\n", describeParent(p), units.Format(p.Overlap))
		}
		fmt.Fprintf(t, "snapshots\t%d\n%sowner\t%s\n", len(info.Snapshots), limitRows(info.Limits), describeOwner(info.Owner))
		if info.Pending != "" {
			fmt.Fprintf(t, "pending\t%s\n", display(info.Pending))
		}
		return t.Flush()
	}))
}

type jsonUse struct {
	Owner   *jsonHolder `json:"owner"`
	Alive   bool        `json:"alive"`
	Readers int         `json:"readers"`
}

func (a *app) rbdStatus() *cobra.Command {
	var out jsonDoc[jsonUse]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:   "status POOL/IMAGE",
		Short: "Show who has an image open",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		use, err := rbd.Status(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		if a.json {
			return out.print(jsonUse{holderOf(use.Owner), use.Alive, use.Readers})
		}
		t := newTable(os.Stdout)
		fmt.Fprintf(t, "owner\t%s\n", describeOwner(use.Owner))
		if use.Alive {
			fmt.Fprintln(t, "answers\tyes")
		} else if use.Owner != nil {
			fmt.Fprintln(t, "answers\tno; the next writer takes over by itself")
		}
		fmt.Fprintf(t, "readers\t%d\n", use.Readers)
		return t.Flush()
	}))
}

type jsonSpace struct {
	Snapshot string `json:"name"`
	Size     int64  `json:"size"`
	Data     int64  `json:"data"`
	Added    int64  `json:"added"`
}

type jsonUsage struct {
	Name      string      `json:"name"`
	Size      int64       `json:"size"`
	Data      int64       `json:"data"`
	Added     int64       `json:"added"`
	Used      int64       `json:"used"`
	Snapshots []jsonSpace `json:"snapshots"`
}

func imageUsage(c call, pool *librados.Pool, name string) (jsonUsage, error) {
	spaces, err := rbd.Usage(c.ctx, pool, name, signOfLife(c))
	u := jsonUsage{Name: name, Snapshots: []jsonSpace{}}
	for _, s := range spaces {
		if u.Used += s.Added; s.Snapshot == "" {
			u.Size, u.Data, u.Added = s.Size, s.Data, s.Added
		} else {
			u.Snapshots = append(u.Snapshots, jsonSpace(s))
		}
	}
	return u, err
}

func poolUsage(c call, pool *librados.Pool, only string) ([]jsonUsage, error) {
	if only != "" {
		u, err := imageUsage(c, pool, only)
		return []jsonUsage{u}, err
	}
	names, err := rbd.List(c.ctx, pool, signOfLife(c))
	if err != nil {
		return nil, err
	}
	return eachImage(c, names, func(name string) (jsonUsage, error) { return imageUsage(c, pool, name) })
}

type jsonDu struct {
	Images []jsonUsage `json:"images"`
	Size   int64       `json:"size"`
	Used   int64       `json:"used"`
}

func (a *app) rbdDu() *cobra.Command {
	var out jsonDoc[jsonDu]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "du POOL[/IMAGE]",
		Aliases: []string{"disk-usage"},
		Short:   "Show the space that images and their snapshots take",
		Long: `Show the space that images take, counting one copy. DATA is what has been written
and not discarded, without a parent's data. ADDED is the part of that which the
snapshot before does not share, so it adds up to the space taken.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		images, err := poolUsage(c, pool, spec.image)
		if err != nil {
			return err
		}
		var provisioned, used int64
		for _, u := range images {
			provisioned, used = provisioned+u.Size, used+u.Used
		}
		if a.json {
			return out.print(jsonDu{images, provisioned, used})
		}
		t := newTable(os.Stdout)
		fmt.Fprintln(t, "IMAGE\tSIZE\tDATA\tADDED")
		for _, u := range images {
			for _, s := range append(u.Snapshots, jsonSpace{"", u.Size, u.Data, u.Added}) {
				name := strings.TrimSuffix(u.Name+"@"+s.Snapshot, "@")
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", display(name), units.Format(s.Size), units.Format(s.Data), units.Format(s.Added))
			}
		}
		fmt.Fprintf(t, "(total)\t%s\t\t%s\n", units.Format(provisioned), units.Format(used))
		return t.Flush()
	}))
}

type jsonChild struct {
	Pool string `json:"pool"`
	jsonNamespace
	Image    string `json:"name"`
	Snapshot string `json:"snapshot"`
	Trashed  bool   `json:"in_trash"`
}

func (a *app) rbdChildren() *cobra.Command {
	var out jsonList[jsonChild]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:   "children POOL/IMAGE[@SNAP]",
		Short: "List the clones of a snapshot, or of all of an image's snapshots",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if spec.snap != "" {
			if _, _, err := statImageSnapshot(c, pool, spec); err != nil {
				return err
			}
		}
		children, err := rbd.Children(c.ctx, pool, spec.image, signOfLife(c))
		if err != nil {
			return err
		}
		list := newListing(c, out, a.json)
		for _, child := range children {
			if spec.snap != "" && child.Snapshot != spec.snap {
				continue
			}
			line := inNamespace(imageSpec{pool: child.Pool, image: child.Image}, child.Namespace)
			if child.Trashed {
				line += " (in the trash)"
			}
			if err := list.add(jsonChild{child.Pool, namespaceOf(child.Namespace), child.Image, child.Snapshot, child.Trashed}, line+"\n"); err != nil {
				return err
			}
		}
		return list.end(nil)
	}))
}
