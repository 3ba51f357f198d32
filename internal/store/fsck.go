package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// FsckReport is what Fsck found.
type FsckReport struct {
	// The counts are those that the store would show once opened. They are zero if
	// damage kept Fsck from getting that far.
	PGs, Objects, Bytes, Clones int64
	// Problems has a line for each of the first 1,000, and then one that counts the rest.
	Problems []string
	// NeedsRebuild says that the journal or index is damaged, so that the store cannot be used.
	NeedsRebuild bool
}

// Fsck checks a store that is not open: its labels, its journal, every file and
// row of its index, who owns each block, and each block's checksum. It changes
// nothing: the journal is replayed in memory. Damage goes in the report; an error
// means that the check could not be made.
func Fsck(ctx context.Context, opts Options) (*FsckReport, error) {
	dev, err := device.Open(opts.Device)
	if err != nil {
		return nil, err
	}
	return fsck(ctx, opts, vfs.Default, dev)
}

// fsck takes dev over.
func fsck(ctx context.Context, opts Options, files vfs.FS, dev device.Device) (*FsckReport, error) {
	s := newStore(opts, files, dev)
	s.inspecting = true
	report, found := &FsckReport{}, problems{}
	err := s.inspect(ctx, report, &found)
	closeErr := s.shutDown(ErrClosed)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, rados.Corrupt):
		found.add(nil, err)
	case err != nil || closeErr != nil:
		return nil, fmt.Errorf("check %s: %w", opts.Device, cmp.Or(err, closeErr))
	}
	report.Problems = found.lines()
	return report, nil
}

func (s *Store) inspect(ctx context.Context, report *FsckReport, found *problems) (err error) {
	both, err := s.readLabel()
	if err != nil {
		return err
	}
	defer func() { report.NeedsRebuild = errors.Is(err, rados.Corrupt) }()
	if !both {
		found.add(nil, errors.New("one of the two labels is damaged; the OSD rewrites it when it starts"))
	}
	from, err := s.openIndex()
	if err != nil {
		return err
	}
	if err := s.index.Verify(ctx); err != nil {
		return err
	}
	// With all changes in one view, the audit sees them as a checkpoint would have them.
	s.sharedRows = s.index.View()
	if err := s.load(); err != nil {
		return err
	}
	head, err := s.redoFrom(from.at)
	if err != nil {
		return err
	}
	s.saveMemory(s.sharedRows.Put)
	s.sharedRows.Put(rootKey, root{salt: s.sb.salt, at: head, lastID: objectID(s.lastID.Load())}.append(nil))

	a := s.newAudit(ctx, s.sharedRows)
	a.problems, a.data = *found, &dataAudit{store: s, found: &a.problems}
	a.run()
	a.data.wait(0)
	// What was found after a failed lookup means nothing.
	if err := s.Err(); err != nil {
		return err
	}
	*found, report.PGs = a.problems, int64(len(s.PGs()))
	for _, u := range a.counted {
		report.Objects, report.Bytes, report.Clones = report.Objects+u.Objects, report.Bytes+u.Bytes, report.Clones+u.Clones
	}
	return nil
}

// auditDepth is how many shards are read at once.
const auditDepth = 32

// dataAudit verifies blocks, and reports on them in the order of asking.
type dataAudit struct {
	store   *Store
	found   *problems
	reading []auditRead
}

type auditRead struct {
	name objectName
	base int64
	done chan error
}

func (a *dataAudit) shard(name objectName, shard *extmap.Shard, base, size int64) {
	end := 0
	for i, b := range shard.Blocks {
		if b.Addr != 0 {
			end = int(min(int64(i+1)*blockSize, size-base))
		}
	}
	if end <= 0 {
		return
	}
	d := a.store.newReading(int64(end))
	for off := 0; off < end; off += blockSize {
		if b := shard.Blocks[off/blockSize]; b.Addr != 0 {
			d.addBlock(off, min(blockSize, end-off), 0, b)
		}
	}
	a.wait(auditDepth - 1)
	a.start(name, base, d)
}

// entry reads alone, as an entry may be as large as an object.
func (a *dataAudit) entry(name objectName, e *entry) {
	a.start(name, 0, a.store.planEntry(e))
	a.wait(0)
}

func (a *dataAudit) start(name objectName, base int64, d *reading) {
	dst, done := buf.Get(int(d.length)), make(chan error, 1)
	d.cached = false
	d.hold().Fill(dst, func(err error) {
		dst.Release()
		done <- err
	})
	a.reading = append(a.reading, auditRead{name, base, done})
}

// wait leaves at most n reads under way. One that fails with anything but bad
// blocks has the store's own error.
func (a *dataAudit) wait(n int) {
	for ; len(a.reading) > n; a.reading = a.reading[1:] {
		read := a.reading[0]
		if bad, ok := errors.AsType[*object.BadBlocks](<-read.done); ok {
			for _, r := range bad.Ranges {
				a.found.add(read.name, fmt.Errorf("bytes %d-%d fail their checksum or cannot be read", read.base+r.Off, read.base+r.End()-1))
			}
		}
	}
}
