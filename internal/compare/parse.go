//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// work is what a tool says that it has done.
type work struct {
	Ops     int64   `json:"ops"`
	Seconds float64 `json:"seconds"`
}

func (w work) rate() float64 { return float64(w.Ops) / w.Seconds }

func (w work) since(earlier work) work { return work{w.Ops - earlier.Ops, w.Seconds - earlier.Seconds} }

func (w work) valid() bool { return w.Ops > 0 && w.Seconds > 0 }

func parseShoalBench(out string) (work, error) {
	var w work
	if err := json.Unmarshal([]byte(out), &w); err != nil || !w.valid() {
		return work{}, fmt.Errorf("shoal bench gave no figure:\n%s", tail(out))
	}
	return w, nil
}

var (
	radosOps     = regexp.MustCompile(`(?m)^Total (?:writes|reads) made:\s+(\d+)$`)
	radosSeconds = regexp.MustCompile(`(?m)^Total time run:\s+([\d.]+)$`)
	cleanPGs     = regexp.MustCompile(`^(\d+) pgs: (\d+) active\+clean;`)
	peakResident = regexp.MustCompile(`(?m)^VmHWM:\s+(\d+) kB$`)
)

// number is what a pattern's first group finds, or else zero.
func number(pattern *regexp.Regexp, text string) float64 {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	return n
}

func parseRadosBench(out string) (work, error) {
	w := work{int64(number(radosOps, out)), number(radosSeconds, out)}
	if !w.valid() {
		return work{}, fmt.Errorf("rados bench gave no figure:\n%s", tail(out))
	}
	return w, nil
}

// allClean reads the output of "ceph pg stat", which leaves out a new pool at first.
func allClean(stat string, least int) bool {
	match := cleanPGs.FindStringSubmatch(stat)
	return match != nil && match[1] == match[2] && number(cleanPGs, stat) >= float64(least)
}

// parsePeak reads /proc/PID/status, and gives MiB.
func parsePeak(status string) (float64, error) {
	peak := number(peakResident, status)
	if peak == 0 {
		return 0, errors.New("the process has exited")
	}
	return peak / kib, nil
}

// readFio calls report with each of fio's JSON reports, which count from the
// start of the job. Engines print notes of their own among them.
func readFio(r io.Reader, report func(work)) error {
	type direction struct {
		Ops    int64 `json:"total_ios"`
		Millis int64 `json:"runtime"`
	}
	var text strings.Builder
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		if lines.Text() == "{" {
			text.Reset()
		}
		text.Write(lines.Bytes())
		if lines.Text() != "}" {
			continue
		}
		var all struct {
			Jobs []struct {
				Error       int
				Read, Write direction
			}
		}
		if err := json.Unmarshal([]byte(text.String()), &all); err != nil {
			return fmt.Errorf("reading fio's report: %w", err)
		}
		if len(all.Jobs) != 1 {
			return fmt.Errorf("fio reported %d groups of jobs, and not one", len(all.Jobs))
		}
		job := all.Jobs[0]
		if job.Error != 0 {
			return fmt.Errorf("fio reported error %d", job.Error)
		}
		report(work{job.Read.Ops + job.Write.Ops, float64(max(job.Read.Millis, job.Write.Millis)) / 1000})
	}
	return lines.Err()
}
