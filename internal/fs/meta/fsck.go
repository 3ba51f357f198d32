package meta

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// A check reads the tree a page at a time while mounts change it, so what it finds is
// at first only a suspicion. Each names the keys that it rests on, and stands only if
// they are unchanged when they are read again, at one moment. That is enough even for
// counts over the whole tree: inodes are read before all else, and an inode's version
// rises with every change of its names, entries, parent and xattrs.

// MaxListed bounds the faults that a Report lists.
const MaxListed = 1000

// fsckParallel bounds a check's ops in flight.
const fsckParallel = 32

// FaultKind names an invariant.
type FaultKind string

// The kinds of fault.
const (
	BadFormat   FaultKind = "format"
	BadNext     FaultKind = "next_inode"
	BadRecord   FaultKind = "record"
	NoInode     FaultKind = "no_inode"
	BadName     FaultKind = "name"
	BadType     FaultKind = "type"
	Unreachable FaultKind = "unreachable"
	Cycle       FaultKind = "cycle"
	BadLinks    FaultKind = "links"
	BadParent   FaultKind = "parent"
	BadSymlink  FaultKind = "symlink"
	BadXattrs   FaultKind = "xattrs"
	BadSize     FaultKind = "size"
	BadOrphan   FaultKind = "orphan"
	BadGarbage  FaultKind = "garbage"
	BadMarks    FaultKind = "marks"
	PastEnd     FaultKind = "past_end"
	StrayKey    FaultKind = "stray_key"
	StrayObject FaultKind = "stray_object"
)

// Fault is a broken invariant.
type Fault struct {
	Kind    FaultKind
	Ino     Ino    // Zero if it concerns none.
	Path    string // Empty if there is none.
	Problem string
	Remedy  string // What a repair does about it.
}

// Pending is work that is left for mounts to do. It is no damage.
type Pending struct {
	Orphans   int `json:"orphans"`
	Garbage   int `json:"garbage"`
	Untrimmed int `json:"untrimmed"`
	Silent    int `json:"silent_mounts"`
}

// Report is the result of a check.
type Report struct {
	Directories, Files, Others int
	Bytes                      int64
	Objects, Mounts            int // Mounts counts those that answer.
	Pending                    Pending

	Faults     []Fault // The first MaxListed.
	FaultCount int
	// Unsettled counts the suspicions that were dropped because mounts changed their subject.
	Unsettled int
}

// stage orders repairs, so that none is planned from what an earlier one would change.
type stage int

const (
	stageFrame stage = iota
	stageInodes
	stageNames
	stageLost
	stageRest
)

// finding is a suspected fault.
type finding struct {
	Fault
	stage stage
	basis []string // Keys of the tree.
	// object, if any, must exist at the same moment, and with dataFrom have data from there on.
	object   string
	dataFrom *int64

	guards []librados.WriteOption // That the basis holds. They are set on confirmation.
	steps  []librados.WriteOption // The repair, unless fix is.
	fix    func(context.Context, *finding) error
}

// Fsck checks every invariant, and changes nothing. Mounts may be at work. It holds the
// whole tree in memory.
func (s *Store) Fsck(ctx context.Context, progress func()) (*Report, error) {
	c, err := s.inspect(ctx, progress)
	if err != nil {
		return nil, err
	}
	return c.summary(ctx)
}

func (s *Store) inspect(ctx context.Context, progress func()) (*checker, error) {
	c := &checker{s: s, progress: progress, values: map[string][]byte{}, subjects: map[Ino]*subject{}}
	if err := c.load(ctx); err != nil {
		return nil, err
	}
	c.judge()
	stands := make([]bool, len(c.findings))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(fsckParallel)
	for i, f := range c.findings {
		g.Go(func() (err error) {
			stands[i], err = c.confirm(ctx, f)
			progress()
			return err
		})
	}
	err := g.Wait()
	suspected := c.findings
	c.findings = nil
	for i, f := range suspected {
		if stands[i] {
			c.findings = append(c.findings, f)
		}
	}
	c.report.Unsettled = len(suspected) - len(c.findings)
	slices.SortStableFunc(c.findings, func(a, b *finding) int { return int(a.stage - b.stage) })
	return c, err
}

func (c *checker) confirm(ctx context.Context, f *finding) (bool, error) {
	var before librados.Info
	var data []byte
	var err error
	if f.dataFrom != nil {
		before, err = c.s.pool.Read(ctx, f.object, librados.ReadData(&data, *f.dataFrom, ObjectSize))
	} else if f.object != "" {
		before, err = c.s.pool.Stat(ctx, f.object)
	}
	if err != nil || f.dataFrom != nil && len(bytes.Trim(data, "\x00")) == 0 {
		return false, unlessAbsent(err)
	}
	now, err := c.s.get(ctx, f.basis...)
	if err != nil && !errors.Is(err, ErrNoFileSystem) {
		return false, err
	}
	for _, key := range f.basis {
		old, was := c.values[key]
		value, is := now[key]
		switch {
		case was != is || !strings.HasPrefix(key, xattrKeys) && !bytes.Equal(old, value):
			return false, nil
		case is:
			f.guards = append(f.guards, librados.IfOmap(key, value))
		default:
			f.guards = append(f.guards, librados.IfOmapAbsent(key))
		}
	}
	if f.object == "" {
		return true, nil
	}
	after, err := c.s.pool.Stat(ctx, f.object)
	return err == nil && after.Version == before.Version, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (c *checker) summary(ctx context.Context) (*Report, error) {
	r := c.report
	r.FaultCount = len(c.findings)
	for _, f := range c.findings[:min(len(c.findings), MaxListed)] {
		r.Faults = append(r.Faults, c.describe(f))
	}
	mounts, err := c.s.Survey(ctx)
	if err != nil && !errors.Is(err, ErrNoFileSystem) {
		return nil, err
	}
	for _, m := range mounts {
		if m.Alive {
			r.Mounts++
		} else {
			r.Pending.Silent++
		}
	}
	return &r, nil
}

func (c *checker) describe(f *finding) Fault {
	fault := f.Fault
	if fault.Path == "" {
		fault.Path = c.pathOf(f.Ino)
	}
	return fault
}

// pathOf gives "" for an inode that the root does not lead to.
func (c *checker) pathOf(ino Ino) string {
	const deepest = 4096
	var names []string
	for ino != Root {
		sub := c.subjects[ino]
		if sub == nil || len(sub.names) == 0 || len(names) > deepest {
			return ""
		}
		names, ino = append(names, sub.names[0].Name), sub.names[0].Dir
	}
	slices.Reverse(names)
	return "/" + strings.Join(names, "/")
}
