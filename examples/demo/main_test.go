package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	data := make([]byte, 9<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	path := filepath.Join(dir, "file")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), &out, path); err != nil {
		t.Fatal(err)
	}
	if want := fmt.Sprintf("read    sha256 %x", sha256.Sum256(data)); !strings.Contains(out.String(), want) {
		t.Errorf("the demo did not print %q:\n%s", want, &out)
	}
	_, healing, _ := strings.Cut(out.String(), "Wrote 100 more objects")
	for _, want := range []string{"health warn", "health ok    PGs: ", "has healed", "sound and equal"} {
		if !strings.Contains(healing, want) {
			t.Errorf("the demo did not print %q:\n%s", want, &out)
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) != 1 {
		t.Errorf("the demo left %v (%v)", left, err)
	}
}
