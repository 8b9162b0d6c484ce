//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(sh|sql|toml)\n(.*?)^```$")
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	starts    = regexp.MustCompile(`^pgdyno (run|enqueue)\b`)
	// CI runs these itself, or cannot: there is no Docker engine.
	elsewhere = regexp.MustCompile(`^(go install |go test \./\.\.\.|scripts/release |docker compose |psql -h 127\.0\.0\.1 -p 54329 )`)
	testName  = regexp.MustCompile(`^go test (\S+) .*-(?:run|bench|fuzz) '?([A-Z]\w+)`)
)

// shrink makes a sweep small enough for a test, whether it is a command, SQL or a file.
func shrink(code string) string {
	code = regexp.MustCompile(`((?:run|enqueue) .*--rows |rows => |rows = )[^\s,)]+`).ReplaceAllString(code, "${1}2000")
	code = regexp.MustCompile(`(--sample |sample => '|sample = ")[\d./]+%?`).ReplaceAllString(code, "${1}50%")
	if starts.MatchString(code) && !regexp.MustCompile(`--(rows|ddl|index)|\.toml`).MatchString(code) {
		code += " --rows 2000"
	}
	if starts.MatchString(code) && !strings.Contains(code, "--rounds") {
		code += " --rounds 1"
	}
	return code
}

// commands returns a block's commands as the test runs them: each sweep as it is written, but dry, and then in small.
func commands(t *testing.T, block string) (script string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
		line, _, _ = strings.Cut(strings.TrimSpace(line), "  #")
		switch line = strings.TrimSpace(line); {
		case line == "" || elsewhere.MatchString(line):
		case strings.HasPrefix(line, "go test "):
			named := testName.FindStringSubmatch(line)
			if named == nil || exec.Command("grep", "-rqE", `^func (Test|Benchmark|Fuzz)?\w*`+named[2], filepath.Join("../..", named[1])).Run() != nil {
				t.Errorf("no such test: %s", line)
			}
		case starts.MatchString(line):
			script += line + " --dry-run\n" + shrink(line) + "\n"
		case line == "pgdyno work":
			script += line + " --until-idle\n"
		default:
			script += line + "\n"
		}
	}
	return script
}

func pages(t *testing.T) []string {
	t.Helper()
	docs, err := filepath.Glob("../../docs/*.md")
	pgtest.Must(t, err)
	// That one makes the role that the others use.
	const first = "../../docs/rehearsing.md"
	return append([]string{first, "../../README.md"}, slices.DeleteFunc(docs, func(path string) bool { return path == first })...)
}

func TestTheCommandsAndSQLInTheDocsWork(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Start(t, 18, pgtest.Settings{pgtest.NeedsDisk: "on"})
	admin := server.Database(t)
	admin.Exec(`CREATE DATABASE shop`)
	admin.Exec(`CREATE DATABASE results`)
	admin.Exec(`CREATE ROLE me SUPERUSER LOGIN PASSWORD '...'; CREATE ROLE store_owner; CREATE ROLE alice; CREATE ROLE bob`)
	store := strings.Replace(admin.Conninfo(), admin.Name, "shop", 1)
	folder := t.TempDir()
	self, err := os.Executable()
	pgtest.Must(t, err)
	pgtest.Must(t, os.Symlink(self, filepath.Join(folder, "pgdyno")))
	hosts := regexp.MustCompile(`@[\w.]+example\.com/`)

	run := func(page, script string) {
		shell := exec.Command("bash", "-euxo", "pipefail", "-c", hosts.ReplaceAllString(script, fmt.Sprintf("@127.0.0.1:%d/", server.Port())))
		shell.Dir = folder
		shell.Env = append(os.Environ(), beMain+"=1", "PGDYNO_DB="+store, "PGDYNO_DIR="+folder, "PGPASSWORD=...", "PATH="+folder+":"+server.Binaries.Dir+":"+os.Getenv("PATH"))
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", page, err, out[max(0, len(out)-2000):])
		}
	}
	inPsql := func(statements string) string {
		return "pgdyno psql -X -v ON_ERROR_STOP=1 <<'END'\n" + statements + "\nEND\n"
	}
	run("the set-up", "pgdyno migrate\n"+inPsql(`CREATE EXTENSION vector; CREATE TABLE orders (id int PRIMARY KEY, customer_id int, placed timestamptz);
		INSERT INTO orders SELECT i, i % 100, now() - i * interval '1 h' FROM generate_series(1, 2000) i;
		CREATE TABLE docs AS SELECT id, id % 10 AS shop, ARRAY[random(), random(), random()]::vector(3) AS embedding FROM generate_series(1, 500) id;
		CREATE COLLATION upgraded (provider = icu, locale = 'en'); CREATE TABLE customers (name text COLLATE upgraded PRIMARY KEY);
		UPDATE pg_collation SET collversion = '1.0' WHERE collname = 'upgraded';`))
	ran := 0
	for _, page := range pages(t) {
		script := ""
		for _, block := range codeBlock.FindAllStringSubmatch(readFile(t, page), -1) {
			switch ran++; block[1] {
			case "sh":
				script += commands(t, block[2])
			case "sql":
				script += inPsql(shrink(block[2])) + "pgdyno work --until-idle\n"
			case "toml":
				script += "cat >sweep.toml <<'END'\n" + block[2] + "END\npgdyno run sweep.toml --dry-run\ncat >sweep.toml <<'END'\n" + shrink(block[2]) + "END\n"
			}
		}
		run(page, script)
	}
	if ran < 20 {
		t.Errorf("only %d blocks were found", ran)
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(readFile(t, page), -1) {
			path := page
			if target[1] != "" {
				path = filepath.Join(filepath.Dir(page), target[1])
			}
			content := strings.ToLower(strings.NewReplacer(".", "", "^", "", "'", "").Replace(readFile(t, path)))
			if target[2] != "" && !strings.Contains(content, "# "+strings.ReplaceAll(target[2], "-", " ")+"\n") {
				t.Errorf("%s: %s has no such heading", page, target[0])
			}
		}
	}
}

