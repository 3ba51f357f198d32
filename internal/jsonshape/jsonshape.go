// Package jsonshape tells what encoding/json makes of a Go type, for the record and
// the reference of the command line.
package jsonshape

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Kind is the type of a JSON value, in the manual's words.
type Kind string

// The kinds.
const (
	String  Kind = "string"
	Time    Kind = "time"   // A string in the form of RFC 3339.
	Base64  Kind = "base64" // A string that stands for bytes.
	Integer Kind = "integer"
	Number  Kind = "number"
	Boolean Kind = "boolean"
	Array   Kind = "array"
	Map     Kind = "map" // An object whose keys are data.
	Object  Kind = "object"
	Nested  Kind = "nested" // An object like one that it is part of.
	Any     Kind = "any"
)

// Shape describes a value. Arrays and maps are taken to be never nil, and nor are their elements.
type Shape struct {
	Kind   Kind
	Elem   *Shape  // Of an Array or Map.
	Fields []Field // Of an Object, in the order that they are printed.
}

// Field is a key of an object.
type Field struct {
	Key                string
	Optional, Nullable bool
	Shape

	depth int // Of embedding. A key hides those that lie deeper.
}

// Of describes t, or what it points to.
func Of(t reflect.Type) Shape { return of(t, nil) }

func of(t reflect.Type, outer []reflect.Type) Shape {
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return of(t.Elem(), outer)
	case t == reflect.TypeFor[time.Time]():
		return Shape{Kind: Time}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()):
		return Shape{Kind: Any}
	case kind == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return Shape{Kind: String}
	case kind == reflect.Bool:
		return Shape{Kind: Boolean}
	case zero.CanInt(), zero.CanUint():
		return Shape{Kind: Integer}
	case zero.CanFloat():
		return Shape{Kind: Number}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Shape{Kind: Base64}
	case kind == reflect.Slice, kind == reflect.Array:
		return Shape{Kind: Array, Elem: new(of(t.Elem(), outer))}
	case kind == reflect.Map:
		return Shape{Kind: Map, Elem: new(of(t.Elem(), outer))}
	case kind != reflect.Struct:
		return Shape{Kind: Any}
	case slices.Contains(outer, t):
		return Shape{Kind: Nested}
	}
	all, object := fields(t, append(slices.Clip(outer), t)), Shape{Kind: Object}
	for _, f := range all {
		if !slices.ContainsFunc(all, func(g Field) bool { return g.Key == f.Key && g.depth < f.depth }) {
			object.Fields = append(object.Fields, f)
		}
	}
	return object
}

func fields(t reflect.Type, outer []reflect.Type) (all []Field) {
	for i := range t.NumField() {
		f := t.Field(i)
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner, pointer := f.Type, f.Type.Kind() == reflect.Pointer
		if pointer {
			inner = inner.Elem()
		}
		switch {
		case f.Anonymous && key == "" && inner.Kind() == reflect.Struct:
			for _, promoted := range fields(inner, outer) {
				promoted.depth++
				promoted.Optional = promoted.Optional || pointer
				all = append(all, promoted)
			}
		case f.IsExported() && key != "-":
			optional := strings.Contains(options, "omit")
			field := Field{Key: cmp.Or(key, f.Name), Optional: optional, Nullable: pointer && !optional, Shape: of(inner, outer)}
			if slices.Contains(strings.Split(options, ","), "string") {
				field.Kind = String
			}
			all = append(all, field)
		}
	}
	return all
}
