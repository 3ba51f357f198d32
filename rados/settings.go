package rados

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
)

const (
	day = 24 * time.Hour

	// minLimit catches a forgotten unit, which would all but stop recovery.
	minLimit = 1 << 10
)

// Settings are what an admin can change while the cluster runs.
type Settings struct {
	RecoveryLimit int64         // Bytes a second that one OSD takes in to catch up. Zero is no limit.
	ScrubLimit    int64         // Bytes a second that the PGs led by one OSD verify. Zero is no limit.
	TrimLimit     int64         // Bytes a second of old versions that one OSD drops after snapshots are removed. Zero is no limit.
	ScrubInterval time.Duration // Between scrubs of a pool. Zero is never.
	OutAfter      time.Duration // How long an OSD is down before it is marked out. Zero is never.
	SlowPing      time.Duration // How long an OSD's pings must take before it may be marked slow. Zero is never.
	Balancer      bool          // The monitors even out the OSDs.
	RemoteMetrics bool          // Daemons serve their metrics on their own addresses, and not only on loopback.
}

// DefaultSettings returns the settings of a new cluster.
func DefaultSettings() Settings {
	return Settings{
		RecoveryLimit: 100 << 20, ScrubLimit: 64 << 20, TrimLimit: 4 << 30,
		ScrubInterval: 7 * day, OutAfter: 10 * time.Minute, SlowPing: 30 * time.Millisecond, Balancer: true,
	}
}

// Setting is one of the Settings as text.
type Setting struct {
	Name    string `json:"name"`    // As Set takes it: "scrub_interval".
	Value   string `json:"value"`   // Set takes it back.
	Default string `json:"default"` // The Value in DefaultSettings.
	Help    string `json:"help"`    // What it governs, in a phrase.
}

type settingField struct {
	name, help string
	value      interface {
		fmt.Stringer
		set(text string) error
	}
}

func (s *Settings) fields() []settingField {
	return []settingField{
		{"recovery_limit", "bytes a second that one OSD takes in to catch up", (*limit)(&s.RecoveryLimit)},
		{"scrub_limit", "bytes a second that the PGs led by one OSD verify", (*limit)(&s.ScrubLimit)},
		{"trim_limit", "bytes a second of old versions that one OSD drops after snapshots are removed", (*limit)(&s.TrimLimit)},
		{"scrub_interval", "time from one scrub of a pool to the next", (*period)(&s.ScrubInterval)},
		{"out_after", "how long an OSD is down before its copies are made elsewhere", (*period)(&s.OutAfter)},
		{"slow_ping", "how long an OSD's pings must take before it may be marked slow", (*period)(&s.SlowPing)},
		{"balancer", "whether copies and primaries are moved to even out the OSDs", (*toggle)(&s.Balancer)},
		{"remote_metrics", "whether daemons serve metrics to other machines, which need no key", (*toggle)(&s.RemoteMetrics)},
	}
}

// List returns every setting by name.
func (s *Settings) List() (list []Setting) {
	defaults := new(DefaultSettings()).fields()
	for i, f := range s.fields() {
		list = append(list, Setting{Name: f.name, Value: f.value.String(), Default: defaults[i].value.String(), Help: f.help})
	}
	return list
}

// Set changes the setting that List calls name. A limit is a size such as
// "50MiB" or "50MiB/s", or "unlimited". A time is such as "90s", "10m" or "7d",
// or "never". Its errors match Invalid.
func (s *Settings) Set(name, value string) error {
	var names []string
	for _, f := range s.fields() {
		if names = append(names, f.name); f.name != strings.ReplaceAll(name, "-", "_") {
			continue
		}
		text := strings.TrimSpace(value)
		if len(text) > 64 {
			return Errorf(Invalid, "%s: the value %.20q... is too long", f.name, text)
		}
		if err := f.value.set(text); err != nil {
			return Errorf(Invalid, "%s: %v", f.name, err)
		}
		return nil
	}
	hint := suggest.Hint(name, names)
	if hint == "" {
		hint = "; the settings are " + strings.Join(names, ", ")
	}
	return Errorf(Invalid, "there is no setting %.64q%s", name, hint)
}

// toggle is on or off.
type toggle bool

func (t *toggle) String() string {
	if *t {
		return "on"
	}
	return "off"
}

func (t *toggle) set(text string) error {
	switch strings.ToLower(text) {
	case "on", "true", "yes":
		*t = true
	case "off", "false", "no":
		*t = false
	default:
		return fmt.Errorf(`%q is neither "on" nor "off"`, text)
	}
	return nil
}

// limit is a rate in bytes a second.
type limit int64

func (l *limit) String() string {
	if *l == 0 {
		return "unlimited"
	}
	return units.Size(*l).String() + "/s"
}

func (l *limit) set(text string) error {
	if slices.Contains([]string{"unlimited", "none"}, strings.ToLower(text)) {
		*l = 0
		return nil
	}
	n, err := units.Parse(strings.TrimSuffix(text, "/s"))
	switch {
	case err != nil:
		return fmt.Errorf(`%w (or "unlimited")`, err)
	case n == 0:
		return errors.New(`a limit cannot be zero; write "unlimited" for none, or 1KiB to all but pause the work`)
	case n < minLimit:
		return fmt.Errorf("%d bytes a second is next to nothing; add a unit, as in %dMiB", n, n)
	}
	*l = limit(n)
	return nil
}

// period is a time.Duration that also knows days.
type period time.Duration

var daysPattern = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(?:ays?)?(\d.*)?$`)

func (p *period) String() string {
	d, text := time.Duration(*p), ""
	if d == 0 {
		return "never"
	}
	for _, u := range []struct {
		length time.Duration
		name   string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= u.length {
			text, d = fmt.Sprintf("%s%d%s", text, int64(d/u.length), u.name), d%u.length
		}
	}
	if d > 0 {
		text += d.String()
	}
	return text
}

func (p *period) set(text string) error {
	s := strings.ReplaceAll(text, " ", "")
	if slices.Contains([]string{"never", "off"}, strings.ToLower(s)) {
		*p = 0
		return nil
	}
	if m := daysPattern.FindStringSubmatch(s); m != nil {
		days, _ := strconv.ParseFloat(m[1], 64) // The pattern admits only decimals.
		s = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + m[2]
	}
	d, err := time.ParseDuration(s)
	switch {
	case err != nil:
		return fmt.Errorf(`%q is not a length of time; write a number and a unit, as in 90s, 10m, 12h or 7d, or "never"`, text)
	case d < 0:
		return fmt.Errorf("%q is negative", text)
	case d == 0:
		return errors.New(`a time cannot be zero; write "never", or a short one such as 1s`)
	case d >= 10000*day:
		return fmt.Errorf(`%q is too long; write "never"`, text)
	}
	*p = period(d)
	return nil
}
