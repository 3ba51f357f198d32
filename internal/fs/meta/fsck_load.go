package meta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/librados"
)

// checker is one reading of a file system.
type checker struct {
	s        *Store
	progress func()

	values   map[string][]byte // The tree, without the values of xattrs.
	subjects map[Ino]*subject
	findings []*finding
	report   Report
}

// subject gathers all that refers to one inode number.
type subject struct {
	ino     Ino
	inode   *Inode   // Nil if it is absent, or cannot be used.
	names   []Link   // That lead to it.
	entries []string // The keys of the names in it.
	xattrs  []string
	marks   []string
	objects []storedObject // In order.
}

type storedObject struct {
	n    int64
	size int64 // Zero unless it could reach past the file's end.
}

func (c *checker) subject(ino Ino) *subject {
	sub := c.subjects[ino]
	if sub == nil {
		sub = &subject{ino: ino}
		c.subjects[ino] = sub
	}
	return sub
}

func (c *checker) has(ino Ino, keys string) bool {
	_, ok := c.values[ino.in(keys)]
	return ok
}

func (c *checker) load(ctx context.Context) error {
	first, end := all(inodeKeys)
	for _, span := range [][2]string{{first, end}, {"", first}, {end, ""}} {
		if err := c.loadKeys(ctx, span[0], span[1]); err != nil && !errors.Is(err, ErrNoFileSystem) {
			return err
		}
	}
	if format, err := strconv.Atoi(string(c.values[formatKey])); err == nil && format != formats.Files {
		return fmt.Errorf("the file system has format %d, and this version of Shoal reads %d", format, formats.Files)
	}
	for name, err := range c.s.pool.List(ctx, librados.OnPage(c.progress)) {
		if err != nil {
			return err
		}
		c.loadObject(name)
	}
	if len(c.values) == 0 && c.report.Objects == 0 {
		return ErrNoFileSystem
	}
	c.subject(Root)
	return c.loadSizes(ctx)
}

func (c *checker) loadKeys(ctx context.Context, from, to string) error {
	for more := true; more; {
		page, err := c.s.page(ctx, from, to, 4096)
		if err != nil {
			return err
		}
		c.progress()
		for _, e := range page.Entries {
			if c.values[e.Key] = nil; !strings.HasPrefix(e.Key, xattrKeys) {
				c.values[e.Key] = slices.Clone(e.Value) // Or it would pin its page.
			}
			if !c.loadKey(e) {
				c.strayKey(0, e.Key, "belongs to nothing")
			}
			from = e.Key + "\x00"
		}
		more = page.More
	}
	return nil
}

// loadKey files a key under its inode, and reports whether it has the form of one of ours.
func (c *checker) loadKey(e librados.Entry) bool {
	const numbered = len(inodeKeys) + 8
	switch {
	case e.Key == formatKey, e.Key == nextKey:
		return true
	case len(e.Key) < numbered:
		return false
	}
	keys, ino, rest := e.Key[:len(inodeKeys)], Ino(numberIn(e.Key[:numbered])), e.Key[numbered:]
	if keys == mountKeys && rest == "" {
		c.judgeMount(e)
		return true
	}
	if ino == 0 || ino > maxIno {
		return false
	}
	switch keys {
	case entryKeys:
		sub := c.subject(ino)
		sub.entries = append(sub.entries, e.Key)
		if to, err := decodeTarget(e.Value); err == nil && to.ino != 0 {
			child := c.subject(to.ino)
			child.names = append(child.names, Link{ino, rest, to.ino})
		}
	case xattrKeys:
		if rest == "" || len(rest) > MaxName {
			return false
		}
		sub := c.subject(ino)
		sub.xattrs = append(sub.xattrs, e.Key)
	case markKeys:
		if len(rest) != 8 || numberIn(rest) >= MaxObjects/MarkGroup {
			return false
		}
		sub := c.subject(ino)
		sub.marks = append(sub.marks, e.Key)
	case inodeKeys, parentKeys, targetKeys, untrimmedKeys, orphanKeys, garbageKeys, lockKeys:
		if rest != "" {
			return false
		}
		if sub := c.subject(ino); keys == inodeKeys {
			if n, err := decodeInode(e.Value); err == nil && isType(n.Type()) && (ino != Root || n.IsDir()) {
				sub.inode = n
			}
		}
	default:
		return false
	}
	return true
}

func isType(typ uint32) bool {
	return slices.Contains([]uint32{TypeFile, TypeDir, TypeSymlink, TypeFIFO, TypeSocket, TypeBlock, TypeChar}, typ)
}

func (c *checker) loadObject(name string) {
	if name == treeObject {
		return
	}
	left, right, _ := strings.Cut(name, ".")
	ino, _ := strconv.ParseUint(left, 16, 64) // What is no number fails the comparison below.
	n, _ := strconv.ParseInt(right, 16, 64)
	if ino == 0 || Ino(ino) > maxIno || n < 0 || n >= MaxFileSize/ObjectSize || DataObject(Ino(ino), n) != name {
		c.strayObject(0, name, "belongs to no file")
		return
	}
	c.report.Objects++
	sub := c.subject(Ino(ino))
	sub.objects = append(sub.objects, storedObject{n: n})
}

func (c *checker) loadSizes(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(fsckParallel)
	for _, sub := range c.subjects {
		slices.SortFunc(sub.objects, func(a, b storedObject) int { return int(a.n - b.n) })
		for i := range sub.objects {
			if o := &sub.objects[i]; sub.inode == nil || (o.n+1)*ObjectSize > sub.inode.Size {
				g.Go(func() error {
					info, err := c.s.pool.Stat(ctx, DataObject(sub.ino, o.n))
					o.size = min(info.Size, ObjectSize)
					c.progress()
					return unlessAbsent(err)
				})
			}
		}
	}
	return g.Wait()
}
