package rbd

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/shoal-storage/shoal/internal/diffstream"
	"github.com/shoal-storage/shoal/librados"
)

// ErrBadDiff means that ImportDiff was given a stream that is truncated or malformed.
var ErrBadDiff = diffstream.ErrInvalid

// BaseError refuses a diff because the image is not what the diff starts from.
type BaseError struct {
	Snapshot string // What the diff starts from. Empty for an image of zeros.
	Missing  bool   // The image has no such snapshot. Else it differs from it.
}

// Error says how the image falls short.
func (e *BaseError) Error() string {
	switch {
	case e.Snapshot == "":
		return "the diff is of a whole image, and this one already has data"
	case e.Missing:
		return "the diff starts at snapshot " + printable(e.Snapshot) + ", which the image does not have"
	}
	return "the diff starts at snapshot " + printable(e.Snapshot) + ", and the image has changed since then"
}

// Is matches ErrNoSnapshot if the snapshot is missing.
func (e *BaseError) Is(target error) bool { return e.Missing && target == ErrNoSnapshot }

// FromSnapshot has ExportDiff give only what has changed since a snapshot, unless name is empty.
func FromSnapshot(name string) Option { return func(o *options) { o.from = name } }

// ExportDiff writes an image's changes to dst, in the format of Ceph's "rbd
// export-diff". Without FromSnapshot that is all of its data, a parent's included.
// What a failed call has written lacks the end mark, so ImportDiff refuses it.
//
// It heeds FromSnapshot, AtSnapshot and OnProgress. It cannot interrupt a Write to dst.
func ExportDiff(ctx context.Context, p *librados.Pool, name string, dst io.Writer, opts ...Option) error {
	o := gather(opts)
	return exportWith(ctx, "export a diff of", p, name, append(slices.Clip(opts), FromSnapshot("")), func(img *Image, meter *progress) error {
		return writeDiff(ctx, img, dst, o.from, o.snapshot, meter)
	})
}

// ExportDiff is the function of that name, for what was opened. So a rename cannot make
// it read another image. The diff ends at the snapshot that AtSnapshot gave to Open, if any.
func (img *Image) ExportDiff(ctx context.Context, dst io.Writer, opts ...Option) error {
	o := gather(opts)
	from := take(&o.from)
	if err := o.unheeded(); err != nil {
		return img.fail("export a diff of", err)
	}
	end, _ := img.view.Load().header.numbered(img.at)
	return img.fail("export a diff of", exportFrom(img, o, func(img *Image, meter *progress) error {
		return writeDiff(ctx, img, dst, from, end.Name, meter)
	}))
}

