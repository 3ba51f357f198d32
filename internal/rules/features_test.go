package rules

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// surface is what a package offers, as one line for each feature. A change that can
// break a program takes a line away. Other changes only add lines, or none.
type surface struct {
	pkg      *types.Package
	features []string
	leaks    []string // The features that mention a type which users cannot name.
	leaking  bool     // The feature that is being described is one.
}

func surfaceOf(pkg *types.Package) *surface {
	s := &surface{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			s.add("const %s %s = %s", name, s.name(object.Type()), object.Val().ExactString())
		case *types.Var:
			s.add("var %s %s", name, s.name(object.Type()))
		case *types.Func:
			s.add("func %s%s", name, s.signature(object.Signature()))
		case *types.TypeName:
			s.addType(object)
		}
	}
	slices.Sort(s.features)
	return s
}

func (s *surface) add(format string, args ...any) {
	line := "pkg " + strings.TrimPrefix(s.pkg.Path(), module) + ", " + fmt.Sprintf(format, args...)
	if s.features = append(s.features, line); s.leaking {
		s.leaks, s.leaking = append(s.leaks, line), false
	}
}

func (s *surface) addType(object *types.TypeName) {
	named, ok := object.Type().(*types.Named)
	if !ok || object.IsAlias() {
		s.add("type %s = %s", object.Name(), s.name(types.Unalias(object.Type())))
		return
	}
	name := object.Name() + s.typeParams(named.TypeParams())
	s.addSealedInterfaces(name, named)
	switch t := named.Underlying().(type) {
	case *types.Interface:
		s.addInterface(name, t)
		return
	case *types.Struct:
		s.addStruct(name, t)
	default:
		if s.isOption(t) {
			s.add("type %s func(unexported)", name)
		} else {
			s.add("type %s %s", name, s.name(t))
		}
	}
	ofValue := types.NewMethodSet(named)
	for m := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method := m.Obj().(*types.Func); method.Exported() {
			receiver := name
			if ofValue.Lookup(s.pkg, method.Name()) == nil {
				receiver = "*" + name
			}
			s.add("method (%s) %s%s", receiver, method.Name(), s.signature(method.Signature()))
		}
	}
}

// isOption reports whether t is a function of the package's own private settings,
// which users can only pass on.
func (s *surface) isOption(t types.Type) bool {
	if f, ok := t.(*types.Signature); ok && f.Params().Len() == 1 {
		if p, ok := f.Params().At(0).Type().(*types.Pointer); ok {
			settings, ok := p.Elem().(*types.Named)
			return ok && settings.Obj().Pkg() == s.pkg && !settings.Obj().Exported()
		}
	}
	return false
}

func (s *surface) addStruct(name string, t *types.Struct) {
	s.add("type %s struct", name)
	// With no exported field it is a handle, whose copies nobody compares.
	if types.Comparable(t) && slices.ContainsFunc(slices.Collect(t.Fields()), (*types.Var).Exported) {
		s.add("type %s struct, comparable", name)
	}
	s.addFields(name, t)
}

func (s *surface) addFields(name string, t *types.Struct) {
	for i := range t.NumFields() {
		field, tag := t.Field(i), ""
		if json, ok := reflect.StructTag(t.Tag(i)).Lookup("json"); ok {
			tag = fmt.Sprintf(" json:%q", json)
		}
		inner, isStruct := field.Type().Underlying().(*types.Struct)
		switch {
		case field.Exported() && field.Embedded():
			s.add("type %s struct, embedded %s%s", name, s.name(field.Type()), tag)
		case field.Exported():
			s.add("type %s struct, %s %s%s", name, field.Name(), s.name(field.Type()), tag)
		case field.Embedded() && isStruct:
			s.addFields(name, inner)
		}
	}
}

func isSealed(t *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(t.Methods()), func(m *types.Func) bool { return !m.Exported() })
}

// addInterface puts all methods of an interface that users can implement on one
// line too, since a further one would break their types.
func (s *surface) addInterface(name string, t *types.Interface) {
	var methods []string
	for m := range t.Methods() {
		if m.Exported() {
			methods = append(methods, m.Name())
			s.add("type %s interface, %s%s", name, m.Name(), s.signature(m.Signature()))
		}
	}
	if isSealed(t) {
		s.add("type %s interface, unexported methods", name)
	} else {
		s.add("type %s interface { %s }", name, strings.Join(methods, ", "))
	}
}

// addSealedInterfaces records where a type may be passed by virtue of unexported methods.
func (s *surface) addSealedInterfaces(name string, t *types.Named) {
	for _, other := range s.pkg.Scope().Names() {
		object, ok := s.pkg.Scope().Lookup(other).(*types.TypeName)
		if !ok || !object.Exported() || object == t.Obj() {
			continue
		}
		if i, ok := object.Type().Underlying().(*types.Interface); ok && isSealed(i) {
			if types.Implements(t, i) {
				s.add("type %s implements %s", name, other)
			} else if types.Implements(types.NewPointer(t), i) {
				s.add("type *%s implements %s", name, other)
			}
		}
	}
}

// name spells a type without the names of parameters, which are free to change.
func (s *surface) name(t types.Type) string {
	switch t := t.(type) {
	case *types.Named:
		return s.defined(t.Obj(), t.TypeArgs())
	case *types.Alias:
		return s.defined(t.Obj(), t.TypeArgs())
	case *types.Pointer:
		return "*" + s.name(t.Elem())
	case *types.Slice:
		return "[]" + s.name(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.name(t.Elem()))
	case *types.Map:
		return "map[" + s.name(t.Key()) + "]" + s.name(t.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + s.name(t.Elem())
	case *types.Signature:
		return "func" + s.signature(t)
	}
	return types.TypeString(t, func(pkg *types.Package) string {
		s.leaking = s.leaking || isInternal(pkg.Path())
		return pkg.Name()
	})
}

func (s *surface) defined(object *types.TypeName, args *types.TypeList) string {
	name := object.Name()
	if pkg := object.Pkg(); pkg != nil {
		s.leaking = s.leaking || !object.Exported() || isInternal(pkg.Path())
		if pkg != s.pkg {
			name = pkg.Name() + "." + name
		}
	}
	var list []string
	for arg := range args.Types() {
		list = append(list, s.name(arg))
	}
	return name + bracketed(list)
}

func (s *surface) typeParams(params *types.TypeParamList) string {
	var list []string
	for p := range params.TypeParams() {
		list = append(list, p.Obj().Name()+" "+s.name(p.Constraint()))
	}
	return bracketed(list)
}

func bracketed(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func (s *surface) signature(f *types.Signature) string {
	params, results := s.names(f.Params()), s.names(f.Results())
	if last := len(params) - 1; f.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := s.typeParams(f.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (s *surface) names(tuple *types.Tuple) (names []string) {
	for v := range tuple.Variables() {
		names = append(names, s.name(v.Type()))
	}
	return names
}
