package index

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/shoal-storage/shoal/rados"
)

// ErrMissing means that the folder holds no index.
var ErrMissing = pebble.ErrDBDoesNotExist

var (
	errClosed = errors.New("the index is closed")
	errLocked = errors.New("it cannot be locked, and may be in use by a running OSD")
)

// refused reports whether err is the system's refusal of a call, which says
// nothing of what the files hold.
func refused(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && !errors.Is(errno, fs.ErrNotExist) || errors.Is(err, errLocked)
}

// classify makes damage to an open index match rados.Corrupt. Such an error has
// the OSD wiped, so one of unknown cause does not count.
func classify(err error) error {
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if (gone || pebble.IsCorruptionError(err)) && !refused(err) {
		return corrupt(err)
	}
	return err
}

// classifyOpen is classify for a failure to parse the files. Pebble marks few of
// those, so all count that have no other known cause.
func classifyOpen(err error) error {
	switch {
	case refused(err):
		return err
	case strings.Contains(err.Error(), "unknown format major version"):
		return rados.Errorf(rados.Unsupported, "%v: run the release that wrote it, or a later one", err)
	}
	return corrupt(err)
}

func corrupt(err error) error {
	if errors.Is(err, rados.Corrupt) {
		return err
	}
	return fmt.Errorf("%w: %w", rados.Corrupt, err)
}

// fatalError keeps the cause that Pebble only prints.
func fatalError(format string, args []any) error {
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			return fmt.Errorf("it cannot go on: %w", cause)
		}
	}
	return fmt.Errorf(format, args...)
}
