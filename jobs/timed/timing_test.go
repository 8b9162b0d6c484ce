package timed_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// Each has its work, what it blocks, and the rows that it locks.
var heavyStatements = []struct {
	sql, work, blocks string
	lockedRows        float64
}{
	{"CLUSTER orders USING by_customer", "{rewrite}", "reads and writes", 0},
	{"VACUUM FULL item", "{rewrite}", "reads and writes", 0},
	{"ALTER TABLE orders ALTER amount TYPE int USING amount::int", "{rewrite}", "reads and writes", 0},
	{"ALTER TABLE item ADD FOREIGN KEY (order_id) REFERENCES orders", "{scan}", "writes", 0},
	{"ALTER TABLE orders ADD CHECK (total >= 0), ALTER status SET NOT NULL", "{scan}", "reads and writes", 0},
	{"ALTER TABLE item ADD twice int GENERATED ALWAYS AS (2 * quantity) STORED, ADD status text", "{rewrite}", "reads and writes", 0},
	{"WITH paid AS (SELECT id, status FROM orders) UPDATE item SET status = paid.status FROM paid WHERE paid.id = order_id", "{scan,rows}", "writes", 48000},
	{"UPDATE orders SET status = 'old' WHERE total < 500", "{scan,rows}", "writes", 12000},
	{"DO $$ BEGIN DELETE FROM item WHERE quantity < 4; END $$", "{scan,rows}", "writes", 27429},
	{"ALTER TABLE visit ATTACH PARTITION visit_new FOR VALUES FROM (10) TO (20)", "{build,scan}", "reads and writes", 0},
	{"REFRESH MATERIALIZED VIEW counted", "{rewrite,scan,rows}", "reads and writes", 0},
	{"CREATE TABLE sold AS SELECT orders.id, quantity FROM orders JOIN item ON order_id = orders.id", "{scan,rows}", "nothing", 0},
	{"CREATE INDEX ON sold (id)", "{build}", "nothing", 0},
}

// realBytes runs a statement, and returns the bytes of the files that it made, and of what old ones have grown by.
func realBytes(source *pgtest.DB, statement string) string {
	const files = `SELECT pg_relation_filenode(oid) AS file, pg_table_size(oid) AS bytes FROM pg_class
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm', 'i')`
	source.Exec(`DROP TABLE IF EXISTS before; CREATE TEMP TABLE before AS ` + files)
	source.Exec(statement)
	return source.Text(`SELECT sum(greatest(0, now.bytes - coalesce(before.bytes, 0))) FROM (` + files + `) now LEFT JOIN before USING (file)`)
}

func expectNear(t *testing.T, what, got string, want, tolerance float64) {
	t.Helper()
	if value, err := strconv.ParseFloat(got, 64); err != nil || math.Abs(value-want) > tolerance {
		t.Errorf("%s: got %q, want %.0f within %.0f", what, got, want, tolerance)
	}
}

func TestEveryKindOfHeavyStatementIsTimedOnSamplesThatJoin(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newShop(t, major)
		var file strings.Builder
		for _, statement := range heavyStatements {
			file.WriteString(statement.sql + ";\n")
		}
		s.rehearse(file.String(), `sample => '1/4', `)
		s.store.Expect("", verdicts)
		s.store.Expect("t", `SELECT bool_and(passes) FROM pgdyno.gate('s', 'time=1h,disk=1TB,blocking=1h')`)
		for i, statement := range heavyStatements {
			own := fmt.Sprint(" FROM pgdyno.statements('s') WHERE line = ", i+1)
			s.store.Expect(fmt.Sprintf("%s|%s|t", statement.work, statement.blocks),
				`SELECT work, blocks, low_seconds < seconds AND seconds < high_seconds AND wal_bytes >= 0 AND is_forecast`+own)
			expectNear(t, "the rows of "+statement.sql, s.store.Text(`SELECT locked_rows`+own), statement.lockedRows, 0.15*statement.lockedRows)
			real, _ := strconv.ParseFloat(realBytes(s.source, statement.sql), 64)
			tolerance := 0.25*real + (64 << 10)
			if major >= 16 && strings.Contains(statement.sql, "STORED") {
				tolerance += 4 * (512 << 10) // so small a sample's new file grows by 64 pages at a time
			}
			expectNear(t, "the bytes of "+statement.sql, s.store.Text(`SELECT table_bytes + index_bytes`+own), real, tolerance)
		}
		// Of a table that is only pointed to, only the keys leave. An index, a check or a trigger needs the others.
		s.store.Expect("public.customer|{id}\npublic.orders|{id,customer_id,status,total,amount,updated_at}",
			`SELECT table_name, columns FROM pgdyno.reads('s') WHERE purpose = 'timing' AND table_name ~ 'customer|orders'`)
	})
}

