package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/shoal-storage/shoal/internal/formats"
)

// Several generators work together through their Target. Helpers listen, and
// the coordinator sends its whole order to all, over and over, so one that
// goes missing is made up for by the next. Each answer is a helper's whole status.
// The same exchange shows each side that the other lives, by its own clock.
const (
	teamProtocol = formats.BenchTeam

	// MaxGenerators keeps an order well within one notice.
	MaxGenerators = 256
)

// phase is how far a run has come. It only rises.
type phase int

const (
	gathering phase = iota
	preparing
	measuring
	reporting // Apart from measuring, so that no helper's upload or cleanup disturbs another's figures.
	ending    // Straight from an earlier phase than reporting, it calls the run off.
)

type order struct {
	Protocol int
	Run      RunID
	Sequence int64
	Phase    phase
	// Helpers has the id of generator i at i-1, or "" once that is not needed any more.
	Helpers []string
	Load    Load
	Keep    bool
	Log     bool
	// Elapsed is the age of the measurement when this was sent. A helper that
	// missed the start takes up the coordinator's timeline from it.
	Elapsed time.Duration
	Stable  bool
}

type status struct {
	ID, Name string
	Run      RunID // That it has joined, if any.
	Finished phase // The last that it is through with.
	Progress Progress
	Elapsed  time.Duration // Of its measurement, when Progress was taken.
	Parts    int           // How many objects hold its result and its log.
	Failure  string
}

// maxFailure keeps a status within a response, even if JSON escapes every byte.
const maxFailure = 400

func processName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	return fmt.Sprintf("%.64s:%d", host, os.Getpid())
}

func encode[T order | status | letter | *Result](v T) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err) // None has a value that JSON cannot hold.
	}
	return b
}

// A helper hands over its result as part 0, and its log in the parts after that.
// They are plain objects, since a striped one would linger after its removal.
const (
	partMark = "part"
	partSize = 4 << 20
)

func partName(prefix string, i int) string { return prefix + partMark + strconv.Itoa(i) }

// spool is a file that has no name, and so goes with the process.
func spool() (*os.File, error) {
	f, err := os.CreateTemp("", "shoal-bench-")
	if err != nil {
		return nil, fmt.Errorf("cannot keep the CSV of ops: %w; set $TMPDIR to a folder with room", err)
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// download gives a helper's result, and copies its log to w.
func download(ctx context.Context, target Target, prefix string, parts int, w io.Writer, progress func()) (*Result, error) {
	result := new(Result)
	for i := range max(1, parts) {
		data, err := target.get(ctx, partName(prefix, i))
		if err == nil && i == 0 {
			err = json.Unmarshal(data, result)
		} else if err == nil {
			_, err = w.Write(data)
		}
		if err != nil {
			return nil, err
		}
		progress()
	}
	return result, result.check()
}