func TestTheJobForCIInTheDocsWorks(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db, _ := crateStore(t)
	step := regexp.MustCompile(`(?s)run: \|\n(.*?)\n      - `).FindStringSubmatch(readFile(t, "../../docs/migrations.md"))[1]
	folder := t.TempDir()
	self, err := os.Executable()
	pgtest.Must(t, err)
	pgtest.Must(t, os.Symlink(self, filepath.Join(folder, "pgdyno")))
	store := pgtest.Store(t)
	// As GitHub runs a step.
	run := func(base, script string) (string, error) {
		shell := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", script)
		shell.Dir = folder
		shell.Env = append(os.Environ(), beMain+"=1", "PGDYNO_DB="+store.Conninfo(), "REPLICA="+db.Conninfo(), "BASE="+base,
			"TMPDIR="+t.TempDir(), "PATH="+folder+":"+os.Getenv("PATH"))
		out, err := shell.CombinedOutput()
		return string(out), err
	}
	// The base moves on while the request is open, and the job checks out the merge of the two.
	out, err := run("", `
		git init --quiet --initial-branch main; git config user.name test; git config user.email test@example.com; mkdir migrations
		commit() { git add migrations && git commit --quiet --message test; }
		echo 'CREATE TABLE crate (id int);' >migrations/V1__crate.sql; echo 'SHOW work_mem;' >migrations/R__views.sql; commit
		git switch --quiet --create request
		echo 'ALTER TABLE crate ADD size int;' >'migrations/V7__add size.sql'
		echo 'ALTER TABLE crate RENAME size TO width;' >migrations/V7_1__rename.sql
		touch migrations/V8__nothing.sql
		echo 'CREATE INDEX by_width ON crate (width);' >migrations/V10__index.sql
		echo 'CREATE VIEW wide AS SELECT width FROM crate;' >migrations/R__views.sql; commit
		git switch --quiet main; echo 'CLUSTER crate;' >migrations/V2__others.sql; commit
		git switch --quiet --detach; git merge --quiet --no-edit request`)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if out, err := run("gone", step); err == nil {
		t.Errorf("the step passes though git fails:\n%s", out)
	}
	if out, err := run("main", step); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	store.Expect("migrations/V7__add size.sql\nmigrations/V7_1__rename.sql\nmigrations/V10__index.sql\nmigrations/R__views.sql",
		`SELECT file FROM pgdyno.statements((SELECT name FROM pgdyno.sweeps))`)
	pgtest.Contains(t, readFile(t, filepath.Join(folder, "report.md")), "**Passes:**", "add size.sql, line 1", "ON crate (width)")
}
