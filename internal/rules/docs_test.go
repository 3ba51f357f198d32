package rules

import (
	"go/ast"
	"go/doc"
	"regexp"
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
				for _, id := range slices.Concat(uncommented(decl), uncommentedFields(decl)) {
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

// uncommentedFields looks at exported types. An embedded field has its type's comment.
func uncommentedFields(decl ast.Decl) (names []*ast.Ident) {
	d, ok := decl.(*ast.GenDecl)
	if !ok {
		return nil
	}
	for _, spec := range d.Specs {
		if s, ok := spec.(*ast.TypeSpec); ok && s.Name.IsExported() {
			for node := range ast.Preorder(s.Type) {
				if st, ok := node.(*ast.StructType); ok {
					names = append(names, uncommentedIn(st)...)
				}
			}
		}
	}
	return names
}

var identifier = regexp.MustCompile(`\w+`)

// uncommentedIn lets a comment above a run of adjacent fields stand for those that it names.
func uncommentedIn(st *ast.StructType) (names []*ast.Ident) {
	var named []string
	var lastLine int
	for _, field := range st.Fields.List {
		if positions.Position(field.Pos()).Line > lastLine+1 { // After a blank line or a comment.
			named = identifier.FindAllString(field.Doc.Text(), -1)
		}
		lastLine = positions.Position(field.End()).Line
		for _, id := range field.Names {
			if field.Doc == nil && field.Comment == nil && !slices.Contains(named, id.Name) {
				names = append(names, id)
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
