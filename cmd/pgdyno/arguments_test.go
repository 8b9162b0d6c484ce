package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/store"
)

// Each argument is given in SQL, as a flag and in a file, with one result; and the report's file repeats that.
func TestFlagsKeysAndArgumentsAreInStep(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 5000) AS id; CREATE INDEX "I x" ON t (id); SELECT pgdyno.add_target('again', $$` + db.Conninfo() + `$$)`)
	db.Exec(`SET pgdyno.may_flood_buffers = on; ALTER DATABASE ` + db.Text(`SELECT current_database()`) + ` SET pgdyno.may_flood_buffers = on`)
	type spellings struct{ sql, flag, toml string }
	same := func(value string) spellings { return spellings{"'" + value + "'", value, "'" + value + "'"} }
	values := map[string]spellings{
		"name": same("named"), "preset": same("classic"), "rows": {"5000", "5k", "5e3"}, "ordering": {"'{random,reversed}'", "random,reversed", `["random", "reversed"]`},
		"key": same("uuid"), "distinct_keys": {"10", "10", "10"}, "definition": same("hash (id)"), "index": same(`"I x"`), "indexes_of": same("t"),
		"ddl":      same(`CREATE INDEX "\" ON t (id)`),
		"vary":     {`'{"work_mem": ["1MB", "2MB"], "jit": ["on", "off"]}'`, "work_mem=1MB,2MB,jit=on,off", `{work_mem = ["1MB", 2048], jit = [true, false]}`},
		"settings": {`'{"datestyle": "ISO, DMY"}'`, "datestyle=ISO, DMY", `{datestyle = "ISO, DMY"}`},
		"rounds":   {"2", "2", "'2'"}, "tolerance": {"2.5", "2.5%", "2.5"}, "budget": {"'26h'", "26h", "93600"}, "trial_timeout": {"'10m'", "10m", "00:10:00"},
		"disk_limit": same("5GB"), "unlogged": {"true", "true", "true"}, "keep": {"true", "true", "'yes'"}, "target": same("again"),
		"seed": {"-7", "-7", "-7"}, "sample": same("50%"), "confirm": {"true", "true", "true"}, "concurrently": {"true", "true", "true"},
		"source": same("again"), "cache": same("cold"), "which": same("invalid"),
		"alternatives": {"'{hash (id)}'", "hash (id)", "['hash (id)']"},
		"queries":      {"ARRAY['SELECT id, name FROM your_table']", "SELECT id, name FROM your_table", "'SELECT id, name FROM your_table'"},
		"recall":       {"0.9", "90%", "0.9"},
		"check_rows":   {"false", "false", "false"},
	}
	var names []string
	for _, argument := range store.Arguments {
		names = append(names, argument.Name)
	}
	db.Expect(strings.Join(names, ","), `SELECT array_to_string(proargnames, ',') FROM pg_proc WHERE oid = 'pgdyno.sweep'::regproc`)
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(maps.Keys(values))) {
		t.Fatal("give each argument a value above")
	}

	// So small a sample comes in one size, which is quick to plan.
	const base = "sample => '199', seed => 1"
	// take returns what the one sweep was asked, and drops it.
	take := func() string {
		defer db.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		return db.Text(`SELECT arguments, name = 'named' FROM pgdyno.sweeps`)
	}
	db.Exec(`SELECT pgdyno.sweep(` + base + `)`)
	plain := take()
	for _, argument := range store.Arguments {
		value := values[argument.Name]
		inSQL, flags, file := argument.Name+" => "+value.sql, []string{"enqueue", "--" + argument.Flag() + "=" + value.flag}, argument.Name+" = "+value.toml
		others := [][2]string{{"sample", "199"}, {"seed", "1"}}
		if argument.Name == "source" {
			others = append(others, [2]string{"index", `"I x"`})
		}
		if argument.Name == "recall" {
			continue // it needs pgvector, and has tests of its own
		}
		if argument.Name == "which" {
			others = append(others, [2]string{"indexes_of", "t"})
		}
		for _, other := range others {
			if other[0] != argument.Name {
				inSQL, flags, file = fmt.Sprintf("%s, %s => '%s'", inSQL, other[0], other[1]), append(flags, "--"+strings.ReplaceAll(other[0], "_", "-"), other[1]), fmt.Sprintf("%s\n%s = '%s'", file, other[0], other[1])
			}
		}
		repeat := c.run("report", "--format", "toml", db.Text(`SELECT pgdyno.sweep(`+inSQL+`)`))
		want := take()
		if want == plain {
			t.Errorf("%s changes nothing", argument.Name)
		}
		ways := [][]string{flags, {"enqueue", writeFile(t, "given.toml", file)}, {"enqueue", writeFile(t, "repeat.toml", repeat)}}
		if argument.Name == "name" {
			ways[2] = append(ways[2], "--name", "named")
		}
		for _, way := range ways {
			if c.run(way...); take() != want {
				t.Errorf("%q gives another sweep than %s", way, want)
			}
		}
	}
}

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	cliOn(t, db).run("enqueue", "--name", "a'; --", "--rows", "2^10", "--ordering", "random, reversed", "--ordering", "sorted", "--key", "uuid",
		"--distinct-keys", "1k", "--definition", "hash (id)", "--vary", "maintenance_work_mem=1M, 2 mb,work_mem=1MB", "--vary", "work_mem=2MB,",
		"--settings", "jit=off,datestyle=ISO, DMY", "--rounds", "2", "--tolerance", "2.5%", "--budget", "1h30m", "--trial-timeout", "10m",
		"--disk-limit", "1GiB", "--unlogged", "--keep", "--seed", "-7")
	db.Expect(`a'; --|24|{"work_mem": ["1MB", "2MB"], "maintenance_work_mem": ["1MB", "2MB"]}|{"jit": "off", "datestyle": "ISO, DMY"}|2.5|01:30:00|00:10:00|t|t|-7`,
		`SELECT name, trials_planned, vary, settings, tolerance, budget, trial_timeout, unlogged, keep, seed FROM pgdyno.sweeps`)
	db.Expect("random reversed sorted|1024|uuid|1000|hash",
		`SELECT string_agg(subject, ' ' ORDER BY position), table_rows, key, distinct_keys, method FROM pgdyno.subjects GROUP BY 2, 3, 4, 5`)
}

