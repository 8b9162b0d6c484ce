package contest_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

const (
	accounts = `CREATE TABLE accounts AS
		SELECT id, id % 7 AS shop, 'n' || id AS name, id % 10 = 0 AS live FROM generate_series(1, 3000) id; ANALYZE accounts;`
	eligible = `SELECT string_agg(label, '; ' ORDER BY id) FROM _pgdyno.definition WHERE label IS NOT NULL AND NOT changes_constraint`
)

func TestTheScriptKeepsTheUniquenessThatWasAskedFor(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(accounts)
	const unique = `ddl => 'CREATE UNIQUE INDEX i ON accounts (id)', `
	for _, c := range []struct{ arguments, pick, reason string }{
		{unique + `alternatives => ARRAY['brin (id)', 'UNIQUE (id) WHERE live'], `,
			"unique btree (id)", "rules out brin (id); unique btree (id) WHERE live."},
		{unique + `alternatives => ARRAY['(name)'], queries => ARRAY['SELECT id FROM accounts WHERE name = ''n7'''], `,
			"unique btree (id)", "for its constraint: the planner does not use it"},
		{unique + `alternatives => ARRAY['UNIQUE (id) WITH (fillfactor = 100)', 'brin (id)'], `,
			"unique btree (id) WITH (fillfactor='100')", "rules out brin (id)."},
		{`ddl => 'CREATE INDEX i ON accounts (id) WITH (fillfactor = 50)', alternatives => ARRAY['UNIQUE (id)'], `,
			"btree (id) WITH (fillfactor='50')", "rules out unique btree (id)."},
	} {
		sweeptest.Sweep(t, db, c.arguments)
		db.Expect(c.pick, definitions+` WHERE picked`)
		pgtest.Contains(t, db.Text(advice), c.reason)
		paste(db, db)
		_, err := db.Try(`INSERT INTO accounts VALUES (1, NULL, NULL, false)`)
		if isRefused := err != nil; isRefused != strings.HasPrefix(c.arguments, unique) {
			t.Errorf("%s: a duplicate gave the error %v", c.arguments, err)
		}
		db.Exec(`SELECT pgdyno.drop_sweep('s'); DELETE FROM accounts WHERE shop IS NULL;
			DROP INDEX IF EXISTS i, accounts_id_idx`)
	}
}

func TestAUniqueIndexThatFailsIsNotReplacedByAPlainOne(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(accounts)
	sweeptest.Sweep(t, db, `ddl => 'CREATE UNIQUE INDEX ON accounts (shop)', alternatives => ARRAY['(shop)'], `)
	pgtest.Contains(t, db.Text(sweeptest.SweepState), "failed|", "could not create unique index")
	db.Expect("0", `SELECT count(*) FROM pgdyno.runbook('s')`)
}

func TestWhichDefinitionsEnforceTheSame(t *testing.T) {
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		db := pgtest.Shared(t, major).Store(t)
		db.Exec(accounts + `ALTER TABLE accounts ADD CONSTRAINT later UNIQUE (id) DEFERRABLE, ADD CONSTRAINT apart EXCLUDE (name WITH =)`)
		cases := map[string]string{
			`ddl => 'CREATE UNIQUE INDEX ON accounts (shop, name)', queries => '{TABLE accounts}', alternatives => ARRAY[
				'UNIQUE (name DESC, shop) INCLUDE (id)', 'UNIQUE (shop, name text_pattern_ops)', 'UNIQUE (shop, name COLLATE "POSIX")',
				'UNIQUE (name)', 'UNIQUE (shop, name, id)', 'UNIQUE (shop) INCLUDE (name)', 'UNIQUE (shop, lower(name))',
				'(shop, name)'], `: `unique btree (shop, name); unique btree (name DESC, shop) INCLUDE (id); ` +
				`unique btree (shop, name text_pattern_ops); unique btree (shop, name COLLATE "POSIX")`,
			`ddl => 'CREATE UNIQUE INDEX ON accounts (name) WHERE live',
				alternatives => ARRAY['UNIQUE (name)', 'UNIQUE (name) WHERE NOT live', 'UNIQUE (name DESC) WHERE live'], `: `unique btree (name) WHERE live; ` +
				`unique btree (name DESC) WHERE live`,
			`index => 'later', vary => '{"fillfactor": 100}', `:                                `unique btree (id)`,
			`index => 'apart', vary => '{"fillfactor": 100}', queries => '{TABLE accounts}', `: `btree (name); no new index`,
		}
		if major >= 15 {
			db.Exec(`CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
			cases[`ddl => 'CREATE UNIQUE INDEX ON accounts (name COLLATE blind)', alternatives => ARRAY['UNIQUE (name)'], `] =
				`unique btree (name COLLATE public.blind)`
			cases[`ddl => 'CREATE UNIQUE INDEX ON accounts (name) NULLS NOT DISTINCT',
				alternatives => ARRAY['UNIQUE (name)', 'UNIQUE (name DESC) NULLS NOT DISTINCT'], `] =
				`unique btree (name) NULLS NOT DISTINCT; unique btree (name DESC) NULLS NOT DISTINCT`
		}
		for arguments, want := range cases {
			sweeptest.Plan(t, db, arguments)
			db.Expect(want, eligible)
			db.Exec(`SELECT pgdyno.drop_sweep('s')`)
		}
	})
}
