package formats

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"strings"
	"testing"
)

func TestAllHasEveryConstant(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "formats.go", nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	var constants []*ast.Ident
	listed := map[string]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.ValueSpec:
			constants = append(constants, n.Names...)
		case *ast.CompositeLit:
			for _, e := range n.Elts {
				if name, ok := e.(*ast.Ident); ok {
					listed[name.Name] = true
				}
			}
		}
		return true
	})
	for _, c := range constants {
		if !listed[c.Name] {
			t.Errorf("All leaves out %s", c.Name)
		}
	}
}

func TestTheManualHasEveryVersion(t *testing.T) {
	text, err := os.ReadFile("../../docs/formats.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range All() {
		if row := fmt.Sprintf("\n| `%s` | %d |", f.Name, f.Version); !strings.Contains(string(text), row) {
			t.Errorf("docs/formats.md lacks the row %q", row)
		}
	}
}
