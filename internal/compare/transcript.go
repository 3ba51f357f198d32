//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// transcript is what a tool has printed on stdout and stderr, and when.
type transcript struct {
	text   []byte
	pieces []piece
	start  time.Time
	took   time.Duration
	cut    bool // It was stopped at its limit.
}

// piece says that the text had a length at a time since the start.
type piece struct {
	end int
	at  time.Duration
}

const maxTranscript = 16 * mib

func (t *transcript) Write(p []byte) (int, error) {
	if len(t.text)+len(p) > maxTranscript {
		return 0, errors.New("it prints too much")
	}
	t.add(string(p), time.Since(t.start))
	return len(p), nil
}

func (t *transcript) add(text string, at time.Duration) {
	t.text = append(t.text, text...)
	t.pieces = append(t.pieces, piece{len(t.text), at})
}

func (t *transcript) String() string { return string(t.text) }

// timeOf tells when the text reached a length.
func (t *transcript) timeOf(length int) time.Duration {
	for _, p := range t.pieces {
		if p.end >= length {
			return p.at
		}
	}
	return t.took
}

// between gives the time from one message to the next appearance of another, or without
// that to the tool's end. It is zero if the first never came.
func (t *transcript) between(first, second string) (d time.Duration, finished bool) {
	before, after, began := strings.Cut(t.String(), first)
	if !began {
		return 0, false
	}
	from := len(before) + len(first)
	if i := strings.Index(after, second); i >= 0 {
		return t.timeOf(from+i+len(second)) - t.timeOf(from), true
	}
	return t.took - t.timeOf(from), false
}

// record runs a tool in a folder until it ends, or until a limit, which is no error.
func record(ctx context.Context, limit time.Duration, dir string, args ...string) (*transcript, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// With cmd.Dir, a mount that hangs would hold up this process's fork.
	cmd := command(limited, "env", append([]string{"-C", dir}, args...)...)
	t := &transcript{start: time.Now()}
	cmd.Stdout, cmd.Stderr = t, t
	err := cmd.Run()
	t.took = time.Since(t.start)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		t.took, t.cut = limit, true
	case err != nil:
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, tail(t.String()))
	}
	return t, nil
}
