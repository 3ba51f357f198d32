package rules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheArchitectureNamesEveryInternalPackage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	folders, err := os.ReadDir(filepath.Join(root, "internal"))
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if name := "`internal/" + folder.Name() + "`"; folder.IsDir() && !strings.Contains(string(page), name) {
			t.Errorf("docs/architecture.md does not say what %s is for", name)
		}
	}
}