func writeDiff(ctx context.Context, img *Image, dst io.Writer, from, to string, meter *progress) error {
	out := diffstream.NewWriter(dst, diffstream.Header{From: from, To: to, Size: meter.total})
	err := readRuns(ctx, img, from, meter, func(c Change, data []byte) error {
		switch {
		case c.Offset+c.Length > meter.total:
			return errResized
		case !c.Zero:
			return out.Data(c.Offset, data)
		case from != "":
			return out.Zero(c.Offset, c.Length)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if img.Size() != meter.total {
		return errResized
	}
	return out.End()
}

// CreateFromDiffs makes an image, without snapshots, from diffs of which the first starts at no
// snapshot, and each other where the one before it ends. Else the error is a *BaseError. The
// image appears only when it is whole, so a call that fails or is killed leaves none.
//
// It heeds OnProgress, which starts afresh with each diff. It cannot interrupt a Read.
func CreateFromDiffs(ctx context.Context, p *librados.Pool, name string, diffs []io.Reader, opts ...Option) error {
	o := gather(opts)
	if len(diffs) == 0 {
		return fail("create", p, name, errorf(fs.ErrInvalid, "no diff is given"))
	}
	return fail("create", p, name, createFilled(ctx, p, name, 0, o, func(img *Image) error {
		var at string
		for i, src := range diffs {
			diff, err := openDiff(src)
			if err != nil {
				return err
			}
			if diff.From != at || i > 0 && at == "" {
				return &BaseError{Snapshot: diff.From, Missing: diff.From != ""}
			}
			if err := applyDiff(ctx, img, diff, &progress{report: o.onProgress, total: diff.Size}); err != nil {
				return err
			}
			at = diff.To
		}
		return nil
	}))
}

// ImportDiff applies a diff from ExportDiff or Ceph to an image. It gives the
// image the diff's size, and creates the snapshot at which the diff ends, if any.
// All of that happens or none of it, even if the process is killed. A src that can seek
// is checked whole first. Undoing any other failure is a Rollback, and takes its space.
//
// The image must have the snapshot at which the diff starts, and the same bytes as
// that; if the diff starts at none, it must be all zeros. Else the error is a
// *BaseError. A stream that is not whole gives ErrBadDiff, and an end snapshot
// that exists already fs.ErrExist.
//
// It heeds OnProgress and the options with which Open takes an image over. It
// cannot interrupt a Read of src.
func ImportDiff(ctx context.Context, p *librados.Pool, name string, src io.Reader, opts ...Option) error {
	const op = "import a diff into"
	if err := checkUnheeded(opts); err != nil {
		return fail(op, p, name, err)
	}
	diff, err := openDiff(src)
	if err != nil {
		return fail(op, p, name, err)
	}
	img, err := Open(ctx, p, name, opts...)
	if err != nil {
		return err
	}
	defer img.Close() // By then the outcome is durable, and the next owner needs nothing from it.
	meter := &progress{report: gather(opts).onProgress, total: diff.Size}
	meter.alive()
	size := img.Size()
	if err := checkDiffBase(ctx, p, name, img, diff.Header, meter); err != nil {
		return fail(op, p, name, err)
	}
	return fail(op, p, name, img.atomically(ctx, diff.To, func() error {
		if diff.From != "" && img.Size() != size { // Until now, another process could ask for a resize.
			return &BaseError{Snapshot: diff.From}
		}
		return applyDiff(ctx, img, diff, meter)
	}))
}

// openDiff checks all of a diff at once if it can, to spare a long import that has to be undone.
func openDiff(src io.Reader) (*diffstream.Reader, error) {
	file, err := spanOf(src)
	if err != nil {
		return nil, err
	}
	if file != nil {
		if err := diffstream.Check(file); err != nil {
			return nil, err
		}
		if err := file.seekTo(0); err != nil {
			return nil, err
		}
	}
	diff, err := diffstream.NewReader(src)
	if err == nil && diff.Size > MaxSize {
		err = errorf(ErrBadDiff, "the diff is of an image of %d bytes, and the limit is 1 PiB", diff.Size)
	}
	return diff, err
}

// checkDiffBase compares bytes, because Changes may report more than has changed.
func checkDiffBase(ctx context.Context, p *librados.Pool, name string, img *Image, h diffstream.Header, meter *progress) error {
	info, err := img.Stat(ctx)
	if err != nil {
		return err
	}
	has := func(snap string) bool {
		return slices.ContainsFunc(info.Snapshots, func(s Snapshot) bool { return s.Name == snap })
	}
	differs := &BaseError{Snapshot: h.From}
	var base *Image
	switch {
	case h.To != "" && has(h.To):
		return errorf(fs.ErrExist, "the diff ends at snapshot %s, which the image has already", printable(h.To))
	case h.From == "":
	case !has(h.From):
		return &BaseError{Snapshot: h.From, Missing: true}
	default:
		if base, err = Open(ctx, p, name, AtSnapshot(h.From)); err != nil {
			return err
		}
		defer base.Close()
		if base.Size() != img.Size() {
			return differs
		}
	}
	scan := &progress{report: func(int64, int64) { meter.alive() }}
	isBlank := func(c Change, data []byte) error {
		for _, zero := range dataRuns(data, c.Offset, 0) {
			if !zero {
				return differs
			}
		}
		return nil
	}
	return readChanges(ctx, img, img.Changes(ctx, h.From, scan.asStep()), scan, func(c Change, data []byte) error {
		switch {
		case base == nil:
			return isBlank(c, data)
		case c.Zero:
			return readChanges(ctx, base, dataWithin(ctx, base, c, scan), scan, isBlank)
		}
		was := transferBuffer(c.Length)
		if err := base.Read(ctx, was, c.Offset); err != nil {
			return err
		}
		defer recycleTransferBuffer(was)
		if !bytes.Equal(was, data) {
			return differs
		}
		return nil
	})
}

func dataWithin(ctx context.Context, img *Image, c Change, meter *progress) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for e, err := range img.Extents(ctx, c.Offset, c.Length, meter.asStep()) {
			if !yield(Change{Offset: e.Offset, Length: e.Length}, err) {
				return
			}
		}
	}
}

func applyDiff(ctx context.Context, img *Image, diff *diffstream.Reader, meter *progress) error {
	blank := img.Size()
	if diff.From == "" {
		blank = 0
	}
	if err := img.Resize(ctx, diff.Size, meter.asStep()); err != nil {
		return err
	}
	err := writeSparsely(ctx, img, blank, meter, func(w *sparseWriter) error {
		for {
			rec, err := diff.Next()
			if err == io.EOF {
				return nil
			} else if err != nil {
				return err
			}
			if err := applyDiffRecord(w, diff, rec); err != nil {
				return err
			}
		}
	})
	if err == nil {
		meter.reach(diff.Size)
	}
	return err
}

func applyDiffRecord(w *sparseWriter, diff *diffstream.Reader, rec diffstream.Record) error {
	if rec.Zero {
		return w.zero(rec.Offset, rec.Length)
	}
	for off, end := rec.Offset, rec.Offset+rec.Length; off < end; {
		b := transferBuffer(toObjectEnd(off, end-off))
		if err := diff.ReadData(b); err != nil {
			return err
		}
		if err := w.write(b, off); err != nil {
			return err
		}
		off += int64(len(b))
	}
	return nil
}
