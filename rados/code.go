package rados

import (
	"fmt"
	"io/fs"
)

// Code is an error as it is sent and logged. Codes are never renumbered.
type Code uint8

// The codes. OK is not an error and is never returned as one.
const (
	OK          Code = 0
	NoObject    Code = 1  // Matches fs.ErrNotExist.
	NoPool      Code = 2  // The pool does not exist, or no longer does.
	Exists      Code = 3  // Matches fs.ErrExist.
	Guard       Code = 4  // A guard did not hold.
	Invalid     Code = 5  // Matches fs.ErrInvalid.
	TooLarge    Code = 6  // Past a stated limit.
	NoSpace     Code = 7  // A disk that holds the object is full.
	Fenced      Code = 8  // The op's session was fenced.
	Permission  Code = 9  // Matches fs.ErrPermission.
	Corrupt     Code = 10 // Stored data failed its checksum.
	Cancelled   Code = 11 // The write's no-op arrived first.
	Misdirected Code = 12 // Not the primary in the sender's or a newer map.
	Again       Code = 13 // The daemon cannot serve this now; send it again.
	StaleMap    Code = 14 // The op's epoch is below the map's fence floor.
	Stale       Code = 15 // A late duplicate, or a ballot that was overtaken.
	NoQuorum    Code = 16 // The monitor has no leader.
	Unsupported Code = 17 // The peer does not know this request.
	NoSnapshot  Code = 18 // The snapshot does not exist, or no longer does.
	OverQuota   Code = 19 // The pool has reached a quota. Matches NoSpace.
	Removed     Code = 20 // The daemon was removed from the cluster.
	Revoked     Code = 21 // The key is no longer good. Matches Permission.
)

var codeText = [...]string{
	OK:          "ok",
	NoObject:    "no such object",
	NoPool:      "no such pool",
	Exists:      "already exists",
	Guard:       "guard failed",
	Invalid:     "invalid request",
	TooLarge:    "past a limit",
	NoSpace:     "no space left in the cluster",
	Fenced:      "session is fenced",
	Permission:  "permission denied",
	Corrupt:     "stored data is corrupt",
	Cancelled:   "cancelled",
	Misdirected: "sent to an OSD that is not the primary",
	Again:       "not ready",
	StaleMap:    "cluster map is too old",
	Stale:       "overtaken by a newer request",
	NoQuorum:    "the monitors have no quorum",
	Unsupported: "not supported by the peer",
	NoSnapshot:  "no such snapshot",
	OverQuota:   "the pool has reached its quota",
	Removed:     "removed from the cluster",
	Revoked:     "the key was revoked",
}

// Error gives the meaning of the code in a few words.
func (c Code) Error() string {
	if int(c) < len(codeText) {
		return codeText[c]
	}
	return fmt.Sprintf("error code %d", uint8(c))
}

// Is ties codes to the errors of io/fs. NoPool and NoSnapshot are not
// fs.ErrNotExist: callers take an absent object for an empty one, which a lost
// pool or snapshot must never pass for.
func (c Code) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return c == NoObject
	case fs.ErrExist:
		return c == Exists
	case fs.ErrInvalid:
		return c == Invalid
	case fs.ErrPermission:
		return c == Permission || c == Revoked
	case Permission:
		return c == Revoked
	case NoSpace:
		return c == OverQuota
	}
	return false
}

// Error is a Code with a message that names the cause.
type Error struct {
	Code    Code   // What errors.Is matches.
	Message string // The whole text: the Code's own is not added.
}

// Errorf returns an *Error that matches code and prints only the message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Error returns Message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns Code.
func (e *Error) Unwrap() error { return e.Code }