// The sample is too large for VACUUM to cut off the empty pages that its load may leave.
func TestASmallBackfillGrowsASampleAsItDoesTheTable(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newSource(t, major, `CREATE TABLE crate AS
			SELECT n AS id, repeat('x', 190) AS label FROM generate_series(1, 130000) n; ANALYZE`)
		s.setTimes("NEW.share")
		const backfill = `UPDATE crate SET label = upper(label) WHERE id % 200 = 0`
		var told []string
		for _, sample := range []string{"1/2", "49%"} {
			s.rehearse(backfill, `sample => '`+sample+`', `)
			told = append(told, s.store.Text(`SELECT table_bytes FROM pgdyno.statements('s')`))
		}
		real, _ := strconv.ParseFloat(realBytes(s.source, backfill), 64)
		for _, bytes := range told {
			expectNear(t, "the table's bytes", bytes, real, 0.4*real)
		}
	})
}

func TestARewriteCopiesTheToastOfAColumnThatStaysOnTheSource(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `CREATE TABLE letter AS
		SELECT n AS id, (SELECT string_agg(md5(n || ' ' || part), '') FROM generate_series(1, 200) part) AS body FROM generate_series(1, 300) n`)
	const rewrite = `ALTER TABLE letter ALTER id TYPE bigint`
	s.rehearse(rewrite, "")
	s.store.Expect("{id}|t", `SELECT columns, is_whole FROM pgdyno.reads('s')`)
	real, _ := strconv.ParseFloat(realBytes(s.source, rewrite), 64)
	expectNear(t, "the table's bytes", s.store.Text(`SELECT table_bytes FROM pgdyno.statements('s')`), real, 0.05*real)

	s.source.Exec(`ALTER TABLE letter ALTER id TYPE int`)
	s.store.Exec(`SELECT pgdyno.extend('s', 2)`)
	Work(t, s.store)
	s.store.Expect("done|3|rehearsed", `SELECT sweeps.state, (SELECT count(*) FROM _pgdyno.timing), statements.state
		FROM pgdyno.sweeps, pgdyno.statements('s')`)
	s.store.ExpectTidy()
}

func TestTablesThatInheritOrInlineFunctionsOrJoinByPaddedKeysAreTimed(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `
		CREATE TABLE currency (code char(8) PRIMARY KEY); INSERT INTO currency SELECT 'c' || generate_series(1, 12000);
		CREATE TABLE price (code char(8) REFERENCES currency, cents int); INSERT INTO price SELECT code, 1 FROM currency;
		CREATE TYPE pair AS (a int, b int); CREATE FUNCTION twice(int) RETURNS pair IMMUTABLE LANGUAGE sql AS 'SELECT ($1, $1)::pair';
		ALTER TABLE price ADD twice pair GENERATED ALWAYS AS (twice(cents)) STORED;
		CREATE TABLE base (id int); CREATE TABLE heir () INHERITS (base);
		INSERT INTO base VALUES (0); INSERT INTO heir SELECT generate_series(1, 12000); ANALYZE`)
	s.rehearse("UPDATE price SET cents = 2;\nUPDATE base SET id = id + 1", `sample => '1/4', `)
	s.store.Expect("", verdicts)
	s.store.Expect("12\n12", `SELECT 4 * round(locked_rows / 4000.0) FROM pgdyno.statements('s')`)
}

