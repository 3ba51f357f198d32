// Package rules holds the tests of the module as a whole: that its public API, commands, JSON,
// routes, metrics, events, health checks and encoded fields stay as recorded, that the API is
// documented and the manual's links hold, and which package may import which.
package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/shoal-storage/shoal/"
	root   = "../.."
)

// source is one package, with the files of every platform. Packages of this module
// go by their folder, such as "rbd/nbd", and others by their import path.
type source struct {
	files, tests []*ast.File
	imports      []string // Of files.
}

var positions = token.NewFileSet()

// parseModule also tells the test cache which files the results depend on, since
// that does not see what the go command reads.
var parseModule = sync.OnceValues(func() (map[string]*source, error) {
	sources := map[string]*source{}
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == root:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(file, ".go"):
			return nil
		}
		f, err := parser.ParseFile(positions, file, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		name := path.Dir(strings.TrimPrefix(filepath.ToSlash(file), root+"/"))
		if sources[name] == nil {
			sources[name] = new(source)
		}
		s := sources[name]
		if strings.HasSuffix(file, "_test.go") {
			s.tests = append(s.tests, f)
			return nil
		}
		s.files = append(s.files, f)
		for _, spec := range f.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			if imported = strings.TrimPrefix(imported, module); !slices.Contains(s.imports, imported) {
				s.imports = append(s.imports, imported)
			}
		}
		return nil
	})
	return sources, err
})

func moduleSources(t *testing.T) map[string]*source {
	t.Helper()
	sources, err := parseModule()
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

func isInternal(name string) bool { return slices.Contains(strings.Split(name, "/"), "internal") }

// publicPackages lists what another module can import.
func publicPackages(t *testing.T) (names []string) {
	t.Helper()
	sources := moduleSources(t)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if files := sources[name].files; !isInternal(name) && len(files) > 0 && files[0].Name.Name != "main" {
			names = append(names, name)
		}
	}
	return names
}

// goList returns the lines that "go list" prints for some of the module's packages.
func goList(t *testing.T, names []string, flags ...string) []string {
	t.Helper()
	if testing.Short() {
		t.Skip("runs the go command")
	}
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, flags...)...)
	for _, name := range names {
		cmd.Args = append(cmd.Args, module+name)
	}
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return lines(out)
}

func lines(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}
