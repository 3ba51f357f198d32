package mon

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	// stuckTicks is how many seconds one piece of work on the store may take. The longest
	// is a write that merges the tables, which moves some tens of MiB.
	stuckTicks = 300
	// partingTicks is how long a store that has failed may take to close.
	partingTicks = 3
)

// watchdog ends the waits for a database that makes no progress. Badger reports a failed
// flush only to its log, and lets writes wait for ever. After the first fault, no work succeeds.
type watchdog struct {
	failed context.Context // Its cause is the fault.
	cancel context.CancelCauseFunc
	ticks  func() <-chan time.Time
	busy   sync.Mutex // Held by work, also once nobody waits for it.
}

func newWatchdog() *watchdog {
	w := &watchdog{ticks: func() <-chan time.Time { return time.Tick(time.Second) }}
	w.failed, w.cancel = context.WithCancelCause(context.Background())
	return w
}

func (w *watchdog) fault() error { return context.Cause(w.failed) }

// fail returns the first fault.
func (w *watchdog) fail(cause string) error {
	w.cancel(fmt.Errorf("%s; check the disk and its free space, then start the monitor again", strings.Join(strings.Fields(cause), " ")))
	return w.fault()
}

// run does some work, or gives the fault. After an error, the work may still be going on.
func (w *watchdog) run(work func() error) error {
	if err := w.fault(); err != nil {
		return err
	}
	ended, err := w.await(work, stuckTicks, w.failed.Done())
	if !ended {
		return w.fail(fmt.Sprintf("the disk has not answered for %d minutes", stuckTicks/60))
	}
	if fault := w.fault(); fault != nil {
		return fault
	}
	return err
}

// finish is run for the last work, which is tried after a fault too. It does not repeat that fault.
func (w *watchdog) finish(work func() error) error {
	work = sync.OnceValue(work)
	var err error
	if w.fault() == nil {
		err = w.run(work)
	}
	if w.fault() != nil {
		_, _ = w.await(work, partingTicks, nil) // It can only fail for the same reason.
	}
	return err
}

// await counts ticks and reads no clock, so the time for which the process is frozen counts as one.
func (w *watchdog) await(work func() error, limit int, giveUp <-chan struct{}) (ended bool, err error) {
	done := make(chan error, 1)
	go func() {
		w.busy.Lock()
		defer w.busy.Unlock()
		done <- work()
	}()
	for ticks := w.ticks(); limit > 0; limit-- {
		select {
		case err := <-done:
			return true, err
		case <-giveUp:
			return false, nil
		case <-ticks:
		}
	}
	return false, nil
}

// badgerLog tells a watchdog of failed flushes.
type badgerLog struct {
	libraryLog
	dog *watchdog
}

// Errorf ends the goroutine that reports a failed flush, and the memtable stays in its
// write-ahead file. Badger would try again each second, which keeps it from closing, leaves a
// file behind each time, and may append to a manifest whose last record is torn.
func (l badgerLog) Errorf(format string, args ...any) {
	if strings.HasPrefix(format, "error flushing memtable") {
		_ = l.dog.fail("a table could not be written: " + fmt.Sprint(args...))
		runtime.Goexit()
	}
	l.libraryLog.Errorf(format, args...)
}
