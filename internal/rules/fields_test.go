package rules

import (
	"cmp"
	"fmt"
	"go/types"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// msgpack names a field as Go does, and skips one that it does not know. So renaming a field
// compiles, passes every round trip, and loses what an earlier release stored or sends.
const fieldsFile = "api/msgpack.txt"

// encoded lists what is written as msgpack outside calls, which are found by their type.
var encoded = map[string][]string{
	"mon":                 {"head", "proposal", "vitals"},
	"internal/monstate":   {"snapshot"},
	"internal/s3/catalog": {"bucketRecord"},
	"rbd":                 {"entry", "state", "snapshot", "owner", "link", "request", "response"},
}

// declarations loads the module's packages without their functions. Of others it knows only time.
type declarations struct {
	sources map[string]*source
	loaded  map[string]*types.Package
}

func (d declarations) Import(path string) (pkg *types.Package, err error) {
	switch s := d.sources[strings.TrimPrefix(path, module)]; {
	case d.loaded[path] != nil:
		return d.loaded[path], nil
	case path == "time":
		if pkg, err = check(path, "type Time struct{}; type Duration int64"); err == nil {
			pkg.SetName(path)
		}
	case s == nil:
		return nil, fmt.Errorf("%s is foreign", path)
	default: // Errors come of that, and of taking the files of all platforms.
		pkg, _ = (&types.Config{Importer: d, IgnoreFuncBodies: true, Error: func(error) {}}).Check(path, positions, s.files, nil)
		pkg.MarkComplete()
	}
	d.loaded[path] = pkg
	return pkg, err
}

// schema has a line for each call, field and constant that the encoded types reach.
type schema struct {
	lines []string
	seen  map[*types.Named]bool
}

func (s *schema) describe(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + s.describe(t.Elem())
	case *types.Slice:
		return "[]" + s.describe(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.describe(t.Elem()))
	case *types.Map:
		return "map[" + s.describe(t.Key()) + "]" + s.describe(t.Elem())
	case *types.Named:
		return s.named(t)
	}
	return t.String()
}

func (s *schema) named(t *types.Named) string {
	pkg := t.Obj().Pkg()
	if pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
		return t.String()
	}
	name, first := pkg.Name()+"."+t.Obj().Name(), !s.seen[t]
	s.seen[t] = true
	if fields, ok := t.Underlying().(*types.Struct); ok {
		if first {
			s.fields(name, fields)
		}
		return name
	}
	if first && (isInternal(pkg.Path()) || !t.Obj().Exported()) { // The API's record has the others.
		for _, other := range pkg.Scope().Names() {
			if c, ok := pkg.Scope().Lookup(other).(*types.Const); ok && c.Type() == t {
				s.lines = append(s.lines, fmt.Sprintf("const %s.%s = %s", pkg.Name(), other, c.Val().ExactString()))
			}
		}
	}
	for _, method := range []string{"MarshalText", "MarshalBinary"} {
		if types.NewMethodSet(types.NewPointer(t)).Lookup(pkg, method) != nil {
			return name + " by " + method
		}
	}
	return s.describe(t.Underlying())
}

func (s *schema) fields(owner string, t *types.Struct) {
	for i := range t.NumFields() {
		f := t.Field(i)
		key, _, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("msgpack"), ",")
		switch {
		case key == "-":
		case f.Embedded():
			s.lines = append(s.lines, fmt.Sprintf("field %s embeds %s", owner, s.describe(f.Type())))
		case f.Exported():
			s.lines = append(s.lines, fmt.Sprintf("field %s.%s %s", owner, cmp.Or(key, f.Name()), s.describe(f.Type())))
		}
	}
}

func TestEncodedFieldsAreAsRecorded(t *testing.T) {
	loader, s := declarations{moduleSources(t), map[string]*types.Package{}}, schema{seen: map[*types.Named]bool{}}
	for _, name := range append(slices.Collect(maps.Keys(encoded)), "internal/monproto", "internal/control") {
		pkg, err := loader.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, record := range encoded[name] {
			found := pkg.Scope().Lookup(record)
			if found == nil {
				t.Fatalf("there is no type %s.%s", name, record)
			}
			s.describe(found.Type())
		}
		for _, other := range pkg.Scope().Names() {
			if c, ok := pkg.Scope().Lookup(other).(*types.Const); ok && strings.HasPrefix(c.Type().String(), module+"internal/wire.Method[") {
				args := c.Type().(*types.Named).TypeArgs()
				s.lines = append(s.lines, fmt.Sprintf("call %s %s takes %s, gives %s", pkg.Name(), c.Val(), s.describe(args.At(0)), s.describe(args.At(1))))
			}
		}
	}
	s.lines = slices.Compact(slices.Sorted(slices.Values(s.lines))) // A generic type comes once for each use.
	present := strings.Join(s.lines, "\n") + "\n"
	if i := slices.IndexFunc(s.lines, func(line string) bool { return strings.Contains(line, "invalid type") }); i >= 0 {
		t.Fatalf("a foreign type is encoded: %s", s.lines[i])
	}

	text, err := os.ReadFile(root + "/" + fieldsFile)
	if err != nil {
		t.Fatal(err)
	}
	if lost := without(lines(text), s.lines); len(lost) > 0 {
		t.Fatalf("removed or changed, which breaks what earlier releases store or send:\n%s\n"+
			"A msgpack tag keeps a field's name. If only a type or a constant was renamed, do the same in %s.", strings.Join(lost, "\n"), fieldsFile)
	}
	if added := without(s.lines, lines(text)); *record {
		if err := os.WriteFile(root+"/"+fieldsFile, []byte(present), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("not in %s:\n%s\nEarlier releases skip it. If that is safe, record it with: go test ./internal/rules -record", fieldsFile, strings.Join(added, "\n"))
	}
}
