package sql_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/store"
)

const (
	addColumn  = "ALTER TABLE crate ADD n int;\n"
	concurrent = "CREATE INDEX CONCURRENTLY a ON crate (id);\n"
	detach     = "ALTER TABLE parted DETACH PARTITION part CONCURRENTLY;\n"
)

func TestAFileThatItsToolCannotRunFails(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	db.Exec(`CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (999); INSERT INTO parted TABLE crate;
		CREATE INDEX by_id ON parted (id); ALTER TABLE pallet ADD CONSTRAINT apart EXCLUDE (id WITH =)`)
	for ddl, want := range map[string]string{
		file("1_x.up.sql", addColumn+concurrent):                                                                 "golang-migrate runs it in one",
		file("1_x.up.sql", "SET lock_timeout = 0;"+concurrent):                                                   "only statement of its file",
		file("1.sql", "-- migrate:up transaction:false\n"+addColumn+concurrent):                                  "dbmate runs it in one",
		file("1.sql", "-- migrate:up\n"+concurrent+"-- migrate:down transaction:false\nDROP INDEX a;"):           "transaction:false",
		file("1.sql", "-- +migrate Up\n"+concurrent+"-- +migrate Down notransaction\n"):                          "Put notransaction",
		file("1.sql", "-- +goose NO TRANSACTION\n-- +goose Up\n-- +goose StatementBegin\n"+addColumn+concurrent): "share no StatementBegin",
		file("1.sql", concurrent+"---- create above / drop below ----\nDROP INDEX a;"):                           "disable-tx",
		file("V1__x.sql", addColumn+concurrent):                                                                  "Flyway refuses this file",
		file("V1__x.sql", detach):                                                                                "executeInTransaction=false",
		file("V1__x.sql", "REINDEX INDEX CONCURRENTLY crate_key;"):                                               "Flyway runs it in one",
		file("V1__x.sql", "REINDEX TABLE parted;"):                                                               "Flyway runs it in one",
		file("1/up.sql", concurrent):                                                                             "run_in_transaction = false",
		file("1/migration.sql", concurrent+"DROP INDEX CONCURRENTLY crate_code;"):                                "Prisma runs it in one",
		file("1/migration.sql", concurrent+"DO $$ BEGIN END $$;"):                                                "Prisma runs it in one",
		"BEGIN; REINDEX INDEX by_id; COMMIT;":                                                                    "from between BEGIN and COMMIT",
		"REINDEX INDEX CONCURRENTLY apart;":                                                                      "exclusion constraint",
		"BEGIN; CREATE INDEX ON crate (id);":                                                                     "never committed",
	} {
		if got := planned(db, ddl, troubles); !strings.Contains(got, want) || !regexp.MustCompile(`^(refused|The migration fails)`).MatchString(got) {
			t.Errorf("%s: got %q, want %q", ddl, got, want)
		}
	}
	var enclosed string
	for _, statement := range []string{detach, "REINDEX TABLE parted", "REINDEX INDEX by_id", "REINDEX SCHEMA app", "CLUSTER", "DISCARD ALL"} {
		enclosed += "BEGIN; " + statement + "; COMMIT;"
		db.Refuses("BEGIN; "+statement, "cannot run inside a transaction block")
		db.Exec(`ROLLBACK`)
	}
	const failing = `SELECT count(*) FROM pgdyno.statements('m') WHERE state = 'fails' AND note ~ 'cannot run inside a transaction block'`
	if got := planned(db, enclosed, failing); got != "6" {
		t.Errorf("of 6 statements that need no transaction, these fail in one: %s", got)
	}

	// Each is a way out that a failure names.
	for ddl, want := range map[string]string{
		file("1_x.up.sql", addColumn) + file("2_x.up.sql", concurrent):                                    "1:r: 1:n:a",
		file("V1__x.sql", "-- pgdyno: no transaction\n"+addColumn+concurrent):                             "2:r: 3:n:a",
		file("V1__x.sql", detach+"-- executeInTransaction=false"):                                         "1:r:",
		file("1/up.sql", concurrent+"-- run_in_transaction=false"):                                        "1:n:a",
		file("1.sql", "---- tern: disable-tx ----\n"+addColumn+concurrent):                                "2:r: 3:n:a",
		file("1.sql", "-- +migrate Up notransaction\n"+addColumn+concurrent):                              "2:r: 3:n:a",
		file("1.sql", "-- +goose NO TRANSACTION\n-- +goose Up\n"+addColumn+concurrent):                    "3:r: 4:n:a",
		file("1/migration.sql", addColumn+concurrent):                                                     "1:r: 2:n:a",
		"-- migrate:up\n" + addColumn + "-- migrate:down\n-- migrate:up transaction:false\n" + concurrent: "2:r: 5:n:a",
	} {
		if got := planned(db, ddl, outlineOfMigration); got != want {
			t.Errorf("%s: got %q, want %q", ddl, got, want)
		}
	}
	pgtest.Contains(t, planned(db, file("1/migration.sql", addColumn+concurrent), `SELECT message FROM pgdyno.warnings`), "Prisma before 7.4")
}

