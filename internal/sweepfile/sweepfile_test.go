package sweepfile_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/sweepfile"
)

const clean = `# Größe
name = "café"
rows = 5000
ordering = ["random"]
definition = """
btree
(id)"""
trial_timeout = "10m"
keep = true

[vary]
maintenance_work_mem = ["1MB", "2048"]
"hnsw.ef_search" = ["40"]

[settings]
jit = "false"
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := store.Request{"name": "café", "rows": "5000", "ordering": "random", "definition": "btree\n(id)", "trial_timeout": "10m", "keep": "true",
		"vary": `{"hnsw.ef_search":["40"],"maintenance_work_mem":["1MB","2048"]}`, "settings": `{"jit":["false"]}`}
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		pgtest.Must(t, err)
		return encoded
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	top, _, _ := strings.Cut(clean, "[vary]")
	for name, file := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": windows, "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"no last newline": strings.TrimSpace(clean),
		"single values":   edit(`["random"]`, `"random"`, `["40"]`, `"40"`, `["1MB", "2048"]`, `"1MB,2048"`, `"10m"`, `["10m"]`),
		"quoted or not":   edit("5000", `"5000"`, `"2048"`, "2_048", `"40"`, "0x28", "true", `"true"`, `"false"`, "false"),
		"dashes and dots": edit("trial_timeout", "trial-timeout", `"hnsw.ef_search"`, "hnsw.ef_search"),
		"inline tables":   top + `vary = {maintenance_work_mem = ["1MB", 2048], hnsw = {ef_search = 40}}` + "\nsettings.jit = false",
		"as flags":        top + `vary = ["maintenance_work_mem=1MB,2048", "hnsw.ef_search=40"]` + "\nsettings = 'jit=false'",
	} {
		if got, err := sweepfile.Read("f", strings.NewReader(file)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestRefusalsNameTheLineAndTheWayOut(t *testing.T) {
	for file, words := range map[string][]string{
		"rows = 1\r\n\r\nroudns = 3":         {`f, line 3: there is no key "roudns"`, "Did you mean rounds?"},
		"Rows = 1":                           {"line 1", "Did you mean rows?"},
		"rows = 1\n[setting]":                {`line 2: there is no key "setting"`, "Did you mean settings?"},
		"maintenance_work_mem = 1":           {"The nearest is", "under [vary]"},
		"[vary]\nwork_mem = 1\nrounds = 3":   {"line 3: rounds is taken for a setting", "above the first table"},
		"rows = 1\nbudget = 2h":              {"line 2", `budget = "2h"`},
		"name = “x”":                         {"line 1", "outside ASCII", "straight quotes"},
		"[sweep]":                            {"in no table"},
		"dry-run = true":                     {"as a flag"},
		"rows = 1\nrows = 2":                 {"line 2", "rows"},
		"indexes_of = 'a'\nindexes-of = 'b'": {"line 2", "on line 1 too"},
		"rows = [1, 2]":                      {"rows has 2 values"},
		"[rows]\na = 1":                      {"not a table"},
		"vary = '1MB'":                       {"line 1", "names no setting"},
		"vary.a = [[1]]":                     {"vary.a has a list"},
		`name = "a\u0000"`:                   {"zero character"},
		"rows = 1\nname = 'caf\xe9'":         {"line 2", "Save the file as UTF-8"},
		"r\x00o\x00":                         {"byte order mark"},
		"[vary]\n[vary]":                     {"line 2", "on line 1 too"},
		"rows = [":                           {"line 1", "is TOML"},
		manySettings():                       {"at most 200 keys"},
		"# nothing":                          {"has no keys"},
		"#" + strings.Repeat(" ", sweepfile.MaxBytes): {"larger than 1MB"},
	} {
		if _, err := sweepfile.Read("f", strings.NewReader(file)); err == nil {
			t.Errorf("was accepted: %.50q", file)
		} else {
			message, advice := hint.Split(err)
			pgtest.Contains(t, message+" "+advice, words...)
		}
	}
}

func manySettings() string {
	var file strings.Builder
	for i := 0; file.Len() < sweepfile.MaxBytes-100; i++ {
		fmt.Fprintf(&file, "settings.s%d = 1\n", i)
	}
	return file.String()
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("[[vary]]\n'' = {a = []}\nordering = []")
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := sweepfile.Read("f", strings.NewReader(file)); err != nil {
			if _, advice := hint.Split(err); advice == "" {
				t.Fatalf("%q gave no way out: %v", file, err)
			}
		}
	})
}
