package meta

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// LostAndFound is the directory at the top that takes what has no name.
const LostAndFound = "lost+found"

// maxRounds is well above what the stages need. It ends a repair that does not converge.
const maxRounds = 32

// MountedError refuses a repair, since mounts cache what it would change.
type MountedError struct{ Mount Mount }

func (e *MountedError) Error() string { return "the file system is mounted, by " + e.Mount.Label }

// Repairs is what Repair did.
type Repairs struct {
	Faults []Fault // The first MaxListed.
	Count  int
}

// Repair mends what Fsck finds, and reports how things stand afterwards. It removes no
// file's content. If there is anything to mend, it evicts dead mounts, and gives a
// *MountedError beside a live one.
func (s *Store) Repair(ctx context.Context, progress func()) (done Repairs, _ *Report, _ error) {
	for round := 0; ; round++ {
		c, err := s.inspect(ctx, progress)
		if err != nil {
			return done, nil, err
		}
		if len(c.findings) == 0 || round == maxRounds {
			report, err := c.summary(ctx)
			return done, report, err
		}
		if err := s.beAlone(ctx, progress); err != nil {
			return done, nil, err
		}
		if err := c.mend(ctx, &done); err != nil {
			return done, nil, err
		}
	}
}

func (s *Store) beAlone(ctx context.Context, progress func()) error {
	alive := func(mounts []Sighting, err error) error {
		for _, m := range mounts {
			if m.Alive {
				return &MountedError{m.Mount}
			}
		}
		return err
	}
	mounts, err := s.Survey(ctx)
	if errors.Is(err, ErrNoFileSystem) {
		return nil
	} else if err = alive(mounts, err); err != nil {
		return err
	}
	return alive(s.EvictDead(ctx, mounts, progress))
}

// mend repairs the findings of the first stage that has any. One whose basis another has
// changed is left for the next round.
func (c *checker) mend(ctx context.Context, done *Repairs) error {
	if c.findings[0].stage == stageLost {
		if _, ready := c.lostAndFound(); !ready {
			return c.makeLostAndFound(ctx)
		}
	}
	mended := make([]bool, len(c.findings))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(fsckParallel)
	for i, f := range c.findings {
		if f.stage != c.findings[0].stage {
			break
		}
		g.Go(func() (err error) {
			if f.fix != nil {
				err = f.fix(ctx, f)
			} else {
				err = c.change(ctx, append(f.guards, f.steps...)...)
			}
			if mended[i] = err == nil; errors.Is(err, librados.ErrGuard) {
				return nil
			}
			return err
		})
	}
	err := g.Wait()
	for i, f := range c.findings {
		if mended[i] {
			if done.Count++; done.Count <= MaxListed {
				done.Faults = append(done.Faults, c.describe(f))
			}
		}
	}
	return err
}

func (c *checker) change(ctx context.Context, steps ...librados.WriteOption) error {
	_, err := c.s.pool.Do(ctx, treeObject, append(steps, librados.UseReserve())...)
	c.progress()
	return err
}

// freeName returns the first of name, name.1 and so on that is absent from a directory, or that fits.
func (c *checker) freeName(dir Ino, name string, fits func(target) bool) (key string, to target) {
	for i := 0; ; i++ {
		key = entryKey(dir, strings.TrimSuffix(name+"."+strconv.Itoa(i), ".0"))
		value, taken := c.values[key]
		if to, err := decodeTarget(value); !taken || err == nil && fits(to) {
			return key, to
		}
	}
}

func (c *checker) lostEntry() (string, target) {
	return c.freeName(Root, LostAndFound, func(to target) bool { return to.typ == TypeDir })
}

func (c *checker) lostAndFound() (Ino, bool) {
	key, to := c.lostEntry()
	_, ready := c.values[key]
	return to.ino, ready
}

func (c *checker) makeLostAndFound(ctx context.Context) error {
	next, err := decodeNumber(c.values[nextKey])
	root, ino, now := c.subjects[Root], Ino(next), time.Now()
	if err != nil || root.inode == nil || ino > maxIno {
		return fmt.Errorf("make %s: %w", LostAndFound, errors.Join(err, syscall.ENOSPC))
	}
	key, _ := c.lostEntry()
	n := Inode{Version: 1, Mode: TypeDir | 0o700, UID: root.inode.UID, GID: root.inode.GID, Nlink: 2, Atime: now, Mtime: now, Ctime: now}
	return c.change(ctx,
		librados.IfOmap(nextKey, c.values[nextKey]), librados.IfOmap(Root.in(inodeKeys), c.values[Root.in(inodeKeys)]), librados.IfOmapAbsent(key),
		librados.SetOmap(nextKey, encodeNumber(ino+1)), librados.SetOmap(key, target{ino, TypeDir}.encode()),
		librados.SetOmap(ino.in(inodeKeys), n.encode()), librados.SetOmap(ino.in(parentKeys), encodeNumber(Root)),
		root.edited(func(n *Inode) { n.Nlink++ }))
}

// adopt has a repair move an inode to lost+found. Link counts and parents follow in a later round.
func (c *checker) adopt(f *finding, sub *subject) {
	f.Remedy = fmt.Sprintf("move it to /%s/%d", LostAndFound, sub.ino)
	f.fix = func(ctx context.Context, f *finding) error {
		dir, _ := c.lostAndFound()
		key, _ := c.freeName(dir, strconv.FormatUint(uint64(sub.ino), 10), func(target) bool { return false })
		steps := append(f.guards, librados.IfOmapAbsent(key), librados.SetOmap(key, target{sub.ino, sub.inode.Type()}.encode()))
		for _, l := range sub.names {
			steps = append(steps, librados.RemoveOmap(entryKey(l.Dir, l.Name)))
		}
		return c.change(ctx, steps...)
	}
}
