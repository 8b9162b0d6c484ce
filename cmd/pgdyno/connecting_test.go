package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestConnectionStringsOfOtherTools(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	c.run("status", "--db", db.Conninfo()+" keepalives=1 keepalives_idle=30 gssencmode=disable")
	url := fmt.Sprintf("postgres://postgres@/%s?host=%s&port=%d", db.Name, db.Server.SocketDir(), db.Server.Port())
	for _, pasted := range []string{" " + url + "\n", `"` + url + `"`, "DATABASE_URL='" + url + "'"} {
		c.run("run", "--dry-run", "--db", pasted, "--target", pasted)
	}

	for _, flag := range []string{"--db", "--target"} {
		for conninfo, words := range map[string]string{
			db.Conninfo() + " schema=public":           "the key schema. Take it out",
			db.Conninfo() + " sslcrl=root.crl":         "the key sslcrl. Take it out",
			db.Conninfo() + " gssencmode=require":      "the key gssencmode. Take it out",
			"jdbc:postgresql:///db?password=hush":      "Write postgresql:// in place of jdbc:postgresql://",
			"postgresql+psycopg://me:hush@/db?host=/x": "Write postgresql:// in place of postgresql+psycopg://",
		} {
			said := c.exits(exitFailed, "run", "--dry-run", flag, conninfo).stderr.String()
			pgtest.Contains(t, said, words)
			if strings.Contains(said, "hush") {
				t.Errorf("the password is in: %s", said)
			}
		}
	}
}

func TestAServerThatInsistsOnTLS(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t, pgtest.Default, nil).Database(t)
	rules := "local all all trust\nhostnossl all all 127.0.0.1/32 reject\n"
	pgtest.Must(t, os.WriteFile(filepath.Join(db.Server.DataDir(), "pg_hba.conf"), []byte(rules), 0o600))
	db.Server.Restart(t, "fast")
	url := fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", db.Server.Port())
	pgtest.Contains(t, cliOn(t, db).exits(exitFailed, "status", "--db", url).stderr.String(), "sslmode=require")
	url = strings.Replace(url, "disable", "require", 1)
	pgtest.Contains(t, cliOn(t, db).exits(exitFailed, "status", "--db", url).stderr.String(), "does not offer the TLS")
}

func TestALongInputGetsAShortMessage(t *testing.T) {
	t.Parallel()
	c := cliOn(t, pgtest.Store(t))
	const index = "CREATE INDEX ON t (a)"
	for _, arguments := range [][]string{
		{"--ddl", index + " WHERE " + strings.Repeat("(", 19000)},
		{"--ddl", index + strings.Repeat("/*", 9000)},
		{"--ddl", index + strings.Repeat(";", 19000) + "x"},
		{"--definition", strings.Repeat("(", 9000) + "nope" + strings.Repeat(")", 9000)},
		{"--rows", strings.Repeat("9", 19000)},
		{"--vary", strings.Repeat("x", 19000)},
		{"--settings", strings.Repeat("x", 19000) + "=1"},
	} {
		refusal := c.start(append([]string{"run", "--dry-run"}, arguments...)...)
		if status, said := refusal.wait(), refusal.stderr.String(); status != exitUsage || len(said) > 1200 {
			t.Errorf("%.40q ended with %d, and said %d bytes: %.300s", arguments, status, len(said), said)
		}
	}
}
