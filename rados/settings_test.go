package rados

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestSetSetting(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        Settings
		shown       string
	}{
		{"recovery_limit", "50M", Settings{RecoveryLimit: 50 << 20}, "50MiB/s"},
		{"recovery-limit", " 1.5 GiB/s\r\n", Settings{RecoveryLimit: 1536 << 20}, "1536MiB/s"},
		{"scrub_limit", "4096", Settings{ScrubLimit: 4096}, "4KiB/s"},
		{"scrub_limit", "Unlimited", Settings{}, "unlimited"},
		{"trim_limit", "2G", Settings{TrimLimit: 2 << 30}, "2GiB/s"},
		{"scrub_interval", "7 days", Settings{ScrubInterval: 7 * day}, "7d"},
		{"scrub_interval", "1.5d30m", Settings{ScrubInterval: 36*time.Hour + 30*time.Minute}, "1d12h30m"},
		{"out_after", "90s", Settings{OutAfter: 90 * time.Second}, "1m30s"},
		{"slow_ping", "80 ms", Settings{SlowPing: 80 * time.Millisecond}, "80ms"},
		{"out_after", "Never", Settings{}, "never"},
	} {
		var s Settings
		if err := s.Set(c.name, c.value); err != nil || s != c.want {
			t.Errorf("%s = %q gave %+v, %v", c.name, c.value, s, err)
		}
		for _, got := range s.List() {
			if got.Name == strings.ReplaceAll(c.name, "-", "_") && got.Value != c.shown {
				t.Errorf("%s = %q is shown as %q, want %q", c.name, c.value, got.Value, c.shown)
			}
		}
	}
}

func TestBadSettingsChangeNothing(t *testing.T) {
	for _, c := range [][3]string{
		{"recovery_limt", "1M", `did you mean "recovery_limit"`},
		{"colour", "red", "the settings are recovery_limit, scrub_limit"},
		{"recovery_limit", "100", "add a unit"},
		{"recovery_limit", "-1M", "negative"},
		{"recovery_limit", "0", "cannot be zero"},
		{"scrub_limit", "0MiB/s", "cannot be zero"},
		{"out_after", "0s", "cannot be zero"},
		{"scrub_interval", "0", "cannot be zero"},
		{"scrub_limit", "fast", "not a size"},
		{"trim_limit", "-1G", "negative"},
		{"out_after", "600", "a number and a unit"},
		{"out_after", "", "not a length of time"},
		{"out_after", "-5m", "negative"},
		{"scrub_interval", "999999h", "too long"},
	} {
		s := DefaultSettings()
		if err := s.Set(c[0], c[1]); !errors.Is(err, Invalid) || !strings.Contains(err.Error(), c[2]) || s != DefaultSettings() {
			t.Errorf("%s = %q gave %+v, %v; want %q", c[0], c[1], s, err, c[2])
		}
	}
}

// FuzzSetSetting checks that what is accepted is valid, and is shown as text that gives it back.
func FuzzSetSetting(f *testing.F) {
	for _, seed := range []string{"1.5G/s", "9999d23h59m59.5s", "1ns", "never", "8191P"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for i, setting := range new(Settings).List() {
			var s, back Settings
			if s.Set(setting.Name, value) != nil {
				continue
			}
			negative := min(s.RecoveryLimit, s.ScrubLimit, s.TrimLimit) < 0 || min(s.ScrubInterval, s.OutAfter, s.SlowPing) < 0
			if err := back.Set(setting.Name, s.List()[i].Value); err != nil || back != s || negative {
				t.Errorf("%s = %q gave %+v, and then %+v, %v", setting.Name, value, s, back, err)
			}
		}
	})
}
