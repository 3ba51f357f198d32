package rules

import (
	"go/ast"
	"go/token"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// These read the source, since a daemon shows some routes and series only in some states.

// shipped visits each node of the packages that the program links.
func shipped(t *testing.T, visit func(pkg string, node ast.Node)) {
	t.Helper()
	for _, pkg := range slices.Sorted(maps.Keys(reach(t, patterns{"cmd/shoal"}, nil))) {
		for _, f := range moduleSources(t)[pkg].files {
			for node := range ast.Preorder(f) {
				visit(pkg, node)
			}
		}
	}
}

// constant evaluates literals, a package's own constants, and sums of those.
func constant(s *source, expr ast.Expr) (text string, ok bool) {
	switch e := expr.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(e.Value)
		return text, err == nil
	case *ast.BinaryExpr:
		left, leftOK := constant(s, e.X)
		right, rightOK := constant(s, e.Y)
		return left + right, leftOK && rightOK && e.Op == token.ADD
	case *ast.Ident:
		for _, f := range s.files {
			for _, decl := range f.Decls {
				if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.CONST {
					for _, spec := range d.Specs {
						if v := spec.(*ast.ValueSpec); v.Names[0].Name == e.Name && len(v.Values) > 0 {
							return constant(s, v.Values[0])
						}
					}
				}
			}
		}
	}
	return "", false
}

// methodCall gives an empty name for any other node.
func methodCall(node ast.Node) (name string, args []ast.Expr) {
	if call, ok := node.(*ast.CallExpr); ok {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok {
			return method.Sel.Name, call.Args
		}
	}
	return "", nil
}

func TestRoutesAreAsRecorded(t *testing.T) {
	servers := map[string]string{"internal/metrics": "daemons", "internal/dashboard": "dashboard", "internal/cli": "$SHOAL_PPROF"}
	var present []string
	shipped(t, func(pkg string, node ast.Node) {
		s := moduleSources(t)[pkg]
		method, args := methodCall(node)
		switch {
		case method == "NewServeMux" && servers[pkg] == "":
			t.Errorf("%v serves HTTP, and its routes are not recorded", positions.Position(node.Pos()))
		case servers[pkg] != "" && (method == "Handle" || method == "HandleFunc"):
			pattern, ok := constant(s, args[0])
			if !ok {
				t.Errorf("%v: the route is no constant", positions.Position(node.Pos()))
			}
			if strings.Contains(pattern, " ") || pkg != "internal/dashboard" { // There, the others only lead to those with a method.
				present = append(present, servers[pkg]+": "+pattern)
			}
		}
	})
	holdToRecord(t, "api/routes.txt", present)
}

func TestMetricsAreAsRecorded(t *testing.T) {
	var (
		present    []string
		metricName = regexp.MustCompile(`^"shoal_\w*"$`)
		understood = map[ast.Node]bool{}
	)
	shipped(t, func(pkg string, node ast.Node) {
		var kind string
		var words []ast.Expr // The name, and then the labels.
		if method, args := methodCall(node); len(args) >= 2 && (method == "Gauge" || method == "Counter" || method == "Histogram") {
			kind, words = method, append(args[:1:1], args[2:]...)
		} else if literal, ok := node.(*ast.CompositeLit); ok {
			kind, words = metricOptions(literal)
		} else if text, ok := node.(*ast.BasicLit); ok && metricName.MatchString(text.Value) && !understood[node] {
			t.Errorf("%v: %s reads as a metric, but is not made like the others", positions.Position(node.Pos()), text.Value)
		}
		var texts []string
		for _, word := range words {
			text, ok := constant(moduleSources(t)[pkg], word)
			if !ok {
				t.Errorf("%v: a metric's name or label is no constant", positions.Position(word.Pos()))
			}
			texts, understood[word] = append(texts, text), true
		}
		if texts != nil {
			slices.Sort(texts[1:])
			present = append(present, texts[0]+"{"+strings.Join(texts[1:], ",")+"} "+strings.ToLower(kind))
		}
	})
	holdToRecord(t, "api/metrics.txt", present)
}

// metricOptions reads a literal such as prometheus.GaugeOpts.
func metricOptions(literal *ast.CompositeLit) (kind string, words []ast.Expr) {
	typ, ok := literal.Type.(*ast.SelectorExpr)
	if !ok || !slices.Contains([]string{"GaugeOpts", "CounterOpts", "HistogramOpts"}, typ.Sel.Name) {
		return "", nil
	}
	for _, element := range literal.Elts {
		switch field := element.(*ast.KeyValueExpr); field.Key.(*ast.Ident).Name {
		case "Name":
			words = slices.Insert(words, 0, field.Value)
		case "ConstLabels":
			for _, label := range field.Value.(*ast.CompositeLit).Elts {
				words = append(words, label.(*ast.KeyValueExpr).Key)
			}
		}
	}
	return strings.TrimSuffix(typ.Sel.Name, "Opts"), words
}
