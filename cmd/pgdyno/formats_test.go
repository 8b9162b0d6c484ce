package main

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	pgtest.Must(t, err)
	return string(content)
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	pgtest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// records returns a CSV's rows by column.
func records(t *testing.T, output string) (rows []map[string]string) {
	t.Helper()
	all, err := csv.NewReader(strings.NewReader(output)).ReadAll()
	pgtest.Must(t, err)
	for _, record := range all[1:] {
		row := map[string]string{}
		for i, column := range all[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

type exported struct {
	Sweep                                        struct{ Name, State string }
	Recommendations, Results, Forecast, Subjects []struct{ Subject string }
	Trials                                       []struct {
		Seconds *float64
		Error   string
	}
}

func decoded[T any](t *testing.T, output string) (value T) {
	t.Helper()
	pgtest.Must(t, json.Unmarshal([]byte(output), &value))
	return value
}

func TestCSVAndJSONHaveEveryTrial(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	db.Exec(`ALTER DATABASE ` + db.Name + ` SET timezone = 'Asia/Tokyo'; ALTER DATABASE ` + db.Name + ` SET extra_float_digits = -10`)
	path := filepath.Join(t.TempDir(), "out.CSV")
	pgtest.Contains(t, c.run(with(small, "run", "--name", "s", "-o", path)...), "Recommendation")

	trials := records(t, readFile(t, path))
	export := decoded[exported](t, c.run("report", "s", "--format", "json"))
	if len(trials) != 6 || len(export.Trials) != 6 || len(export.Results) != 4 || len(export.Recommendations) != 2 || len(export.Forecast) != 0 {
		t.Fatalf("%d trials in CSV, and in JSON %+v", len(trials), export)
	}
	for i, trial := range trials {
		db.Expect("t|t|t|t|t", `SELECT seconds = $2 AND seconds = $3, started_at = $4, warmup = $5, settings = $6, graph_full_at IS NULL FROM pgdyno.trials WHERE attempt = $1`,
			trial["attempt"], trial["seconds"], marshalled(t, export.Trials[i].Seconds), trial["started_at"], trial["warmup"], trial["settings"])
		if trial["graph_full_at"] != "" || !strings.HasSuffix(trial["started_at"], "+00:00") {
			t.Errorf("want NULL empty and times in UTC: %v", trial)
		}
	}
	// Scripts rely on these. Columns are only ever appended.
	if !strings.HasPrefix(readFile(t, path), "sweep,subject,round,warmup,settings,memory_kb,table_rows,outcome,error,started_at,finished_at,seconds,checkpointed,"+
		"workers_launched,spilled,sort_runs,merge_passes,temp_bytes,wal_bytes,index_bytes,candidate,hint,outlier,workers_requested,graph_full_at,cpu_seconds,"+
		"phases,checkpoint_inside,overlapped,waited_for_lock,setup_seconds,settings_in_effect,attempt,share") {
		t.Error("the header has changed")
	}

	if forecast := records(t, c.run("report", "s", "--format", "csv", "--rows", "2^24")); len(forecast) != 4 || forecast[0]["table_rows"] != "16777216" {
		t.Errorf("the forecast is %v", forecast)
	}
	for _, format := range []string{"text", "markdown", "html"} {
		unwrapped := strings.Join(strings.Fields(c.run("report", "s", "--format", format, "--rows", "5M")), " ")
		pgtest.Contains(t, unwrapped, "Forecast for random at 5,000,000 rows", "single size", "fits at",
			"2,000 rows. For 5,000,000 rows the forecast picks")
	}
	for _, wrong := range [][]string{{"--rows", "many"}, {"--rows", "0"}, {"--format", "pdf"}, {"s", "--rows", "1M"}, {"--format", "toml", "--rows", "1M"},
		{"--format", "sql", "--rows", "1M"}, {"s", "--format", "sql"}} {
		pgtest.Contains(t, c.exits(exitUsage, with(wrong, "report", "s")...).stderr.String(), "\nhint: ")
	}
}

func marshalled(t *testing.T, value *float64) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	pgtest.Must(t, err)
	return string(encoded)
}

func TestEveryFormatShowsWhatThereIs(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	c.exits(exitFailed, with(small, "run", "--name", "failed", "--distinct-keys", "2", "--definition", "unique btree (id)")...)
	db.Exec(`SELECT pgdyno.add_target('far', 'host=/nowhere'), pgdyno.sweep(name => 'unplanned', target => 'far'), pgdyno.sweep(name => 'queued'),
			pgdyno.sweep(name => 'begun', sample => '10%');
		INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds) SELECT max(id), 1, 'ok', 0.5 FROM _pgdyno.candidate`)
	states := map[string]string{"failed": "failed", "unplanned": "queued", "queued": "queued", "begun": "queued"}
	for name, state := range states {
		for _, format := range []string{"text", "markdown", "html"} {
			pgtest.Contains(t, c.run("report", name, "--format", format, "--rows", "1B"), "so far ("+state+")")
			pgtest.Contains(t, c.run("report", name, "begun", "--format", format), "A is "+name)
		}
		if got := decoded[exported](t, c.run("report", name, "--format", "json")); got.Sweep.State != state || got.Trials == nil {
			t.Errorf("%s is %+v", name, got)
		}
		pgtest.Contains(t, c.run("report", name, "--format", "csv"), "sweep,subject,")
	}
	pgtest.Contains(t, c.run("report", "begun", "--details"), "random: keep 64MB (provisional)", "Samples of random")
}

func isForOneSweep(format string) bool {
	return format == "toml" || format == "sql" || format == "make"
}

func TestUsersTextStaysText(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	const name, index = `=1+1 <script>x</script> |*`, "@<img src=x>\x1b[2J\u009b\u202e"
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 100) AS id; CREATE INDEX "` + index + `" ON t (id)`)
	c.run("run", "--name", name, "--indexes-of", "t", "--rounds", "1", "--vary", "maintenance_work_mem=1MB,2MB")
	db.Exec(`UPDATE _pgdyno.trial SET error = $1 WHERE round = 0`, " -cmd|'/c calc'!A0\r\n"+index)

	for _, format := range formats {
		for _, names := range [][]string{{name}, {name, name}} {
			// A plan's folder has tests of its own.
			if format == "make" || isForOneSweep(format) && len(names) == 2 {
				continue
			}
			output := c.run(with(names, "report", "--format", format)...)
			if strings.ContainsAny(output, "\x1b\r\u009b\u202e") {
				t.Errorf("%s has control codes", format)
			}
			if format == "html" && (strings.Contains(output, "<script") || strings.Contains(output, "<img")) {
				t.Error("the page has the user's tags")
			}
		}
	}
	warmup := records(t, c.run("report", name, "--format", "csv"))[0]
	if warmup["sweep"] != "'"+name || !strings.HasPrefix(warmup["subject"], "'@") || !strings.HasPrefix(warmup["error"], "' -cmd") {
		t.Errorf("a formula got through: %q", warmup)
	}
	if export := decoded[exported](t, c.run("report", name, "--format", "json")); export.Sweep.Name != name || export.Subjects[0].Subject != index {
		t.Errorf("JSON changed the names: %q", export.Subjects)
	}
}

func TestTwoVersionsAreCompared(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	c := cliOn(t, pgtest.Store(t))
	for name, major := range map[string]int{"old": 14, "new": 18} {
		c.run(with(small, "run", "--name", name, "--target", pgtest.Shared(t, major).Database(t).Conninfo())...)
	}
	for _, format := range slices.DeleteFunc(slices.Clone(formats), isForOneSweep) {
		pgtest.Contains(t, c.run("report", "old", "new", "--format", format), "version", "14.", "18.", "io_method", "32MB", "unclear")
	}
	export := decoded[struct {
		A, B       exported
		Comparison []struct{ Ratio float64 }
	}](t, c.run("report", "old", "new", "--format", "json"))
	if len(export.A.Trials) != 6 || len(export.B.Trials) != 6 || len(export.Comparison) != 4 || export.Comparison[0].Ratio <= 0 {
		t.Errorf("%+v", export)
	}
}

func TestAnUnwritableOutputIsFoundFirst(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	c, folder := cliOn(t, db), t.TempDir()
	for _, path := range []string{folder, filepath.Join(folder, "missing", "report.html")} {
		pgtest.Contains(t, c.exits(exitFailed, with(small, "run", "-o", path)...).stderr.String(), "cannot write the report", "hint: Name a file")
	}
	// A command that fails later leaves the file as it was, or absent.
	old, file := writeFile(t, "old.html", "precious"), writeFile(t, "sweep.toml", "rows = 5")
	c.exits(exitUsage, "run", "--rows", "0", "-o", old)
	c.exits(exitUsage, "run", "--rows", "0", "-o", filepath.Join(folder, "new.html"))
	pgtest.Contains(t, c.exits(exitUsage, "run", file, "-o", file).stderr.String(), "overwrite the sweep file")
	if left, _ := os.ReadDir(folder); len(left) > 0 || readFile(t, old) != "precious" {
		t.Error("a file was left or lost")
	}
	db.Expect("0", `SELECT count(*) FROM pgdyno.sweeps`)
}
