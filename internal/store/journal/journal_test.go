package journal

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/rados"
)

const testBlocks = 8

// writeGroups wraps the ring, and returns its last groups and where they start.
func writeGroups(t testing.TB) (ring Ring, from Position, groups []Found) {
	ring = Ring{Device: crashdev.New(testBlocks * device.BlockSize), Blocks: testBlocks, Salt: 42}
	w := NewWriter(ring, Position{})
	for i, size := range []int{20_000, 1, 9000, 5000, 100, 100} {
		var g Group
		records := [][]byte{bytes.Repeat([]byte{byte(i)}, size), {}}
		g.Add(records[0])
		g.Add(records[1])
		if err := w.Commit(&g, nil); err != nil {
			t.Fatal(err)
		}
		groups = append(groups, Found{Records: records, End: w.Head(), Marked: i < 5})
	}
	return ring, groups[0].End, groups[1:]
}

func TestOnlyItsOwnSaltCounts(t *testing.T) {
	ring, _, _ := writeGroups(t)
	ring.Salt++
	if groups, err := Recover(ring, Position{}); err != nil || len(groups) > 0 {
		t.Fatalf("found %d groups of another journal, %v", len(groups), err)
	}
}

// Whatever bytes rot, at most the last group goes missing without an error.
func FuzzRecover(f *testing.F) {
	f.Add([]byte{})
	for block := range byte(testBlocks) {
		f.Add([]byte{block << 4, 20})
		f.Add([]byte{block << 4, 70})
	}
	f.Fuzz(func(t *testing.T, rot []byte) {
		ring, from, want := writeGroups(t)
		lastHeader := int64(want[len(want)-2].End.Block%testBlocks) * device.BlockSize
		markLost := false
		for ; len(rot) >= 2; rot = rot[2:] {
			off := (int64(rot[0])<<8 | int64(rot[1])) % ring.Device.Size()
			ring.Device.(*crashdev.Device).Rot(off)
			markLost = markLost || lastHeader <= off && off < lastHeader+headerSize
		}
		got, err := Recover(ring, from)
		if errors.Is(err, rados.Corrupt) {
			return
		}
		if err != nil || len(got) > len(want) || len(got) < len(want)-1 && !markLost {
			t.Fatalf("%d of %d groups, %v", len(got), len(want), err)
		}
		for i := range got {
			if !reflect.DeepEqual(got[i].Records, want[i].Records) || got[i].End != want[i].End || !markLost && got[i].Marked != want[i].Marked {
				t.Fatalf("group %d differs", i)
			}
		}
	})
}

func TestRecoverAcrossTheWrap(t *testing.T) {
	ring, from, want := writeGroups(t)
	if got, err := Recover(ring, from); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%d of %d groups, %v", len(got), len(want), err)
	}
}
