package rescue

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/control"
)

var sample = control.Backup{CA: "ca\n", State: []byte("state\n"), Index: 7, Term: 3, Taken: 1}

func encoded(tb testing.TB) []byte {
	data, err := EncodeBackup(sample)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestBackupIsWholeOrRefused(t *testing.T) {
	data := encoded(t)
	if got, err := ReadBackup(bytes.NewReader(data)); err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("read %+v, %v", got, err)
	}
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 4
		for _, bad := range [][]byte{data[:i], flipped} {
			if _, err := ReadBackup(bytes.NewReader(bad)); err == nil {
				t.Fatalf("accepted damage at byte %d", i)
			}
		}
	}
	newer := slices.Clone(data)
	newer[len(backupMagic)]++
	for want, bad := range map[string][]byte{
		"not a backup": []byte("monitors = []\n"), "newer shoal": newer, "copied as text": bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")),
	} {
		if _, err := ReadBackup(bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzReadBackup(f *testing.F) {
	f.Add(encoded(f))
	f.Add([]byte(backupMagic))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := ReadBackup(bytes.NewReader(data)); err == nil && !reflect.DeepEqual(b, sample) {
			t.Errorf("accepted %+v", b)
		}
	})
}
