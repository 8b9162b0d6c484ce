package elsewhere_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const yard = crates + `
	CREATE INDEX crate_code ON crate (code); CREATE INDEX crate_id ON crate (id);
	CREATE TABLE pallet (id int NOT NULL, tag text) PARTITION BY HASH (id);
	CREATE TABLE pallet_0 PARTITION OF pallet FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE pallet_1 PARTITION OF pallet FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO pallet SELECT id, left(code, 2) FROM crate LIMIT 5000;`

const wholeMigration = `
	SET maintenance_work_mem = '2MB';
	REINDEX TABLE crate;
	BEGIN;
	CREATE TYPE shade AS ENUM ('dark', 'light');
	ALTER TABLE crate ADD shade shade NOT NULL DEFAULT 'dark', ADD token uuid DEFAULT gen_random_uuid();
	ALTER TABLE pallet RENAME id TO no;
	CREATE INDEX by_shade ON crate (shade, code);
	CREATE UNIQUE INDEX by_token ON crate (token);
	COMMIT;
	ALTER TABLE pallet ADD CONSTRAINT pallet_pkey PRIMARY KEY (no);
	CREATE INDEX CONCURRENTLY by_id ON crate (id DESC);`

// onBoth runs a test with the tables on another server, and on the target itself.
func onBoth(t *testing.T, test func(t *testing.T, p pair, arguments func(ddl string) string)) {
	t.Run("source", func(t *testing.T) {
		t.Parallel()
		p := newPair(t, yard)
		test(t, p, p.arguments)
	})
	t.Run("target", func(t *testing.T) {
		t.Parallel()
		store := pgtest.Store(t)
		test(t, pairOf(store, store, yard), func(ddl string) string { return OneValue + "ddl => " + quote.Literal(ddl) + ", " })
	})
}

func TestAMigrationIsRehearsedAndItsScriptRuns(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	onBoth(t, func(t *testing.T, p pair, arguments func(string) string) {
		Sweep(t, p.store, arguments(wholeMigration))
		p.store.Expect("done|6|6|", SweepState)
		p.source.Expect("2|0", `SELECT relnatts, (SELECT count(*) FROM pg_type WHERE typname = 'shade') FROM pg_class WHERE relname = 'crate'`)
		p.store.Expect("3|reads and writes\n6|reads and writes\n8|reads and writes\n9|reads and writes\n11|reads and writes\n12|nothing",
			`SELECT line, blocks FROM pgdyno.statements('s') WHERE seconds > 0`)
		p.store.Expect("6|{rewrite}", `SELECT line, work FROM pgdyno.statements('s') WHERE table_bytes > 0`)
		p.store.Expect("reads and writes|t", `SELECT blocks, seconds > 0 FROM pgdyno.totals('s') WHERE subject IS NULL`)

		p.source.Restore(p.store.Text(`SELECT pgdyno.script('s')`))
		p.store.Expect(p.source.Text(`SELECT sum(pg_relation_size(coalesce(relid, name))) FROM unnest('{by_id,by_shade,by_token,crate_code,crate_id,pallet_pkey}'::regclass[]) name
			LEFT JOIN pg_partition_tree(name) ON true GROUP BY name ORDER BY name::text`), `SELECT index_bytes FROM pgdyno.results ORDER BY subject`)
		p.expectTidy()
	})
}

func TestAMigrationCanBeGivenItsConcurrentForm(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, yard)
	Sweep(t, p.store, `concurrently => true, `+p.arguments(`
		REINDEX TABLE crate; ALTER TABLE crate ADD CONSTRAINT crate_key UNIQUE (id);
		ALTER TABLE pallet ADD PRIMARY KEY (id); CREATE INDEX by_tag ON pallet (tag)`))
	pgtest.Contains(t, p.store.Text(`SELECT message FROM pgdyno.gate('s', 'blocking=0') WHERE passes`), "judged the script")
	p.store.Expect("nothing|reads and writes|0", `SELECT blocks, blocks_briefly, blocking_seconds FROM pgdyno.totals('s') WHERE subject IS NULL`)
	p.source.Restore(p.store.Text(`SELECT pgdyno.script('s')`))
	p.source.Expect("crate_key\npallet_0_pkey\npallet_1_pkey\npallet_pkey",
		`SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND contype IN ('p', 'u') ORDER BY 1`)
	p.source.Expect("9|t", `SELECT count(*), bool_and(indisvalid) FROM pg_index WHERE indrelid::regclass::text ~ '^(crate|pallet)'`)
}

func TestTheScriptGivesTheAdvisedSettingsToOneBuildOnly(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, yard)
	const check = `DO $$ BEGIN ASSERT current_setting('work_mem') = '5MB'; END $$;`
	Sweep(t, p.store, `settings => '{"work_mem": "7MB"}', `+p.arguments(
		`SET work_mem = '5MB'; CREATE INDEX ON pallet (tag);`+check+`BEGIN; CREATE INDEX ON pallet (id);`+check+`COMMIT;`+check))
	script := p.store.Text(`SELECT pgdyno.script('s')`)
	pgtest.Contains(t, script, "SET work_mem = '7MB'", "SET LOCAL work_mem = '7MB'")
	p.source.Restore(script)
}

