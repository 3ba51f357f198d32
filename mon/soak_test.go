//go:build soak

package mon

import (
	"context"
	"os"
	"path/filepath"
	"testing"
)

func TestSoakStoreStaysBoundedWhileAnOSDIsAway(t *testing.T) {
	c := layOut(t, 1)
	c.ctx = context.WithoutCancel(c.ctx)
	check(t, Format(Config{Dir: c.MonDir(0)}))
	c.mons[0] = ok(Start(c.ctx, Config{Dir: c.MonDir(0)}))(t)

	const limit = 24 << 20
	var most int64
	stayAway(c, 200_000, func() {
		var size int64
		for _, table := range ok(filepath.Glob(filepath.Join(c.MonDir(0), storeDir, "*.sst")))(t) {
			if info, err := os.Stat(table); err == nil { // A compaction may just have removed it.
				size += info.Size()
			}
		}
		most = max(most, size)
	})
	if t.Logf("the tables took at most %d KiB", most>>10); most > limit {
		t.Errorf("the limit is %d KiB", limit>>10)
	}
}

func TestSoakDamageToTheStoresFiles(t *testing.T) {
	tryDamage(t, func(_ string, size int) (places []int) {
		for at := range size {
			if at < 48 || at >= size-48 || at%(size/16) == 0 {
				places = append(places, at)
			}
		}
		return places
	})
}
