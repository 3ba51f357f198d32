package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// JSONForm is one thing that a command prints with --json.
type JSONForm struct {
	With  string // The flag or argument that selects it. Empty for the usual form.
	Lines bool   // There is one value on each line, for as long as the command runs.
	Type  reflect.Type
}

// JSONForms tells what a command of Tree prints with --json, if it has that flag.
func JSONForms(cmd *cobra.Command) []JSONForm {
	if flag := cmd.Flags().Lookup("json"); flag != nil {
		return flag.Value.(jsonSwitch).forms()
	}
	return nil
}

// A printer of JSON. A command gives jsonFlag those that it prints with, so the
// compiler holds what is recorded and documented to what is printed.
type printer interface{ forms() []JSONForm }

type jsonSwitch struct {
	pflag.Value
	printer
}

func (a *app) jsonFlag(p printer, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	flag := cmd.Flags().Lookup("json")
	flag.Value = jsonSwitch{flag.Value, p}
	return cmd
}

// either is for a command that prints something else with some flag or argument.
type either struct {
	usual printer
	with  string
	other printer
}

func (e either) forms() []JSONForm {
	other := e.other.forms()
	other[0].With = e.with
	return append(e.usual.forms(), other...)
}

// jsonDoc prints one value.
type jsonDoc[T any] struct{}

func (jsonDoc[T]) forms() []JSONForm { return []JSONForm{{Type: reflect.TypeFor[T]()}} }

func (d jsonDoc[T]) print(v T) error { return d.write(os.Stdout, v) }

func (jsonDoc[T]) write(w io.Writer, v T) error { return writeJSON(w, v, "  ") }

// jsonLines prints a value to a line.
type jsonLines[T any] struct{}

func (jsonLines[T]) forms() []JSONForm { return []JSONForm{{Lines: true, Type: reflect.TypeFor[T]()}} }

func (jsonLines[T]) write(w io.Writer, v T) error { return writeJSON(w, v, "") }

// jsonList prints an array of any length, an element to a line.
type jsonList[T any] struct{}

func (jsonList[T]) forms() []JSONForm { return jsonDoc[[]T]{}.forms() }

func (jsonList[T]) open(w io.Writer) *jsonArray[T] { return &jsonArray[T]{w: w} }

// A jsonArray that is not ended is not valid JSON, so a failed listing cannot pass for a short one.
type jsonArray[T any] struct {
	w       io.Writer
	started bool
}

func (a *jsonArray[T]) add(v T) error {
	b, err := marshal(v, "")
	if err != nil {
		return err
	}
	lead := ",\n  "
	if !a.started {
		lead, a.started = "[\n  ", true
	}
	_, err = fmt.Fprintf(a.w, "%s%s", lead, b)
	return err
}

func (a *jsonArray[T]) end() error {
	tail := "\n]\n"
	if !a.started {
		tail = "[]\n"
	}
	_, err := io.WriteString(a.w, tail)
	return err
}

func writeJSON[T any](w io.Writer, v T, indent string) error {
	b, err := marshal(v, indent)
	if err != nil {
		return err
	}
	_, err = w.Write(append(b, '\n'))
	return err
}

// marshal encodes v, and escapes the characters that JSON allows bare but that
// terminals act on.
func marshal[T any](v T, indent string) ([]byte, error) {
	regularize(reflect.ValueOf(&v))
	var raw bytes.Buffer
	enc := json.NewEncoder(&raw)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", indent)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	out := make([]byte, 0, raw.Len())
	for _, r := range strings.TrimSuffix(raw.String(), "\n") {
		if r == '\n' || harmless(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out, nil
}

// regularize keeps two promises for every command: an empty list or map is never
// null, and a time is in UTC. It changes v in place, to what means the same.
func regularize(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		regularize(v.Elem())
	case kind == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for i := range v.NumField() {
			regularize(v.Field(i))
		}
	case !v.CanSet():
	case kind == reflect.Struct:
		t := v.Addr().Interface().(*time.Time)
		*t = t.UTC()
	case kind == reflect.Map && v.IsNil():
		v.Set(reflect.MakeMap(v.Type()))
	case kind == reflect.Slice && v.IsNil():
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			regularize(v.Index(i))
		}
	}
}

// exact returns the bytes of s if a JSON string cannot carry them, and else nil.
// It fills the "_base64" twin of a field.
func exact(s string) []byte {
	if utf8.ValidString(s) {
		return nil
	}
	return []byte(s)
}

// jsonNamespace is a namespace in JSON.
type jsonNamespace struct {
	Namespace      string `json:"namespace"`
	ExactNamespace []byte `json:"namespace_base64,omitempty"`
}

func namespaceOf(name string) jsonNamespace { return jsonNamespace{name, exact(name)} }
