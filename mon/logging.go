package mon

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
)

// libraryLog carries the messages of Raft and Badger. What they call
// information is detail to an operator.
type libraryLog struct{ log *slog.Logger }

func (l libraryLog) printf(level slog.Level, format string, args ...any) {
	if ctx := context.Background(); l.log.Enabled(ctx, level) {
		l.log.Log(ctx, level, strings.TrimSpace(fmt.Sprintf(format, args...)))
	}
}

func (l libraryLog) Debug(...any)                {}
func (l libraryLog) Debugf(string, ...any)       {}
func (l libraryLog) Info(a ...any)               { l.Infof("%s", fmt.Sprint(a...)) }
func (l libraryLog) Infof(f string, a ...any)    { l.printf(slog.LevelDebug, f, a...) }
func (l libraryLog) Warning(a ...any)            { l.Warningf("%s", fmt.Sprint(a...)) }
func (l libraryLog) Warningf(f string, a ...any) { l.printf(slog.LevelWarn, f, a...) }
func (l libraryLog) Error(a ...any)              { l.Errorf("%s", fmt.Sprint(a...)) }
func (l libraryLog) Errorf(f string, a ...any)   { l.printf(slog.LevelError, f, a...) }
func (l libraryLog) Fatal(a ...any)              { l.Panic(a...) }
func (l libraryLog) Fatalf(f string, a ...any)   { l.Panicf(f, a...) }
func (l libraryLog) Panic(a ...any)              { panic(raftFault(fmt.Sprint(a...))) }
func (l libraryLog) Panicf(f string, a ...any)   { panic(raftFault(fmt.Sprintf(f, a...))) }

// raftFault is what Raft panics with. Its usual cause is a store that has lost
// what it once acknowledged, which must stop one monitor and not the process.
type raftFault string

// catchRaftFault is deferred, and turns a raftFault into an error.
func catchRaftFault(err *error) {
	switch p := recover().(type) {
	case nil:
	case raftFault:
		*err = fmt.Errorf("the store contradicts the Raft log, as when it is damaged or restored from a copy; leave this monitor stopped: %s", p)
	default:
		panic(p)
	}
}
