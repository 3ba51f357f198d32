package pg

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// OSDs of other releases send these bytes. The file has a line for each sample.
func TestMessagesAreFixed(t *testing.T) {
	text, err := os.ReadFile("testdata/messages.hex")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Fields(string(text))
	for i, s := range samples() {
		id := rados.PGID{Pool: 300}
		if got := hex.EncodeToString(Encode(nil, id, s.msg)); i >= len(want) || got != want[i] {
			t.Errorf("line %d, a %T, is now %s", i+1, s.msg, got)
		}
	}
}
