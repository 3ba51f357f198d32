package rbd

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/librados"
)

// Errors to test for with errors.Is. Those of librados pass through, such as
// ErrNoSpace. A name that is taken gives fs.ErrExist, a bad argument
// fs.ErrInvalid, and a closed Image fs.ErrClosed.
var (
	// ErrNoImage means that there is no such image, or no longer. It matches fs.ErrNotExist.
	ErrNoImage = errorf(fs.ErrNotExist, "no such image")
	// ErrNoSnapshot means that the image has no such snapshot, or no longer.
	ErrNoSnapshot = librados.ErrNoSnapshot
	// ErrBusy means that the image has an owner that is not known to be dead. A *BusyError tells who.
	ErrBusy = errors.New("the image is in use")
	// ErrNotOwner means that the Image was handed over, or taken over while it seemed dead.
	ErrNotOwner = errors.New("the image has passed to another owner")
	// ErrHasChildren refuses to remove a snapshot that has clones. The message names them.
	ErrHasChildren = errors.New("clones depend on it")
	// ErrReadOnly refuses a change through an Image that is open for reading.
	ErrReadOnly = errors.New("the image is open for reading only")
	// ErrOutOfRange means that a range is not within the image.
	ErrOutOfRange = errors.New("the range is not within the image")
)

// BusyError names the owner that stands in a call's way. It matches ErrBusy.
type BusyError struct {
	Holder Holder // The owner, as it recorded itself.
	// Silent says that it does not answer, and may be dead or only paused. Open takes
	// over from such an owner, and no call that would then leave the image unserved does.
	Silent bool
}

// Error names the owner.
func (e *BusyError) Error() string {
	if e.Silent {
		return fmt.Sprintf("the image is held by %v, which does not answer but may only be paused", e.Holder)
	}
	return fmt.Sprintf("the image is in use by %v; stop that first", e.Holder)
}

// Is matches ErrBusy.
func (e *BusyError) Is(target error) bool { return target == ErrBusy }

// kindError matches its kind without repeating that one's text.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

type callError struct {
	op, image string
	err       error
}

func (e *callError) Error() string { return fmt.Sprintf("%s %s: %v", e.op, e.image, e.err) }
func (e *callError) Unwrap() error { return e.err }

// fail names the call in err, unless that is nil. Of nested calls on one image, only
// the outermost is named.
func fail(op string, p *librados.Pool, name string, err error) error {
	if err == nil {
		return nil
	}
	image := printable(p.Name() + "/" + name)
	if inner, ok := errors.AsType[*callError](err); ok && inner.image == image {
		err = errorf(err, "%s", strings.Replace(err.Error(), inner.Error(), inner.err.Error(), 1))
	}
	return &callError{op, image, err}
}

func failIn(op string, p *librados.Pool, err error) error {
	return fmt.Errorf("%s pool %s: %w", op, printable(p.Name()), err)
}

func printable(s string) string {
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 {
		return quoted
	}
	return s
}