func TestWorkThatSamplesMisleadAboutHasNoAnswer(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default)
	s.rehearse(`SET work_mem = '256kB';
		DELETE FROM item WHERE order_id NOT IN (SELECT id FROM orders);
		DO $$ BEGIN UPDATE visit_new SET page = 'none' WHERE day = 99; END $$;
		DO $$ BEGIN UPDATE item SET quantity = 0 FROM customer WHERE customer.id = order_id; END $$;
		UPDATE orders SET status = 'lost' WHERE total = 999 AND id < 3000;
		UPDATE visit_new SET page = (SELECT count(*) FROM item WHERE quantity > day) WHERE day = 99;
		VACUUM item;`, `sample => '1/4', `)
	s.store.Expect(`2|no_answer|its plan will differ on all rows, where a subquery outgrows work_mem and may be read again for each row
3|no_answer|a sample has too few of the rows that it changes, to tell what their triggers or foreign keys do
4|no_answer|the rows that it writes grow faster than the samples, as when those do not join
5|no_answer|a sample has too few of the rows that it changes, to tell what their triggers or foreign keys do
6|no_answer|it reads a whole table again for each row, which a sample has few of
7|no_answer|its time goes by the dead rows, which no copy has`, verdicts)
	s.store.Expect("|f", `SELECT seconds, (SELECT passes FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'time') FROM pgdyno.totals('s')`)
}

func TestATableIsBlockedFromItsFirstLockToTheCommit(t *testing.T) {
	t.Parallel()
	s := newSource(t, pgtest.Default, `CREATE TABLE crate AS SELECT generate_series(1, 3000) AS id;
		CREATE TABLE pallet AS TABLE crate; CREATE TABLE label AS TABLE crate; CREATE TABLE closed AS TABLE crate;
		REVOKE SELECT ON closed FROM PUBLIC`)
	s.rehearse(`BEGIN;
		ALTER TABLE label ADD note text;
		CREATE INDEX ON crate (id);
		UPDATE pallet SET id = id + length(pg_sleep(CASE id WHEN 1 THEN 1.5 ELSE 0 END)::text);
		COMMIT;
		ALTER TABLE crate ADD weight int;`, "")
	s.store.Expect("public.crate|writes|{3,4}\npublic.label|reads and writes|{3,4}\npublic.pallet|writes|{4}", `
		SELECT table_name, blocks, CASE seconds::float4 WHEN both_lines::float4 THEN '{3,4}' WHEN last_line::float4 THEN '{4}' END
		FROM pgdyno.blocked_tables('s'),
		     (SELECT sum(seconds) AS both_lines, sum(seconds) FILTER (WHERE line = 4) AS last_line FROM pgdyno.statements('s')) timed
		ORDER BY 1`)
	pgtest.Contains(t, s.store.Text(`SELECT message FROM pgdyno.gate('s', 'blocking=100ms')`), "It may block public.", "The largest part is line 4 (UPDATE")
	pgtest.Contains(t, s.store.Text(`SELECT count(*), min(message) FROM pgdyno.warnings WHERE code = 'no_lock_timeout'`),
		"1|It takes a lock with no lock_timeout (line 2; line 3; line 6)", "all reads and writes")
	s.store.Expect("public.crate|f\npublic.label|t\npublic.pallet|f", `SELECT table_name, read_seconds > 0 FROM pgdyno.blocked_tables('s') ORDER BY 1`)
	// A short build is not worth other settings.
	s.store.Expect("1", `SELECT count(*) FROM pgdyno.candidates`)

	s.rehearse(`SET lock_timeout = '1s'; ALTER TABLE closed ALTER id TYPE bigint; UPDATE crate SET id = 1 / (id - 7)`, "")
	s.store.Expect("", Warning, "no_lock_timeout")
	pgtest.Contains(t, s.store.Text(verdicts), "1|no_answer|it needs the rows of public.closed, and role", "may not read")
}
