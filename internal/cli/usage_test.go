package cli

import (
	"testing"
	"time"
)

func TestLengthsOfTime(t *testing.T) {
	// Zero stands for a refusal.
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "0.5": 500 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour,
		"0": 0, "0d": 0, "-1d": 0, "d": 0, "": 0, "4000000000d": 0, "NaN": 0,
	} {
		var got duration
		if err := got.Set(text); time.Duration(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %v, %v; want %v", text, &got, err, want)
		}
	}
	least := duration(time.Second)
	if err := (age{&least}).Set("0"); err != nil || least != 0 {
		t.Errorf("an age of 0 gives %v, %v", &least, err)
	}
	if (age{&least}).Set("-1s") == nil {
		t.Error("a negative age is accepted")
	}
}
