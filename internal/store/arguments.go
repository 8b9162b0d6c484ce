package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// Shape is how an argument is written.
type Shape int

// The shapes of arguments.
const (
	// Single takes one value.
	Single Shape = iota
	// Switch takes none.
	Switch
	// List takes comma-separated values, and may be given again.
	List
	// Settings is a List of SETTING=VALUE, and a table in a sweep file.
	Settings
	// Statements takes one piece of SQL each time that it is given.
	Statements
)

// Argument is one of pgdyno.sweep(). Its defaults and checks are all in SQL.
type Argument struct {
	Name  string
	Shape Shape
	// Help names the value in backquotes.
	Help string
	// read is the SQL that turns the text @ into the argument.
	read string
}

const (
	asText     = "@"
	asCount    = "_pgdyno.read_count(NAME, @)"
	asInterval = "_pgdyno.read_interval(NAME, @)"
	asBoolean  = "_pgdyno.read_boolean(NAME, @)"
	asJSON     = "@::jsonb"
	asTexts    = "ARRAY(SELECT jsonb_array_elements_text(@::jsonb))"
)

// Arguments lists them in the order of the function's signature.
var Arguments = []Argument{
	{"name", Single, "the sweep's `NAME` (default: made up)", asText},
	{"preset", Single, "`classic`, the whole experiment at 2^29 rows, or quick; other flags override it", asText},
	{"rows", Single, "generate `N` rows: 5M, 5_000_000, 5e6 or 2^29 (default 1M)", asCount},
	{"ordering", List, "a `LIST` of sorted, random, reversed, nearly_sorted (default sorted,random)", "string_to_array(@, ',')"},
	{"key", Single, "the key's `TYPE`: int4, int8, uuid, text, timestamptz, numeric, point, int4[], vector(N)", asText},
	{"distinct_keys", Single, "generate only `N` distinct keys (default: all distinct)", asCount},
	{"definition", Single, "the `INDEX` on generated rows (default 'btree (id)')", asText},
	{"index", Single, "rehearse the existing index `NAME`, on a copy of its table", asText},
	{"indexes_of", Single, "rehearse each index of `TABLE`; or plan the rebuild of a schema's ('sales.*') or the database's ('*')", asText},
	{"ddl", Single, "rehearse the `SQL` of a CREATE INDEX or of a whole migration, on copies of its tables", asText},
	{"vary", Settings, "try `SETTING=A,B,...`, or an option of the index; several make a grid (default: chosen for the subject)", asJSON},
	{"settings", Settings, "fix `SETTING=VALUE` for all trials", asJSON},
	{"rounds", Single, "run exactly `N` rounds (default: until the answer is clear, at most 10)", "_pgdyno.read_rounds(@)"},
	{"tolerance", Single, "times within `PERCENT` count as equal (default 5)", "_pgdyno.read_percent(NAME, @)"},
	{"budget", Single, "answer within `TIME`, such as 2h", asInterval},
	{"trial_timeout", Single, "give up on a candidate whose build takes longer than `TIME`", asInterval},
	{"disk_limit", Single, "refuse a plan that needs more than `SIZE`, such as 50GB", asText},
	{"unlogged", Switch, "use unlogged scratch tables", asBoolean},
	{"keep", Switch, "keep the scratch tables afterwards", asBoolean},
	{"target", Single, "the server to measure: a `NAME` or a URL (default: the store)", asText},
	{"seed", Single, "`N` decides the data and the order of trials (default: random)", asCount},
	{"sample", Single, "build on samples of at most `SIZE` (auto, 5%, 1/8 or 2M rows), and answer for the full size (default: auto for a table over 1GB; 100% is all rows)", asText},
	{"confirm", Switch, "after the samples, build the finalists at full size", asBoolean},
	{"concurrently", Switch, "rehearse, and print, the form of the build that lets writes go on", asBoolean},
	{"source", Single, "the server that has the table, and is only read: a `NAME` or a URL (default: the target)", asText},
	{"cache", Single, "`cold` takes the table out of every cache before each build (default warm)", asText},
	{"which", Single, "the `KIND` of index that --indexes-of takes: all, collated or invalid (default all)", asText},
	{"alternatives", Statements, "also try the index of this `SQL`, on the same copy; may be given again", asTexts},
	{"queries", Statements, "time this `STATEMENT`, a read or a write, after each build and choose by it; may be given again", asTexts},
	{"recall", Single, "choose a vector index that finds this `SHARE` of the ten nearest neighbours, or of a --query's, such as 0.95", "_pgdyno.read_fraction(NAME, @)"},
	{"check_rows", Switch, "search all rows for those that would fail a statement; --check-rows=false leaves that out (default true)", asBoolean},
}