func TestFlagsOverrideTheFile(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	file := writeFile(t, "sweep.toml", "rows = 1000\nrounds = 9\nkeep = true\n[vary]\nwork_mem = ['1MB', '2MB']\njit = [true, false]")
	c.run("run", file, "--rounds", "1", "--keep=false", "--vary", "work_mem=3MB")
	db.Expect(`done|1000|1|f|{"work_mem": ["3MB"]}`, `SELECT state, arguments->>'rows', rounds, keep, vary FROM pgdyno.sweeps`)
	for path, words := range map[string]string{
		writeFile(t, "a.toml", "\nrow = 1"): "a.toml, line 2", writeFile(t, "b.toml", "keep = 'maybe'"): "neither true nor false", file + "x": "cannot read the sweep file",
	} {
		pgtest.Contains(t, c.exits(exitUsage, "enqueue", path).stderr.String(), words, "\nhint: ")
	}
}

func TestCompletion(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	db.Exec(`CREATE TABLE word (spelling text COLLATE "en-x-icu" PRIMARY KEY); INSERT INTO word VALUES ('a'), ('A')`)
	db.Refuses(`CREATE UNIQUE INDEX CONCURRENTLY ON word (lower(spelling))`, "could not create")
	db.Exec(`SELECT pgdyno.sweep(name => n) FROM unnest('{nightly,other}'::text[]) n`)
	if got := c.run("__complete", "report", "ni"); got != "nightly\n:4\n" {
		t.Errorf("got %q", got)
	}
	pgtest.Contains(t, c.run("__complete", "run", "--format", ""), "markdown\n")
	pgtest.Contains(t, c.run("__complete", "run", "--target", ""), "store\n")
	pgtest.Contains(t, c.run("completion", "zsh"), "#compdef pgdyno")
	for argument, choices := range store.Choices {
		for _, choice := range choices {
			flags, planned := []string{"enqueue", "--dry-run", "--" + argument, choice}, "Trials:"
			if argument == "which" {
				flags, planned = append(flags, "--indexes-of", "*"), "Rebuild:"
			}
			pgtest.Contains(t, c.run(flags...), planned)
		}
	}

	idle := localCLI(t)
	if idle.run("__complete", "status", "") != ":4\n" || !strings.Contains(idle.exits(0, "stop").stderr.String(), "No server") {
		t.Error("completion started a server")
	}
}

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	c := cli{t: t}
	pgtest.Contains(t, c.run("--version"), "pgdyno version ", "store revision")
	verbs := strings.Fields("run enqueue work status report watch pause resume extend cancel drop target migrate psql stop completion")
	if listed := strings.Count(c.run("__complete", ""), "\t"); listed != len(verbs)+1 {
		t.Errorf("there are %d verbs, with help", listed)
	}
	for _, verb := range append(verbs, "", "target add", "target list", "target remove") {
		_, examples, found := strings.Cut(c.run(append(strings.Fields(verb), "--help")...), "Examples:\n")
		if !found {
			t.Errorf("pgdyno %s has no example", verb)
		}
		examples, _, _ = strings.Cut(examples, "\n\n")
		for example := range strings.Lines(examples) {
			// Flags are parsed before --help is heeded, but for psql's.
			if words := strings.Fields(example); words[0] == "pgdyno" && words[1] != "psql" {
				c.run(append(words[1:], "--help")...)
			}
		}
	}
}
