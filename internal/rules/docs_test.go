package rules

import (
	"go/ast"
	"go/doc"
	"slices"
	"testing"
)

func TestEveryExportedNameHasAComment(t *testing.T) {
	for _, name := range publicPackages(t) {
		files := moduleSources(t)[name].files
		if !slices.ContainsFunc(files, func(f *ast.File) bool { return f.Doc != nil }) {
			t.Errorf("package %s has no comment", name)
		}
		for _, f := range files {
			for _, decl := range f.Decls {
				for _, id := range uncommented(decl) {
					if id.IsExported() {
						t.Errorf("%v: %s has no comment", positions.Position(id.Pos()), id.Name)
					}
				}
			}
		}
	}
}

// uncommented lets the comment of a group stand for all its names.
func uncommented(decl ast.Decl) (names []*ast.Ident) {
	switch d := decl.(type) {
	case *ast.FuncDecl:
		if d.Doc == nil && (d.Recv == nil || isExportedType(d.Recv.List[0].Type)) {
			names = append(names, d.Name)
		}
	case *ast.GenDecl:
		if d.Doc != nil {
			return nil
		}
		for _, spec := range d.Specs {
			if s, ok := spec.(*ast.TypeSpec); ok && s.Doc == nil {
				names = append(names, s.Name)
			}
			if s, ok := spec.(*ast.ValueSpec); ok && s.Doc == nil && s.Comment == nil {
				names = append(names, s.Names...)
			}
		}
	}
	return names
}

func isExportedType(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if id, ok := node.(*ast.Ident); ok {
			return id.IsExported()
		}
	}
	return false
}

func TestEveryPublicPackageHasAnExampleThatRuns(t *testing.T) {
	for _, name := range publicPackages(t) {
		if !slices.ContainsFunc(doc.Examples(moduleSources(t)[name].tests...), func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("package %s has no example with an Output comment", name)
		}
	}
}
