package conf

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
)

// document is a parsed file. Its getters keep the first error, which names
// the file and the line, so that a loader checks once, at its end.
type document struct {
	name   string
	values map[string]any
	lines  map[string]int
	err    error
}

func parse(name string, data []byte) (*document, error) {
	text, err := cleanText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d := &document{name: name, lines: keyLines(text)}
	if err := toml.Unmarshal([]byte(text), &d.values); err != nil {
		return nil, syntaxError(name, text, err)
	}
	if len(d.values) == 0 {
		return nil, fmt.Errorf("%s: it has no settings; copy it again from where it was made", name)
	}
	if d.checkFormat(); d.err != nil {
		return nil, d.err
	}
	return d, nil
}

// checkFormat comes before any other setting is judged. A file without the setting has format 1.
func (d *document) checkFormat() {
	if d.values["format"] == nil {
		return
	}
	if n := d.number("format", math.MaxInt32); n < 1 || n > formats.Conf {
		d.failf("format", "it has format %d and this program reads %d; run the release that wrote it, or a later one", n, formats.Conf)
	}
	delete(d.values, "format")
}

// syntaxError never quotes the line, which may be part of a private key.
func syntaxError(name, text string, err error) error {
	message := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimPrefix(err.Error(), "toml: "))
	var at *toml.DecodeError
	if !errors.As(err, &at) {
		return fmt.Errorf("%s: %s", name, message)
	}
	row, _ := at.Position()
	lines := strings.Split(text, "\n")
	advice := `a setting is written as name = "value"`
	switch line := lines[min(row, len(lines))-1]; {
	case !utf8.ValidString(line):
		advice = "save the file as UTF-8"
	case strings.HasPrefix(line, "```"):
		advice = "remove the lines of the Markdown code fence"
	case strings.ContainsAny(line, "“”„‘’"):
		advice = "replace the curly quotes with straight ones"
	case strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII && !unicode.IsPrint(r) }):
		advice = "the line has an invisible character, such as a no-break space; type it again"
	case strings.Contains(line, `\`):
		advice = "put a path with backslashes in 'single quotes'"
	case strings.Count(text, `"""`)%2 == 1:
		advice = `the key lacks its closing """, so the file may be cut short; copy it again`
	}
	return fmt.Errorf("%s:%d: %s; %s", name, row, message, advice)
}

// keyLines finds the line on which each top-level name first stands.
func keyLines(text string) map[string]int {
	lines := map[string]int{}
	var p unstable.Parser
	p.Reset([]byte(text))
	line, counted := 1, 0
	for p.NextExpression() {
		if keys := p.Expression().Key(); keys.Next() {
			key := keys.Node()
			line += strings.Count(text[counted:key.Raw.Offset], "\n")
			counted = int(key.Raw.Offset)
			if lines[string(key.Data)] == 0 {
				lines[string(key.Data)] = line
			}
		}
	}
	return lines
}

// check records what is wrong with a setting, if err is not nil.
func (d *document) check(name string, err error) {
	switch {
	case err == nil || d.err != nil:
	case d.lines[name] == 0:
		d.err = fmt.Errorf("%s: %w", d.name, err)
	default:
		d.err = fmt.Errorf("%s:%d: %w", d.name, d.lines[name], err)
	}
}

func (d *document) failf(name, format string, args ...any) {
	d.check(name, fmt.Errorf(format, args...))
}

// expect refuses unknown names, and then missing ones.
func (d *document) expect(required []string, optional ...string) {
	known := slices.Concat(required, optional)
	for _, name := range slices.SortedFunc(maps.Keys(d.values), func(a, b string) int { return d.lines[a] - d.lines[b] }) {
		if slices.Contains(known, name) {
			continue
		}
		hint := suggest.Hint(name, known)
		if hint == "" {
			hint = "; this file takes " + strings.Join(known, ", ")
		}
		d.failf(name, "unknown setting %.40q%s", name, hint)
		return
	}
	for _, name := range required {
		if d.values[name] == nil {
			d.failf(name, "the setting %q is missing", name)
		}
	}
}

// text gives a string, or fallback if it is absent.
func (d *document) text(name, fallback string) string {
	switch v := d.values[name].(type) {
	case nil:
		return fallback
	case string:
		if strings.TrimSpace(v) == "" {
			d.failf(name, "%s is empty", name)
		}
		return strings.TrimSpace(v)
	}
	d.failf(name, "%s must be text in quotes", name)
	return ""
}

// list gives a list of strings. One string is a list too, cut at commas and blanks.
func (d *document) list(name string) (items []string) {
	values, ok := d.values[name].([]any)
	if !ok {
		values = []any{d.values[name]}
	}
	for _, v := range values {
		s, ok := v.(string)
		if !ok {
			d.failf(name, `%s must be a list of texts in quotes, as in ["a", "b"]`, name)
		}
		items = append(items, strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	return items
}

// number gives an integer from 0 to limit.
func (d *document) number(name string, limit int64) int64 {
	n, ok := d.values[name].(int64)
	if s, quoted := d.values[name].(string); quoted {
		var err error
		n, err = strconv.ParseInt(strings.TrimSpace(s), 10, 64)
		ok = err == nil
	}
	if !ok || n < 0 || n > limit {
		d.failf(name, "%s must be a whole number from 0 to %d", name, limit)
		return 0
	}
	return n
}

// size gives a number of bytes, or zero if it is absent.
func (d *document) size(name string) int64 {
	text := "0"
	switch v := d.values[name].(type) {
	case nil:
	case string:
		text = v
	case int64:
		text = strconv.FormatInt(v, 10)
	default:
		d.failf(name, `%s must be a size, as in "4GiB"`, name)
	}
	n, err := units.Parse(text)
	d.check(name, err)
	return n
}

// keys gives the setting "key", which must have one of some roles. It is nil
// only after an error.
func (d *document) keys(roles ...auth.Role) *auth.Keys {
	keys, err := auth.Credentials(d.text("key", "")).Parse()
	if err != nil {
		d.check("key", err)
		return nil
	}
	if !slices.Contains(roles, keys.Identity().Role) {
		d.failf("key", "this is the key of %v, where one for the role %v belongs", keys.Identity(), roles[0])
	}
	return keys
}

// render builds the text of a file.
type render struct {
	text []byte
	err  error
}

func (r *render) comment(line string) { r.text = fmt.Appendf(r.text, "# %s\n", line) }

func set[T string | []string | int64](r *render, name string, value T) {
	line, err := toml.Marshal(map[string]T{name: value})
	r.text, r.err = append(r.text, line...), errors.Join(r.err, err)
}

func (r *render) key(c auth.Credentials) { r.credentials("key", c) }

func (r *render) credentials(name string, c auth.Credentials) {
	r.text = fmt.Appendf(r.text, "%s = \"\"\"\n%s\"\"\"\n", name, c)
}

// write stores the text at path, if read accepts it.
func write[T any](r *render, path string, read func(*document) (T, error)) error {
	if r.err != nil {
		return fmt.Errorf("write %s: %w", path, r.err)
	}
	d, err := parse(path, r.text)
	if err != nil {
		return err
	}
	if _, err := read(d); err != nil {
		return err
	}
	return WriteFile(path, r.text)
}
