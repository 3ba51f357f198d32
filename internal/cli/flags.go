package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
)

// The flag types refuse zero, which further down would stand for a default.

type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string { return time.Duration(*d).String() }

func (d *duration) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time above zero, such as 500ms, 30s, 5m or 7d", text)
	}
	*d = duration(parsed)
	return nil
}

// age is a duration that may be zero.
type age struct{ *duration }

func (a age) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time, such as 0, 500ms, 30s or 5m", text)
	}
	*a.duration = duration(parsed)
	return nil
}

// parseDuration also takes a bare number as seconds, and whole days as settings do.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	} else if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 32); err == nil {
		text = fmt.Sprint(24*days, "h")
	}
	return time.ParseDuration(text)
}

type number int

func (n *number) Type() string { return "N" }

func (n *number) String() string { return strconv.Itoa(int(*n)) }

func (n *number) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 10, 32)
	if err != nil || parsed < 1 {
		return fmt.Errorf("%q is not a whole number from 1 to %d", text, math.MaxInt32)
	}
	*n = number(parsed)
	return nil
}

type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0" // Which help knows not to show as a default.
	}
	return units.Size(*s).String()
}

func (s *size) Set(text string) error {
	parsed, err := units.Parse(text)
	if err != nil {
		return err
	}
	if parsed == 0 {
		return fmt.Errorf("%q is not a size above zero, such as 4k or 1.5G", text)
	}
	*s = size(parsed)
	return nil
}

type choice[T ~string] struct {
	value   *T
	options []string
}

func (c choice[T]) Type() string { return strings.Join(c.options, "|") }

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.options, text) {
		return fmt.Errorf("%q is not %s", text, strings.Join(c.options, " or "))
	}
	*c.value = T(text)
	return nil
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, options ...T) {
	c := choice[T]{value: value}
	for _, option := range options {
		c.options = append(c.options, string(option))
	}
	cmd.Flags().Var(c, name, usage)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.options, cobra.ShellCompDirectiveNoFileComp))
}

type percent float64

func (p *percent) Type() string { return "percent" }

func (p *percent) String() string { return fmt.Sprint(float64(*p)) }

func (p *percent) Set(text string) error {
	parsed, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if within := parsed > 0 && parsed <= 100; err != nil || !within {
		return fmt.Errorf("%q is not a percentage above 0 and up to 100, such as 5%%", text)
	}
	*p = percent(parsed)
	return nil
}
