package librados

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Errors to test for with errors.Is. Those of io/fs are used too:
// fs.ErrNotExist for an absent object, fs.ErrExist for a pool's name that is
// taken, fs.ErrInvalid for a bad argument, and fs.ErrPermission for a key that
// is refused.
var (
	// ErrGuard means that a guard did not hold. A *GuardError tells which. From
	// an admin call it means that the change would not be safe now.
	ErrGuard error = rados.Guard
	// ErrNoPool means that the pool does not exist, or no longer does. It does
	// not match fs.ErrNotExist, so a lost pool cannot pass for an absent object.
	ErrNoPool error = rados.NoPool
	// ErrNoSnapshot means that the snapshot does not exist, or no longer does. Like
	// ErrNoPool, it does not match fs.ErrNotExist.
	ErrNoSnapshot error = rados.NoSnapshot
	// ErrNoSpace means that a disk that would hold the data is full. Reading and
	// removing still work.
	ErrNoSpace error = rados.NoSpace
	// ErrOverQuota refuses a write that would grow or make an object in a pool that
	// has reached a quota. Such an error matches ErrNoSpace too.
	ErrOverQuota error = rados.OverQuota
	// ErrFenced means that the session has been fenced or closed.
	ErrFenced error = rados.Fenced
	// ErrTooLarge means that a stated limit was passed. The message names it.
	ErrTooLarge error = rados.TooLarge
	// ErrCorrupt means that stored data failed its checksum.
	ErrCorrupt error = rados.Corrupt
	// ErrStale means that what a change was based on has been changed since.
	ErrStale error = rados.Stale
	// ErrOutcomeUnknown accompanies the error of a write that may have been
	// applied, or may yet be. It cannot be applied after the same Client's next
	// successful write to that object.
	ErrOutcomeUnknown = osdclient.ErrOutcomeUnknown
	// ErrClosed means that the Client has been closed.
	ErrClosed = osdclient.ErrClosed
	// ErrStriped refuses a change to part of a striped object's data.
	ErrStriped = errors.New("the object is striped, so its data can only be replaced as a whole")
	// ErrChanged means that the object that a Reader opened has been changed or
	// removed, and the bytes asked for may be gone. Reader tells exactly when.
	ErrChanged = errors.New("the object was changed or removed while it was being read")
	// ErrNoXattr means that the object exists, but has no xattr of that name.
	ErrNoXattr = errors.New("no such xattr")
	// ErrWatchLost means that a watch may have missed notices. It goes on.
	ErrWatchLost = errors.New("notices may have been missed")
	// ErrLocked means that another holds the lock. A *LockedError tells who.
	ErrLocked = errors.New("the lock is held")
	// ErrLockLost means that another may have the lock by now.
	ErrLockLost = errors.New("the lock is lost")
)

// OpError is the error of a call on a pool or an object.
type OpError struct {
	Op        string // What was tried, such as "put".
	Pool      string // Its name.
	Namespace string // Empty for the default one, or if the call concerns none.
	Object    string // Empty if the call is about the pool.
	Err       error  // The cause, which errors.Is and errors.As reach.
}

// Error gives a line such as "get photos/cat.jpg: no such object". Names that
// would not print as they are come quoted, and long ones are cut short.
func (e *OpError) Error() string {
	what := printable(e.Pool)
	if e.Object != "" {
		what += "/" + printable(e.Object)
	}
	if e.Namespace != "" {
		what += " in namespace " + printable(e.Namespace)
	}
	return e.Op + " " + what + ": " + e.Err.Error()
}

// Unwrap returns Err.
func (e *OpError) Unwrap() error { return e.Err }

func printable(name string) string {
	const shown = 200
	if len(name) > shown {
		name = strings.ToValidUTF8(name[:shown], "") + "..."
	}
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

// GuardError tells which guard did not hold. It matches ErrGuard; for IfExists
// it also matches fs.ErrNotExist, and for IfAbsent fs.ErrExist.
type GuardError struct {
	Index int // Among the call's guards, from 0.
	guard osdproto.Guard
}

// Error says what was not as the guard wanted.
func (e *GuardError) Error() string {
	var why string
	switch g := e.guard; g.Kind {
	case osdproto.Exists:
		why = "the object does not exist"
	case osdproto.Absent:
		why = "the object exists"
	case osdproto.VersionIs:
		why = fmt.Sprintf("the object is not at version %d", g.Version)
	case osdproto.AttrIs:
		why = attrName(g.Space, g.Key) + " is absent or has another value"
	case osdproto.AttrAbsent:
		why = attrName(g.Space, g.Key) + " is set"
	default:
		why = "the range of omap keys is not empty"
	}
	return "guard failed: " + why
}

// Is makes the matches that the type's comment lists.
func (e *GuardError) Is(target error) bool {
	return target == ErrGuard ||
		target == fs.ErrNotExist && e.guard.Kind == osdproto.Exists ||
		target == fs.ErrExist && e.guard.Kind == osdproto.Absent
}

// replyError returns the error in a reply to an op that has the caller's guards first.
func replyError(r *osdproto.Reply, guards []osdproto.Guard) error {
	if r.Code == rados.Guard && r.Guard < len(guards) {
		return &GuardError{Index: r.Guard, guard: guards[r.Guard]}
	}
	return osdclient.ReplyError(r)
}

// notApplied reports the failure of a step that only prepares a write. Whatever
// became of that step, the write itself has not happened.
type notApplied struct{ err error }

func (e notApplied) Error() string {
	return strings.TrimSuffix(e.err.Error(), "; "+ErrOutcomeUnknown.Error())
}

func (e notApplied) Is(target error) bool {
	return target != ErrOutcomeUnknown && errors.Is(e.err, target)
}

func invalid(format string, args ...any) error { return rados.Errorf(rados.Invalid, format, args...) }
