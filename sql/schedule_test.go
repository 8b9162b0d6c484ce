package sql_test

import (
	"fmt"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A made-up build has a setup with 64MB, and perhaps one with 1GB that takes a third of the time.
const madeUpBuilds = `
	CREATE FUNCTION build(number int, on_table int, seconds float8, is_concurrent boolean DEFAULT false,
	                      holds_snapshot boolean DEFAULT false, likes_memory boolean DEFAULT false)
	RETURNS _pgdyno.item LANGUAGE plpgsql AS $$
	DECLARE item _pgdyno.item;
	BEGIN
		item.number := number; item.subject := number; item.table_number := on_table; item.table_name := on_table;
		item.family := 'sort'; item.needed_kb := 1 << 20; item.table_bytes := on_table;
		item.is_concurrent := is_concurrent; item.needs_table := is_concurrent; item.holds_snapshot := holds_snapshot;
		item.blocks := _pgdyno.blocked_by_rebuild(is_concurrent); item.is_constraint := false;
		item.setups := ARRAY[ROW(NULL, 1 << 16, 0, seconds, seconds, seconds, 0, 0, 0)::_pgdyno.setup];
		IF likes_memory THEN
			item.setups := item.setups || ROW(NULL, 1 << 20, 0, seconds / 3, seconds / 3, seconds / 3, 0, 0, 0)::_pgdyno.setup;
		END IF;
		RETURN item;
	END $$;
	CREATE FUNCTION plan(items _pgdyno.item[], jobs int, slowdowns float8[], limit_kb bigint DEFAULT 1 << 24)
	RETURNS SETOF _pgdyno.run LANGUAGE sql AS $$
		SELECT unnest(_pgdyno.chosen_plan(ROW(
			jsonb_populate_record(NULL::_pgdyno.sweep, jsonb_build_object('tolerance', 5, 'is_concurrent', (items[1]).is_concurrent)),
			items, slowdowns, 1 << 16, 1 << 20, limit_kb, 8, NULL), jobs))
	$$`

func TestSchedulesThatCanBeWorkedOutByHand(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(madeUpBuilds)
	for want, arguments := range map[string]string{
		// The longest goes first, and the others share the second lane.
		"3:0-100 1:0-60 2:60-100": `ARRAY[build(1, 1, 60), build(2, 2, 40), build(3, 3, 100)], 2, '{1, 1}'`,
		// Together each takes half as long again, and then the longer one has the machine to itself.
		"1:0-120 2:0-60": `ARRAY[build(1, 1, 100), build(2, 2, 40)], 2, '{1, 1.5}'`,
		// Concurrent builds on one table take turns.
		"1:0-100 2:100-140": `ARRAY[build(1, 1, 100, true), build(2, 1, 40, true)], 2, '{1, 1}'`,
		// One waits for the snapshot of another that computes its keys.
		"1:0-100 2:0-100": `ARRAY[build(1, 1, 100, true, true), build(2, 2, 40, true)], 2, '{1, 1}'`,
		// A second job that only slows the first is not used.
		"1:0-100 2:100-190": `ARRAY[build(1, 1, 100), build(2, 2, 90)], NULL, '{1, 2}'`,
		// One build gets most of the memory.
		"1:0-100 2:0-90": `ARRAY[build(1, 1, 300, likes_memory => true), build(2, 2, 90)], 2, '{1, 1}', 1100 << 10`,
	} {
		db.Expect(want, `SELECT string_agg(format('%s:%s-%s', (item).number, round(starts_at), round(ends_at)), ' ') FROM plan(`+arguments+`)`)
	}
	db.Expect("1|100", `SELECT table_name, round(seconds)
		FROM _pgdyno.blocked_by(ARRAY(SELECT run FROM plan(ARRAY[build(1, 1, 100), build(2, 1, 40)], 2, '{1, 1}') run))`)
	// Short builds share few sessions, of a length that a command line can hold, and the lanes still end together.
	const short = ` FROM plan(ARRAY(SELECT build(n, n, 0.2) FROM generate_series(1, $1::int) n), 2, '{1, 1}')`
	db.Expect("t|t", `SELECT max(task) <= 14, max(ends_at) < 10.5`+short, "100")
	db.Expect("t", `SELECT max(builds) <= 200 FROM (SELECT count(*) AS builds`+short+` GROUP BY task) tasks`, "2000")
	// A load and fresh rows cost by the target's speed, once for each table: here 48 s and 12 s for 2GB.
	const restored = `_pgdyno.restore_runs(ROW(NULL, ARRAY[build(1, 2000000000, 10), build(2, 2000000000, 20),
		build(3, 100000000, 30)], '{1}', 0, 0, 0, 0, 0.4), 1 << 16, false)`
	db.Expect("48,22,20,2.4,30.6", `SELECT string_agg((setup).seconds::text, ',') FROM unnest(`+restored+`)`)
	// With two jobs, the small table's index is done while the large table still loads.
	db.Expect("73,22", `SELECT string_agg(round(seconds)::text, ',' ORDER BY jobs)
		FROM generate_series(1, 2) jobs, _pgdyno.added_by_builds(`+restored+`, jobs, '{1, 1}')`)
	db.Refuses(`SELECT plan(ARRAY[build(1, 1, 1)], 4, '{1}', 512)`, "too little for 4 jobs", "fewer jobs")
}

// Builds take other times than planned, so the limits must hold for any tasks that meet.
func TestAnyScheduleKeepsToItsLocksAndItsMemory(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(madeUpBuilds)
	for seed := range 40 {
		jobs, limitKB := 1+seed%5, (200+seed*70)<<10
		db.Exec(fmt.Sprintf(`SELECT setseed(%d / 100.0); DROP TABLE IF EXISTS runs; CREATE TABLE runs AS
			SELECT (item).number, (item).table_number, (item).is_concurrent, (setup).memory_kb, task, lane, starts_at, ends_at
			FROM plan(ARRAY(SELECT build(n, (random() * 8)::int, 1000 ^ random() / 10, %t, random() < 0.2, random() < 0.3)
			                FROM generate_series(1, 30) n), %d, '{1, 1.1, 1.6}', %d)`, seed, seed%2 == 0, jobs, limitKB))
		db.Expect("30|30|t", fmt.Sprintf(`SELECT count(*), count(DISTINCT number), bool_and(lane <= %d AND ends_at > starts_at) FROM runs`, jobs))
		db.Expect("0", `SELECT count(*) FROM runs a JOIN runs b ON a.number < b.number
			WHERE a.lane = b.lane AND a.starts_at < b.ends_at AND b.starts_at < a.ends_at
			   OR a.is_concurrent AND a.table_number = b.table_number AND a.task <> b.task`)
		db.Expect("t", fmt.Sprintf(`SELECT sum(most) <= %d
			FROM (SELECT max(memory_kb) AS most FROM runs GROUP BY task ORDER BY 1 DESC LIMIT %d) largest`, limitKB, jobs))
	}
}

// BenchmarkPolicies plays 400 made-up databases through, with each part of the search left out in turn. Times are
// spread over three orders of magnitude, two workers save 45%, and a fifth of the builds gain by memory or hold a snapshot.
func BenchmarkPolicies(b *testing.B) {
	db := pgtest.Store(b)
	db.Exec(madeUpBuilds + `;
		CREATE FUNCTION with_workers(item _pgdyno.item) RETURNS _pgdyno.item LANGUAGE plpgsql AS $$
		BEGIN
			item.setups := item.setups || ARRAY(
				SELECT ROW(NULL, greatest(memory_kb, 96 << 10), 2, 0.55 * seconds, 0, 0, 0, 0, 0)::_pgdyno.setup FROM unnest(item.setups));
			RETURN item;
		END $$`)
	for b.Loop() {
		db.Exec(`SELECT setseed(0.5); DROP TABLE IF EXISTS played; CREATE TABLE played AS
			WITH databases AS MATERIALIZED (
				SELECT id, 2 << id % 2 AS jobs, ROW(NULL, ARRAY(
				           SELECT with_workers(build(n, (random() * 12)::int, 1000 ^ (random() ^ 3), id / 2 % 2 = 0, random() < 0.2, random() < 0.2))
				           FROM generate_series(1, 30) n), '{1, 1.05, 1.1, 1.2}', 1 << 16, 1 << 20, 1536 << 10, 8, NULL)::_pgdyno.workload AS workload
				FROM generate_series(1, 400) id)
			SELECT id, large_kb > usual_kb AS has_large_part, share,
			       (_pgdyno.total_of(_pgdyno.simulate(_pgdyno.in_tasks(_pgdyno.runs_within((workload).items, usual_kb, large_kb, share),
			           jobs, usual_kb), jobs, (workload).slowdowns, 0.02))).seconds,
			       CASE WHEN share > 1 THEN 'none' WHEN share > 0 THEN 'longest' ELSE 'all' END AS workers
			FROM databases, _pgdyno.memory_splits(workload, jobs), unnest(ARRAY[2, 0.8 / jobs, 0]) share`)
	}
	for _, left := range []string{"NOT has_large_part AND workers = 'none'",
		"NOT has_large_part", "workers <> 'none'", "workers <> 'longest'", "workers <> 'all'"} {
		b.Log(left, db.Text(`SELECT format(': %s%% longer in the mean, %s%% at most, and over 5%% in %s', round(avg(loss)::numeric, 1), round(max(loss)),
			count(*) FILTER (WHERE loss > 5))
			FROM (SELECT 100 * (min(seconds) FILTER (WHERE `+left+`) / min(seconds) - 1) AS loss FROM played GROUP BY id) each`))
	}
}