func TestFlywaysFilesRunInItsOrder(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	var ddl string
	for _, name := range []string{"R__b", "R__a", "V10__a", "V7_1__a", "U7__z", "V7__z", "V7.2__a"} {
		ddl += file("db/"+name+".sql", "SHOW work_mem;")
	}
	got := planned(db, ddl+file("db/V8__empty.sql", ""), `SELECT file FROM pgdyno.statements('m') UNION ALL SELECT message FROM pgdyno.warnings`)
	if want := "V7__z V7_1__a V7.2__a V10__a R__a R__b V8__empty is empty."; strings.NewReplacer("db/", "", ".sql", "", "\n", " ").Replace(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhereAConcurrentBuildStandsBesideItsTransaction(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	for ddl, want := range map[string]string{
		"DELETE FROM crate; CREATE INDEX a ON crate (id);":                            "before",
		"DELETE FROM pallet; CREATE UNIQUE INDEX a ON crate (id);":                    "Split the file",
		"CREATE INDEX a ON crate (id) WHERE crate.id > 0;":                            "Write the columns without",
		"CREATE INDEX a ON crate (id); DROP INDEX crate_code;":                        "before",
		addColumn + "CREATE INDEX a ON crate (n); CREATE INDEX b ON pallet (id);":     "after before",
		addColumn + "CREATE UNIQUE INDEX a ON crate (n); CREATE INDEX ON crate (id);": "after after",
		"CREATE TABLE box (id int); CREATE INDEX ON box (id);":                        "",
		"DELETE FROM crate; CREATE UNIQUE INDEX a ON crate (code);":                   "Split the file",
		"DROP INDEX crate_code; CREATE INDEX crate_code ON crate (id, code);":         "Split the file",
		addColumn + "CREATE INDEX a ON crate (n); COMMENT ON INDEX a IS '';":          "Split the file",
		addColumn + "CREATE INDEX a ON crate (n); ALTER TABLE crate RENAME TO box;":   "Split the file",
		"SAVEPOINT p; CREATE INDEX a ON crate (id); ROLLBACK TO p;":                   "Split the file",
		"ALTER TABLE crate RENAME TO box; CREATE INDEX ON box (id);":                  "after",
	} {
		got := plannedAs(db, store.Request{"concurrently": "true", "ddl": file("V1__x.sql", ddl)},
			`SELECT string_agg(moved, ' ' ORDER BY position) FROM _pgdyno.statement`)
		if strings.ToLower(want) != want {
			pgtest.Contains(t, got, "refused: V1__x.sql, line", want)
		} else if got != want {
			t.Errorf("%s: got %q, want %q", ddl, got, want)
		}
	}
}

func TestAConcurrentFormLeavesOutNoIndexOfToast(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	request := func(ddl string) store.Request { return store.Request{"concurrently": "true", "ddl": ddl} }
	pgtest.Must(t, plan(db, request("REINDEX TABLE crate")))
	db.Exec(`ALTER TABLE crate ADD note text;
		UPDATE crate SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n) WHERE id = 1`)
	pgtest.Contains(t, plannedAs(db, request("REINDEX TABLE crate"), troubles), "refused", "TOAST index of public.crate", "Write CONCURRENTLY")
	pgtest.Must(t, plan(db, request("REINDEX TABLE CONCURRENTLY crate")))
}
