package rules

import (
	"go/ast"
	exact "go/constant"
	"go/types"
	"os"
	"strings"
	"testing"
)

func TestEventKindsAreAsRecorded(t *testing.T) {
	holdNames(t, namesOfType(t, "internal/monstate", "eventKind"), "api/events.txt", "docs/monitoring.md")
}

func TestHealthChecksAreAsRecorded(t *testing.T) {
	holdNames(t, namesOfType(t, "mon", "checkName"), "api/checks.txt", "docs/failures.md")
}

func holdNames(t *testing.T, names []string, file, page string) {
	holdToRecord(t, file, names)
	text, err := os.ReadFile(root + "/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if !strings.Contains(string(text), "`"+name+"`") {
			t.Errorf("%s does not have %s", page, name)
		}
	}
}

// namesOfType lists the constants that a package passes, or puts in a table, as a string type of
// its own. It goes by uses and not by declarations, so that a name goes with its last use.
func namesOfType(t *testing.T, pkg, typeName string) (names []string) {
	files, info := moduleSources(t)[pkg].files, &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	config := types.Config{Importer: declarations{moduleSources(t), map[string]*types.Package{}}, Error: func(error) {}}
	checked, _ := config.Check(module+pkg, positions, files, info) // Errors come of foreign packages.
	found := checked.Scope().Lookup(typeName)
	if found == nil {
		t.Fatalf("there is no type %s.%s", pkg, typeName)
	}
	use := func(as types.Type, e ast.Expr) {
		_, computed := e.(*ast.BinaryExpr)
		switch value := info.Types[e].Value; {
		case as != found.Type():
		case value != nil:
			names = append(names, exact.StringVal(value))
		case computed || info.TypeOf(e) != as:
			t.Errorf("%v: this %s is no constant", positions.Position(e.Pos()), typeName)
		}
	}
	for _, f := range files {
		for node := range ast.Preorder(f) {
			switch n := node.(type) {
			case *ast.CallExpr:
				if callee := info.Types[n.Fun]; callee.IsType() {
					use(callee.Type, n.Args[0])
				} else if sig, ok := callee.Type.(*types.Signature); ok {
					for i := range min(len(n.Args), sig.Params().Len()) {
						use(sig.Params().At(i).Type(), n.Args[i])
					}
				}
			case *ast.CompositeLit:
				for _, e := range n.Elts {
					if field, ok := e.(*ast.KeyValueExpr); ok {
						e = field.Value
					}
					use(info.TypeOf(e), e)
				}
			}
		}
	}
	return names
}
