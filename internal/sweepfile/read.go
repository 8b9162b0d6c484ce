// Package sweepfile reads and writes sweep files: TOML whose keys are the arguments of pgdyno.sweep().
// Values go on as text, so that a file, a flag and SQL are read by the same rules.
package sweepfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/store"
)

// MaxBytes is the size limit of a sweep file.
const MaxBytes = 1 << 20

// maxKeys is more than the arguments and settings that a sweep can have.
const maxKeys = 200

const tomlAdvice = `A sweep file is TOML: each key stands once, and text is in straight quotes, as in budget = "2h".`

// Read returns the file's arguments. name stands in its errors.
func Read(name string, file io.Reader) (store.Request, error) {
	raw, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxBytes {
		return nil, hint.With(fmt.Errorf("%s is larger than 1MB, the limit for a sweep file", name), "Check that it is the right file.")
	}
	r := reader{name: name, request: store.Request{}, settings: map[string]map[string][]string{}, lines: map[string]int{}}
	source, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), raw)
	if err == nil {
		err = r.read(source)
	}
	return r.request, err
}

// The parser names a wide character by its first byte, which is another character.
var firstByte = regexp.MustCompile(`U\+00[89A-F][0-9A-F]( '.')?`)

type reader struct {
	name     string
	parser   unstable.Parser
	request  store.Request
	settings map[string]map[string][]string
	// lines has the line of each key and table so far.
	lines map[string]int
}

func (r *reader) refuse(line int, message, advice string) error {
	return hint.With(fmt.Errorf("%s, line %d: %s", r.name, line, message), advice)
}

func (r *reader) read(source []byte) error {
	for i, line := range bytes.Split(source, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return r.refuse(i+1, "this is not UTF-8, nor UTF-16 with a byte order mark", "Save the file as UTF-8.")
		}
	}
	// Within a string of several lines, too, a line ends in one way.
	source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n"))
	var table []string
	for r.parser.Reset(source); r.parser.NextExpression(); {
		var err error
		if expression := r.parser.Expression(); expression.Kind == unstable.KeyValue {
			err = r.keyValue(table, expression)
		} else {
			var line int
			table, line = r.key(nil, expression)
			if _, err = r.argument(table, line, true); err == nil {
				err = r.once(table, line)
			}
		}
		if err != nil {
			return err
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](r.parser.Error()); ok {
		line := r.parser.Shape(r.parser.Range(syntax.Highlight)).Start.Line
		return r.refuse(line, firstByte.ReplaceAllString(syntax.Message, "outside ASCII"), tomlAdvice)
	}
	for _, argument := range store.Arguments {
		if settings := r.settings[argument.Name]; settings != nil {
			if err := r.request.SetSettings(argument, settings); err != nil {
				return err
			}
		}
	}
	if len(r.request) == 0 {
		return hint.With(fmt.Errorf("%s has no keys", r.name), `Write some, such as rows = "5M", or leave the file out.`)
	}
	return r.parser.Error()
}

func (r *reader) key(table []string, node *unstable.Node) (path []string, line int) {
	path = slices.Clone(table)
	for parts := node.Key(); parts.Next(); {
		path = append(path, string(parts.Node().Data))
		if line == 0 {
			line = r.parser.Shape(parts.Node().Raw).Start.Line
		}
	}
	return path, line
}

// once notes a key, whichever way its argument is spelled.
func (r *reader) once(path []string, line int) error {
	argument, _ := named(path[0])
	key := strings.Join(append([]string{argument.Name}, path[1:]...), ".")
	if first, given := r.lines[key]; given {
		return r.refuse(line, fmt.Sprintf("%s stands on line %d too", key, first), tomlAdvice)
	}
	if len(r.lines) == maxKeys {
		return r.refuse(line, fmt.Sprintf("a sweep file has at most %d keys", maxKeys), "Check that it is the right file.")
	}
	r.lines[key] = line
	return nil
}

func named(key string) (store.Argument, bool) {
	i := slices.IndexFunc(store.Arguments, func(a store.Argument) bool { return key == a.Name || key == a.Flag() })
	if i < 0 {
		return store.Argument{}, false
	}
	return store.Arguments[i], true
}

