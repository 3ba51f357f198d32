package monstate

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// describe gives a line such as `set-pool pool=photos size=2`. It goes by the
// command's fields, so a new command needs nothing here. Bytes are never shown,
// since they may be a key. m is the map that c is about to change.
func describe(m *clustermap.Map, c Command) string {
	d := describer{m}
	v := reflect.ValueOf(c)
	for i := range v.NumField() {
		if part := v.Field(i); part.Kind() == reflect.Pointer && !part.IsNil() {
			return strings.TrimSpace(lowerWords(v.Type().Field(i).Name) + " " + d.fields(part.Elem(), true))
		}
	}
	return "nothing"
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func lowerWords(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "$1-$2"))
}

// maxDescribed bounds the items shown of a list.
const maxDescribed = 16

type describer struct{ m *clustermap.Map }

// fields leaves out what is empty and, of a request itself, what is zero: there
// that stands for a default, except as a daemon's id.
func (d describer) fields(v reflect.Value, request bool) string {
	if v.Kind() != reflect.Struct {
		return d.value(v)
	}
	var words []string
	for i := range v.NumField() {
		field, part := v.Type().Field(i), v.Field(i)
		id := field.Type == reflect.TypeFor[rados.OSDID]() || field.Type == reflect.TypeFor[rados.MonID]()
		optional := request && !id || part.Kind() == reflect.Pointer || part.Kind() == reflect.String
		if !field.IsExported() || optional && part.IsZero() {
			continue
		}
		if field.Anonymous {
			words = append(words, d.fields(part, request))
		} else if text := d.value(part); text != "" {
			words = append(words, lowerWords(field.Name)+"="+text)
		}
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\pL\pM\pN_./:@+-]+$`)

func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func (d describer) value(v reflect.Value) string {
	switch id := v.Interface().(type) {
	case rados.PoolID:
		if pool := d.m.Pool(id); pool != nil {
			return word(pool.Name)
		}
	case clustermap.KeySerial:
		if k := d.m.Key(id); k != nil {
			return fmt.Sprintf("%d(%s)", id, k.Name)
		}
	case clustermap.PublicKey:
		return fmt.Sprintf("%.8s", id)
	case rados.PGID:
		return id.String()
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return "none"
		}
		return d.value(v.Elem())
	case reflect.Struct:
		return "(" + d.fields(v, false) + ")"
	case reflect.String:
		return word(v.String())
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return ""
		}
		var items []string
		for i := range min(v.Len(), maxDescribed) {
			items = append(items, d.value(v.Index(i)))
		}
		if more := v.Len() - len(items); more > 0 {
			items = append(items, fmt.Sprintf("and %d more", more))
		}
		return strings.Join(items, ",")
	default:
		return fmt.Sprint(v.Interface())
	}
}
