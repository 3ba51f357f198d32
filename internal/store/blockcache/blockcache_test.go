package blockcache

import (
	"bytes"
	"testing"

	"github.com/shoal-storage/shoal/internal/store/device"
)

func TestKeepsWhatIsUsed(t *testing.T) {
	c, got := New(ways*device.BlockSize), make([]byte, 2)
	has := func(addr uint64) bool { return c.Get(addr, device.BlockSize-1, got) && got[0] == byte(addr) }
	for addr := uint64(1); addr < 100; addr++ {
		c.Put(addr, bytes.Repeat([]byte{byte(addr)}, device.BlockSize))
		if !has(addr) || !has(1) || addr > ways && has(addr-ways+1) {
			t.Fatalf("after block %d, the wrong ones are kept", addr)
		}
	}
	if c.Drop(98, 2); has(98) || has(99) || !has(97) {
		t.Fatal("the wrong blocks were dropped")
	}
}
