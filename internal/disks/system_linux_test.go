package disks

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/moby/sys/mountinfo"
)

func TestMountsAreFoundOrReportedUnknown(t *testing.T) {
	sys := t.TempDir()
	if err := os.CopyFS(sys, fstest.MapFS{
		"dev": {Data: []byte("8:16\n")}, "size": {Data: []byte("2048\n")},
		"sdb1/dev": {Data: []byte("8:17\n")}, "sdb1/partition": {Data: []byte("1\n")},
	}); err != nil {
		t.Fatal(err)
	}
	for number, want := range map[string]string{"8:16": "mounted on /my data", "8:17": "mounted on /my data through sdb1", "8:1": ""} {
		var d Disk
		err := d.describeDevice(sys, func(f mountinfo.FilterFunc) ([]*mountinfo.Info, error) {
			return mountinfo.GetMountsFromReader(strings.NewReader("36 35 "+number+` / /my\040data rw - ext4 /dev/x rw`), f)
		})
		if err != nil || d.InUse != want {
			t.Errorf("with %s mounted: %q and %v", number, d.InUse, err)
		}
	}

	var d Disk
	err := d.describeDevice(sys, func(mountinfo.FilterFunc) ([]*mountinfo.Info, error) { return nil, fs.ErrNotExist })
	if err == nil || errors.Is(err, fs.ErrNotExist) || d.Size != 1<<20 {
		t.Errorf("without a table of mounts: %d bytes and %v", d.Size, err)
	}
}
