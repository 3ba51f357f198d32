//go:build linux

package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// pace is work done in a second. Of work that was stopped, only a bound is known.
type pace struct {
	rate  float64
	bound bool // The true rate is lower.
}

// notReached is the bound on work that never began.
var notReached = pace{math.Inf(1), true}

func paceOf(amount float64, took time.Duration, finished bool) pace {
	if took <= 0 {
		return notReached
	}
	return pace{amount / took.Seconds(), !finished}
}

var postmarkCreated = regexp.MustCompile(`(?m)^\s*(\d+) created \(`)

// parsePostmark gives transactions a second of the whole run. Postmark goes on after an
// error, and exits with 0.
func parsePostmark(t *transcript, files, transactions int64) (pace, error) {
	out := t.String()
	switch {
	case strings.Contains(out, "Error"), strings.Contains(out, "out of files"), strings.Contains(out, "Eh?"):
		return pace{}, fmt.Errorf("postmark met errors:\n%s", tail(out[:min(len(out), 2000)]))
	case !t.cut && number(postmarkCreated, out) < float64(files):
		return pace{}, fmt.Errorf("postmark did not report %d files:\n%s", files, tail(out))
	}
	return paceOf(float64(transactions), t.took, !t.cut), nil
}

// parseListing gives files a second, if ls -l has shown every file once, in order.
func parseListing(t *transcript, files int64) (pace, error) {
	if t.cut {
		return paceOf(float64(files), t.took, false), nil
	}
	lines := strings.Split(strings.TrimSpace(t.String()), "\n")[1:] // After the total.
	if int64(len(lines)) != files {
		return pace{}, fmt.Errorf("ls -l showed %d lines for %d files:\n%s", len(lines), files, tail(t.String()))
	}
	for i, line := range lines {
		if !strings.HasPrefix(line, "-rw") || !strings.HasSuffix(line, " "+listedFile(int64(i))) {
			return pace{}, fmt.Errorf("ls -l showed %q for %s", line, listedFile(int64(i)))
		}
	}
	return paceOf(float64(files), t.took, true), nil
}

// bonniePhase is one of the figures of bonnie++.
type bonniePhase struct {
	column     int     // In its line of CSV.
	unit       float64 // Of the row, in those of the column.
	begin, end string  // What it prints meanwhile.
	amount     float64 // In the row's unit.
}

const (
	bonnieFormat  = "1.98"
	bonnieColumns = 50
)

// parseBonnie takes a phase's figure from the CSV. Where there is none, because the phase
// took under half a second or the run was stopped, it times the phase by its messages.
func parseBonnie(t *transcript, p bonniePhase) (pace, error) {
	if !t.cut {
		_, rest, _ := strings.Cut(t.String(), "\n"+bonnieFormat+",")
		line, _, _ := strings.Cut(bonnieFormat+","+rest, "\n")
		fields := strings.Split(line, ",")
		if len(fields) != bonnieColumns {
			return pace{}, fmt.Errorf("bonnie++ gave no line of CSV in format %s:\n%s", bonnieFormat, tail(t.String()))
		}
		if field := fields[p.column]; field != "+++++" {
			n, err := strconv.ParseFloat(field, 64)
			switch {
			case err != nil || !(n >= 0 && n < 1e15):
				return pace{}, fmt.Errorf("bonnie++ gave %q for %q", field, p.begin)
			case n == 0: // It rounds down.
				return pace{1 / p.unit, true}, nil
			}
			return pace{rate: n / p.unit}, nil
		}
	}
	took, finished := t.between(p.begin, p.end)
	return paceOf(p.amount, took, finished), nil
}

// parseSeconds reads a program's own timing.
func parseSeconds(out string) (float64, error) {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
	if err != nil || !(seconds > 0 && seconds <= toolLimit.Seconds()) {
		return 0, fmt.Errorf("%q is no number of seconds", tail(out))
	}
	return seconds, nil
}
