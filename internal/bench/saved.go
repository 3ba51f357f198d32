package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxSaved  = 8 << 20
	zstdMagic = "\x28\xb5\x2f\xfd"
	maxFigure = 1e18
)

// ReadReport reads a saved run, also as an editor or a shell has saved it again.
func ReadReport(r io.Reader) (*Report, error) {
	const advice = `; a run is saved with --save FILE or --json`
	raw, err := io.ReadAll(io.LimitReader(r, maxSaved+1))
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("it is not text: %w"+advice, err)
	}
	text = bytes.TrimSpace(text)
	switch {
	case bytes.HasPrefix(raw, []byte(zstdMagic)) || bytes.HasPrefix(text, []byte(opLogHeader[:20])):
		return nil, errors.New("it is compressed, or a CSV of ops, and not a saved run" + advice)
	case len(raw) > maxSaved:
		return nil, errors.New("it is too large to be a saved run" + advice)
	case len(text) == 0:
		return nil, errors.New("it is empty" + advice)
	case text[0] != '{':
		return nil, errors.New("it is not a saved run" + advice)
	}
	var head struct {
		Format int `json:"shoal_bench"`
	}
	switch err := json.NewDecoder(bytes.NewReader(text)).Decode(&head); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it is cut short; copy it again, or repeat the run")
	case err != nil:
		return nil, fmt.Errorf("it is damaged, or not a saved run: %w", err)
	case head.Format == 0:
		return nil, errors.New("it is JSON, but not a saved run" + advice)
	case head.Format != reportFormat:
		return nil, fmt.Errorf("it has format %d, and this shoal reads format %d; use the version that saved it", head.Format, reportFormat)
	}
	report := new(Report)
	if err = json.Unmarshal(text, report); err == nil {
		err = report.check()
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return report, nil
}

func inRange(figures ...float64) bool {
	return !slices.ContainsFunc(figures, func(x float64) bool { return x < 0 || x > maxFigure || x != 0 && x < 1/maxFigure })
}

func (f Figures) sound() bool {
	l := f.Latency
	return inRange(float64(f.Ops), f.OpsPerSecond, f.BytesPerSecond, float64(f.Errors), float64(f.Mismatches),
		l.Mean, l.P50, l.P90, l.P95, l.P99, l.P999, l.Max)
}

func (r *Report) check() error {
	sound := r.sound() && r.Load != "" && r.Seconds > 0 && r.Interval > 0 && inRange(r.Seconds, r.Interval, float64(r.Size), float64(r.MaxSize))
	var (
		seen        [numOps]bool
		ops, failed int64
	)
	for _, o := range r.ByOp {
		op := slices.Index(opNames[:], o.Op)
		if op < 0 || seen[op] {
			return fmt.Errorf("op %q is unknown, or comes twice", o.Op)
		}
		seen[op], ops, failed = true, ops+o.Ops, failed+o.Errors
		sound = sound && o.sound() && len(o.Timeline) <= maxPoints
		for _, p := range o.Timeline {
			sound = sound && inRange(float64(p.Ops), float64(p.Bytes), float64(p.Errors), p.Mean, p.Max)
		}
	}
	for _, g := range r.Generators {
		sound = sound && g.sound()
	}
	if !sound {
		return errors.New("a figure is missing or out of range")
	}
	if ops != r.Ops || failed != r.Errors {
		return errors.New("its ops do not add up to its total")
	}
	return nil
}
