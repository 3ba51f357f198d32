package catalog

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
)

func TestALaterBucketIsNotTakenForDamage(t *testing.T) {
	b, err := codec.Marshal(struct {
		Format int
		Shards []string
	}{formats.Bucket + 1, []string{"of another type"}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := decodeBucket(b); err == nil || !strings.Contains(err.Error(), "this version of Shoal reads") {
		t.Errorf("got %v", err)
	}
}
