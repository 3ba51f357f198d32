package rules

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"
)

func TestAPIIsAsRecorded(t *testing.T) {
	public := publicPackages(t)
	compiled := map[string]string{}
	for _, line := range goList(t, public, "-export", "-f", "{{.ImportPath}} {{.Export}}") {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var present []string
	for _, name := range public {
		pkg, err := loader.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		s := surfaceOf(pkg)
		for _, feature := range s.leaks {
			t.Errorf("users cannot name a type in: %s", feature)
		}
		present = append(present, s.features...)
	}
	holdToRecord(t, "api/go.txt", present)
}

// hidden imports any path as a package that has one type, T.
type hidden struct{}

func (hidden) Import(path string) (*types.Package, error) { return check(path, "type T int") }

func check(path, text string) (*types.Package, error) {
	positions := token.NewFileSet()
	f, err := parser.ParseFile(positions, "p.go", "package p;"+text, 0)
	if err != nil {
		return nil, err
	}
	return (&types.Config{Importer: hidden{}}).Check(path, positions, []*ast.File{f}, nil)
}

func surfaceOfText(t *testing.T, text string) *surface {
	t.Helper()
	pkg, err := check("p", text)
	if err != nil {
		t.Fatal(err)
	}
	return surfaceOf(pkg)
}

func TestOnlyBreakingChangesLoseAFeature(t *testing.T) {
	const sealed = "type I interface{ m() }; type T int;"
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F() {}", "", true},
		{"func F(int) {}", "func F(int64) {}", true},
		{"func F() {}", "func F(...int) {}", true},
		{"func F(...int) {}", "func F([]int) {}", true},
		{"func F(<-chan int) {}", "func F(chan<- int) {}", true},
		{"const C = 1", "const C = 2", true},
		{"const C = 1", "const C int = 1", true},
		{"var V error", "var V string", true},
		{"type T int32", "type T int64", true},
		{"type T = int", "type T int", true},
		{"type T struct{ A, B int }", "type T struct{ A int }", true},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", true},
		{"type T struct{ A int }", "type T struct{ A int; B []int }", true},
		{"type t struct{ A int }; type T struct{ t }", "type T struct{}", true},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		{"type I interface{ A() }", "type I interface{ A(); B() }", true},
		{"type I interface{ A() }", "type I interface{ A(); b() }", true},
		{sealed + "func (T) m() {}", sealed, true},

		{"func F(a int, f func(b int)) {}", "func F(x int, g func(y int)) {}", false},
		{"type T struct{ A int }", "type T struct{ B, A, c int }; func (T) M() {}", false},
		{"type I interface{ m() }", "type I interface{ m(); A() }", false},
		{"type a struct{}; type O func(*a)", "type b int; type O func(*b)", false},
	} {
		lost := without(surfaceOfText(t, c.before).features, surfaceOfText(t, c.after).features)
		if breaks := len(lost) > 0; breaks != c.breaks {
			t.Errorf("from %s to %s loses %q", c.before, c.after, lost)
		}
	}
}

func TestTypesThatUsersCannotNameAreFound(t *testing.T) {
	const header = `import in "m/internal/p"; import out "m/p"; type t int; var _ in.T; var _ out.T;`
	for text, leaks := range map[string]int{
		"func F(map[string][]*in.T) {}":   1,
		"type S struct{ A t; B in.T }":    2,
		"type A = in.T":                   1,
		"type O func(*in.T)":              1,
		"var V struct{ A in.T }":          1,
		"type O func(*t)":                 0,
		"type S struct{ a t; B []out.T }": 0,
	} {
		if got := surfaceOfText(t, header+text).leaks; len(got) != leaks {
			t.Errorf("%s: found %q, want %d", text, got, leaks)
		}
	}
}
