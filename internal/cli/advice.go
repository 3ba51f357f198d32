package cli

import (
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// advise adds the next step to errors that only the command line can give one for.
func advise(err error) error {
	var next string
	_, stalled := errors.AsType[stalledError](err)
	_, noMonitor := errors.AsType[monitorError](err)
	_, advised := errors.AsType[advisedError](err)
	switch {
	case errors.Is(err, librados.ErrNoPool) && !advised:
		next = `"shoal pool ls" lists the pools, and "shoal pool create" makes one.`
	case errors.Is(err, librados.ErrOverQuota):
		next = `"shoal df" shows what the pool holds.`
	case errors.Is(err, librados.ErrNoSpace):
		next = `"shoal status" shows how full each OSD is.`
	case errors.Is(err, librados.ErrCorrupt):
		next = `If no OSD has it intact, restore the object from a backup, or remove it. "shoal scrub" lists all that is damaged in a pool.`
	case errors.Is(err, librados.ErrChanged):
		next = "Run the command again to read its new content."
	case stalled && (noMonitor || errors.Is(err, rados.NoQuorum)):
		next = "To wait longer, give --timeout."
	case stalled:
		next = `Check that the cluster is running ("shoal status"), or allow more time with --timeout.`
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, next)
}

// advisedError has its next step already.
type advisedError struct{ error }

func (e advisedError) Unwrap() error { return e.error }

func withStep(err error, format string, args ...any) error {
	return advisedError{fmt.Errorf("%w\n%s", err, fmt.Sprintf(format, args...))}
}