// Choices are for a shell to complete. A test has the store accept each of them.
var Choices = map[string][]string{
	"preset":   {"classic", "quick"},
	"cache":    {"warm", "cold"},
	"sample":   {"auto"},
	"which":    {"all", "collated", "invalid"},
	"ordering": {"sorted", "random", "reversed", "nearly_sorted"},
	"key":      {"int4", "int8", "uuid", "text", "timestamptz", "numeric", "point", "int4[]"},
}

var singulars = map[string]string{"alternatives": "alternative", "queries": "query"}

// Flag is the argument's name on the command line.
func (a Argument) Flag() string {
	return cmp.Or(singulars[a.Name], strings.ReplaceAll(a.Name, "_", "-"))
}

// Request has the text of each argument that was given, by name.
type Request map[string]string

// Set takes the values of an argument's flag.
func (r Request) Set(argument Argument, values []string) error {
	if argument.Shape == Single && len(values) > 1 {
		return hint.With(fmt.Errorf("--%s is given %d times", argument.Flag(), len(values)), "Give it once, and start a sweep for each value.")
	}
	r[argument.Name] = strings.Join(values, ",")
	// JSON would quietly put other characters in their place.
	if !utf8.ValidString(r[argument.Name]) {
		return hint.With(fmt.Errorf("--%s is not valid UTF-8", argument.Flag()), "If it comes from a file, save that as UTF-8, or convert it with iconv.")
	}
	if argument.Shape == Statements {
		encoded, err := json.Marshal(append([]string{}, values...))
		r[argument.Name] = string(encoded)
		return err
	}
	if argument.Shape != Settings {
		return nil
	}
	settings, err := readSettings(argument, values)
	if err != nil {
		return err
	}
	return r.SetSettings(argument, settings)
}

// SetSettings takes the values of vary or settings, by setting.
func (r Request) SetSettings(argument Argument, settings map[string][]string) error {
	encoded, err := json.Marshal(settings)
	r[argument.Name] = string(encoded)
	return err
}

var assignment = regexp.MustCompile(`(?s)^\s*([\w.]+)\s*=(.*)$`)

// readSettings reads lists like "a=1,2,b=3" into {"a": ["1", "2"], "b": ["3"]}.
func readSettings(argument Argument, lists []string) (map[string][]string, error) {
	settings := map[string][]string{}
	for _, list := range lists {
		name := ""
		for item := range strings.SplitSeq(list, ",") {
			m := assignment.FindStringSubmatch(item)
			switch {
			case m != nil:
				name = strings.ToLower(m[1])
				settings[name] = append(settings[name], strings.TrimSpace(m[2]))
			case name == "":
				return nil, hint.With(fmt.Errorf("--%s %q names no setting", argument.Flag(), list),
					fmt.Sprintf("Write it like --%s maintenance_work_mem=64MB.", argument.Flag()))
			case strings.TrimSpace(item) == "":
			case argument.Name == "settings":
				// A fixed value may itself be a list, as for temp_tablespaces.
				settings[name][len(settings[name])-1] += "," + item
			default:
				settings[name] = append(settings[name], strings.TrimSpace(item))
			}
		}
	}
	return settings, nil
}

// call returns the query for pgdyno.sweep(). Its one parameter is the request, so values stay data.
func (r Request) call() string {
	var arguments []string
	for _, a := range Arguments {
		if _, given := r[a.Name]; given {
			name := "'" + a.Name + "'"
			arguments = append(arguments, a.Name+" => "+strings.NewReplacer("NAME", name, "@", "($1::jsonb->>"+name+")").Replace(a.read))
		}
	}
	return "SELECT pgdyno.sweep(" + strings.Join(arguments, ", ") + ") WHERE $1::jsonb IS NOT NULL"
}