func TestTheGate(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, yard)
	const failing = `SELECT message FROM pgdyno.gate('s', $1) WHERE NOT passes`
	p.source.Exec("ALTER DATABASE " + p.source.Name + " SET maintenance_work_mem = '4MB'")
	Enqueue(p.store, p.arguments("CREATE INDEX CONCURRENTLY ON crate (code);\nCREATE INDEX ON pallet (tag);"))
	pgtest.Contains(t, p.store.Text(failing, "time=1h"), "its state is queued")
	Work(t, p.store)
	p.store.Expect("", failing, "time=1h,blocking=1h,disk=1GB")
	p.store.Expect("t|t", `
		SELECT abs(total.seconds - sum(each.seconds)) < 1e-9,
		       abs(total.blocking_seconds - sum(each.seconds) FILTER (WHERE each.blocks <> 'nothing')) < 1e-9
		FROM pgdyno.totals('s') total, pgdyno.statements('s') each WHERE total.subject IS NULL GROUP BY total.seconds, total.blocking_seconds`)
	pgtest.Contains(t, p.store.Text(failing, "blocking=0"), "over the limit blocking=0", "line 2 (CREATE INDEX ON pallet (tag))")
	pgtest.Contains(t, p.store.Text(failing, "disk=1MB"), "over the limit disk=1MB", "line 1 (")
	// The middle of the range is within this limit, and its upper end is not.
	pgtest.Contains(t, p.store.Text(failing, p.store.Text(`SELECT format('time=%s s', round((seconds + high_seconds)::numeric / 2, 6))
		FROM pgdyno.totals('s') WHERE subject IS NULL`)), "over the limit time=")

	for ddl, want := range map[string]string{
		"CREATE UNIQUE INDEX ON pallet (id, tag); CREATE UNIQUE INDEX ON crate (left(code, 1))": "29,984 rows of public.crate would repeat a key",
		"CREATE INDEX ON crate (missing); SELECT 1":                                             `)): column "missing" does not exist`,
		"CREATE INDEX crate_id ON crate (code); SELECT 1":                                       `)): relation "crate_id" already exists`,
		"SET statement_timeout = 1; CREATE INDEX ON crate (code)":                               "own statement_timeout of 1",
		"SET maintenance_work_mem = '1MB'; CREATE INDEX ON crate (code)":                        "not timed at the current settings",
		"CREATE TABLE crate (id int); CREATE INDEX ON crate (id)":                               `)): relation "crate" already exists`,
	} {
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		Sweep(t, p.store, p.arguments(ddl))
		if got := p.store.Text(failing, "time=1h"); !strings.Contains(got, want) || !strings.Contains(got, "line 1") {
			t.Errorf("%s: the gate says %q", ddl, got)
		}
	}

	p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, p.store, p.arguments("CREATE INDEX ON pallet (tag); SET maintenance_work_mem = '9MB'; CREATE INDEX ON pallet (id)"))
	p.store.Expect("", failing, "time=1h")
	p.store.Expect("2", `SELECT count(seconds) FROM pgdyno.statements('s')`)

	p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, p.store, p.arguments("-- pgdyno: ignore\nCREATE INDEX ON pallet (tag);\n-- pgdyno: ignore\nCREATE UNIQUE INDEX ON pallet (id, (id / 0))"))
	p.store.Expect("", failing, "time=0,disk=0,blocking=0")
	p.store.Expect("ignored|t\nignored|f", `SELECT state, seconds IS NOT NULL FROM pgdyno.statements('s')`)

	p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, p.store, p.arguments("CREATE TABLE label (id int); CREATE INDEX ON label (id)"))
	p.store.Expect("done|0|0|", SweepState)
	p.store.Expect("", failing, "time=0,disk=0,blocking=0")
}

func TestTheGateCountsTheTempFilesOfTheCurrentSettings(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, yard)
	Sweep(t, p.store, `rounds => 2, `+TwoValues+strings.TrimPrefix(p.arguments("SET maintenance_work_mem = '1MB'; CREATE INDEX ON crate (code)"), OneValue))
	p.store.Exec(`UPDATE _pgdyno.trial SET seconds = CASE WHEN spilled THEN 100 ELSE 1 END; DELETE FROM _pgdyno.answer`)
	p.store.Expect("0|t", `SELECT temp_bytes, upper_end = peak_bytes + (SELECT max(temp_bytes) FROM pgdyno.results)
		FROM pgdyno.totals('s'), pgdyno.gate('s', 'disk=1GB') WHERE subject IS NULL`)
	p.store.Expect("t", `SELECT upper_end > 100 FROM pgdyno.gate('s', 'time=1h')`)
}

func TestANewColumnsDomainRunsNoCodeOnTheRealTable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	onBoth(t, func(t *testing.T, p pair, arguments func(string) string) {
		p.source.Exec(`CREATE SEQUENCE numbers; CREATE DOMAIN numbered AS bigint DEFAULT nextval('numbers') CHECK (nextval('numbers') > 0)`)
		Sweep(t, p.store, arguments("ALTER TABLE crate ADD n numbered; CREATE INDEX ON crate (n)"))
		p.store.Expect("{rewrite}|rehearsed\n{build}|rehearsed", `SELECT work, state FROM pgdyno.statements('s')`)
		p.store.Expect("done|1|1|", SweepState)
		p.source.Expect("f", `SELECT is_called FROM numbers`)
	})
}
