package index

import (
	"errors"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAStallIsCountedOnceAndTimedWhileItLasts(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	behind, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableAutomaticCompactions: true, L0StopWritesThreshold: neverStall})
	check(err)
	defer behind.Close()
	for range maxSublevels + 1 {
		check(errors.Join(behind.Set([]byte("k"), nil, nil), behind.Flush()))
	}
	d, paced := openTestDB(t, vfs.NewMem()), make(chan error, 1)
	go func() { paced <- d.pace(behind) }()
	var stats Stats
	for deadline := time.Now().Add(2 * time.Minute); stats.Stalled < 2*retryPause && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		stats, err = d.Stats()
		check(err)
	}
	check(errors.Join(behind.Compact(t.Context(), []byte("a"), []byte("z"), false), <-paced, d.pace(behind)))
	if after, err := d.Stats(); err != nil || stats.Stalled < 2*retryPause || after.Stalls != 1 {
		t.Errorf("got %+v, and then %+v, %v", stats, after, err)
	}
}