func (r *reader) argument(path []string, line int, isTable bool) (store.Argument, error) {
	argument, known := named(path[0])
	switch {
	case !known:
		return argument, r.refuse(line, fmt.Sprintf("there is no key %q", path[0]), suggestion(path[0], isTable))
	case argument.Shape != store.Settings && (isTable || len(path) > 1):
		return argument, r.refuse(line, argument.Name+" takes a value, not a table", "Only vary and settings are tables.")
	}
	return argument, nil
}

func suggestion(key string, isTable bool) string {
	key = strings.ReplaceAll(strings.ToLower(key[:min(len(key), 100)]), "-", "_")
	if slices.Contains([]string{"dry_run", "output", "format", "db"}, key) {
		return "That is no part of a sweep; give it as a flag."
	}
	nearest := slices.MinFunc(store.Arguments, func(a, b store.Argument) int {
		return levenshtein.ComputeDistance(key, a.Name) - levenshtein.ComputeDistance(key, b.Name)
	})
	if isTable && nearest.Shape != store.Settings {
		return "The only tables are [vary] and [settings]. Other keys stand above them, in no table."
	}
	if levenshtein.ComputeDistance(key, nearest.Name) <= max(2, len(key)/3) {
		return fmt.Sprintf("Did you mean %s?", nearest.Name)
	}
	return fmt.Sprintf("The nearest is %s; pgdyno run --help lists them all. PostgreSQL's settings go under [vary] or [settings].", nearest.Name)
}

func (r *reader) keyValue(table []string, node *unstable.Node) error {
	path, line := r.key(table, node)
	value := node.Value()
	argument, err := r.argument(path, line, value.Kind == unstable.InlineTable)
	if err == nil {
		err = r.once(path, line)
	}
	if err != nil {
		return err
	}
	if value.Kind == unstable.InlineTable {
		for children := value.Children(); children.Next() && err == nil; {
			err = r.keyValue(path, children.Node())
		}
		return err
	}

	values, plain := texts(value)
	if !plain {
		return r.refuse(line, strings.Join(path, ".")+" has a list or a table in its list, or a zero character", `Give plain values, like ["64MB", "1GB"].`)
	}
	if len(path) > 1 {
		return r.setting(argument, strings.Join(path[1:], "."), line, values, value.Kind == unstable.Array)
	}
	if len(values) != 1 && (argument.Shape == store.Single || argument.Shape == store.Switch) {
		return r.refuse(line, fmt.Sprintf("%s has %d values", argument.Name, len(values)), "Give one, and start a sweep for each value.")
	}
	if err := r.request.Set(argument, values); err != nil {
		return r.refuse(line, argument.Name+" names no setting", fmt.Sprintf(`Write [%s], and below it lines like maintenance_work_mem = "64MB".`, argument.Name))
	}
	return nil
}

func (r *reader) setting(argument store.Argument, name string, line int, values []string, isList bool) error {
	if misplaced, known := named(name); known {
		return r.refuse(line, fmt.Sprintf("%s is taken for a setting, since it stands below [%s]", misplaced.Name, argument.Name), "Move it above the first table.")
	}
	if !isList && argument.Name == "vary" {
		values = strings.FieldsFunc(values[0], func(r rune) bool { return r == ',' })
	}
	if r.settings[argument.Name] == nil {
		r.settings[argument.Name] = map[string][]string{}
	}
	r.settings[argument.Name][name] = append(append([]string{}, r.settings[argument.Name][name]...), values...)
	return nil
}

// texts returns a value, or those of a list, as they would stand in a flag.
func texts(value *unstable.Node) (values []string, plain bool) {
	items := []*unstable.Node{value}
	if value.Kind == unstable.Array {
		items = nil
		for children := value.Children(); children.Next(); {
			items = append(items, children.Node())
		}
	}
	for _, item := range items {
		text := string(item.Data)
		if item.Kind == unstable.Array || item.Kind == unstable.InlineTable || strings.ContainsRune(text, 0) {
			return nil, false
		}
		if number, err := strconv.ParseInt(text, 0, 64); item.Kind == unstable.Integer && err == nil {
			text = strconv.FormatInt(number, 10)
		}
		values = append(values, text)
	}
	return values, true
}
