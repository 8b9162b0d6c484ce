package sql_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// storeOfVersion18 plans its sweeps as for PostgreSQL 18, whatever the server. The made-up trials here
// are that version's, whose sort takes 40 bytes for an int4 row where 15's takes 64.
func storeOfVersion18(t *testing.T) *pgtest.DB {
	t.Helper()
	db := pgtest.Store(t)
	db.Exec(`CREATE FUNCTION as_18() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN NEW.version_num := 180000; RETURN NEW; END $$;
		CREATE TRIGGER as_18 BEFORE INSERT ON _pgdyno.server FOR EACH ROW EXECUTE FUNCTION as_18()`)
	return db
}

// timeSamples gives each active candidate of the sweep three trials. seconds is SQL of n (rows), kb (memory) and r (round).
func timeSamples(db *pgtest.DB, sweep, seconds string) {
	db.Exec(`INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds, table_rows, workers_launched, spilled, temp_bytes, wal_bytes, index_bytes)
		SELECT c.id, r, 'ok', (`+seconds+`) * (1 + 0.01 * (r - 2)), n, c.workers, 40 * n > 1024 * kb, CASE WHEN 40 * n > 1024 * kb THEN 20 * n ELSE 0 END,
		       100000 + 21 * n, 16384 + 22 * n
		FROM _pgdyno.sweep s CROSS JOIN _pgdyno.series_of(s.id) series JOIN _pgdyno.dataset d ON d.id = series.dataset_id
		JOIN _pgdyno.candidate c ON c.series_id = series.id, LATERAL (SELECT d.rows, c.memory_kb) v (n, kb), generate_series(1, 3) r
		WHERE s.name = $1 AND c.state = 'active'`, sweep)
}

const serialRandom = `ordering => '{random}', settings => '{"max_parallel_maintenance_workers": 0}', `

// sampledSweep has one memory value for 2^24 rows, and its samples' trials as timeSamples gives them.
func sampledSweep(db *pgtest.DB, name, memory, seconds string) {
	db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 1 << 24, sample => '1/8', `+serialRandom+`vary => jsonb_build_object('maintenance_work_mem', $2::text))`, name, memory)
	timeSamples(db, name, seconds)
}

// The server's own sort is the judge of the bytes that the model gives a row on this version.
func TestASortNeedsTheMemoryThatThePlanSays(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	// A build that spills fails.
	db.Exec(`SET temp_file_limit = 0; SET max_parallel_maintenance_workers = 0`)
	for _, key := range []string{"int4", "uuid", "text"} {
		db.Exec(`SELECT pgdyno.generate($1, 100000, 'random', $2)`, "keys_"+key, key)
		db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 100000, key => $1, ordering => '{random}')`, key)
		const memory = `SELECT set_config('maintenance_work_mem', round(needed_kb * $2::float8)::text, false) FROM pgdyno.subjects WHERE sweep = $1`
		db.Exec(memory, key, "0.97")
		db.Refuses("CREATE INDEX ON keys_"+key+" (id)", "temp_file_limit")
		db.Exec(memory, key, "1.03")
		db.Exec("CREATE INDEX ON keys_" + key + " (id)")
	}
}

func TestLeastSquares(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	const fit = `SELECT round(factors[1]::numeric, 2), round(factors[2]::numeric, 2), round(factors[3]::numeric, 2), round(covariance[3][3]::numeric, 2)
		FROM _pgdyno.least_squares(ARRAY(
			SELECT ROW(ARRAY[1, x, 0], ($1::float8[])[x], 0.001)::_pgdyno.equation FROM generate_series(1, 3) x), '{4,4,4}', 1)`
	// The third term is in no equation, and keeps the prior.
	db.Expect("3.00|2.00|4.00|16.00", fit, "{5,7,9}")
	db.Expect("7.00|0.00|4.00|16.00", fit, "{9,7,5}")
	db.Expect("{{0.6,-0.2},{-0.2,0.4}}", `SELECT _pgdyno.inverse('{{2,1},{1,3}}')::numeric(9, 1)[]`)
}

func TestTheLadder(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	const sizes = `SELECT string_agg(table_rows::text, ' ' ORDER BY table_rows) FROM pgdyno.samples WHERE sweep = $1 AND subject = 'random'`
	for sample, want := range map[string]string{
		"10%": "25000 50000 100000", " 10 % ": "25000 50000 100000", "1/10": "25000 50000 100000", "0.1": "25000 50000 100000", "100k": "25000 50000 100000",
		"7%": "17500 35000 70000", "250": "125 250", "100%": "", "5M": "",
	} {
		db.Expect(want, sizes, db.Text(`SELECT pgdyno.sweep(rows => 1000000, sample => $1)`, sample))
	}
	for _, sample := range []string{"0", "0%", "-5%", "101%", "9/8", "1/0", "much", "", "1.5"} {
		db.Refuses(`SELECT pgdyno.sweep(sample => '`+sample+`')`, "not a part of a table", "like 5%")
	}
	db.Refuses(`SELECT pgdyno.sweep(rows => 1000000, sample => '5')`, "5 rows of 1000000", "such as 10%")
	db.Refuses(`SELECT pgdyno.sweep(confirm => true)`, "takes none", "Add a sample")

	// 2^21 rows need 80MB: 1MB and 32MB are as asked, 4MB and 64MB are scaled, and 128MB stands for all that fit.
	db.Exec(`SELECT pgdyno.sweep(name => 'classic', preset => 'classic', rows => 1 << 24, sample => '1/8')`)
	db.Expect("1MB 4MB 32MB 64MB 128MB", `
		SELECT string_agg(c.label, ' ' ORDER BY c.memory_kb) FROM _pgdyno.candidate c JOIN _pgdyno.series ON series.id = c.series_id
		JOIN _pgdyno.subject j ON j.id = series.subject_id JOIN _pgdyno.dataset d ON d.id = series.dataset_id WHERE d.rows = 1 << 21 AND j.name = 'random'`)
	db.Expect("14|forecast", `SELECT count(*), state FROM pgdyno.candidates WHERE sweep = 'classic' GROUP BY state`)
	db.Expect("155MB", `SELECT _pgdyno.size(disk_table_bytes) FROM pgdyno.sweeps WHERE name = 'classic'`)
}

func TestABudgetChoosesSamplesOnlyIfItMust(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => b, preset => 'classic', budget => b::interval) FROM unnest('{1 min, 1 h, 1 day}'::text[]) b;
		SELECT pgdyno.sweep(name => 'small', rows => 10000, budget => '10 ms'), pgdyno.sweep(name => 'whole', preset => 'classic', budget => '1 min', sample => '100%')`)
	db.Refuses(`SELECT pgdyno.sweep(preset => 'classic', budget => '1 min', confirm => true)`, "far more than the budget", "leave out confirm")
	db.Expect("1 min|t|f\n1 h|f|t", `SELECT sweep, max(table_rows) BETWEEN 1e5 AND 1e6, max(table_rows) BETWEEN 1e7 AND 1e8 FROM pgdyno.samples GROUP BY 1 ORDER BY max(table_rows)`)
}

func TestAForecastFollowsTheWorkAndWidensWithTheDistance(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 1 << 24, sample => '1/8', ` + serialRandom + `vary => '{"maintenance_work_mem": ["1MB", "32MB", "2GB", "4GB"]}')`)
	db.Expect("4|0|There is no timed build to go by.", `SELECT count(*), count(seconds), caveat FROM pgdyno.forecast('s') GROUP BY caveat`)
	// Each merge pass adds a seventh.
	const truth = `4e-8 * n * ln(n) * (1 + (_pgdyno.shape_of_sort(ROW('sort', 180000, n, n * 40 / 1024.0, kb, 0, 0, 0, 0))).passes / 7.0)`
	timeSamples(db, "s", truth)

	db.Expect("1MB|t|4|t|t|t|t\n32MB|t|1|t|t|t|t\n2GB|f|0|t|t|t|t\n4GB|f|0|t|t|t|t", `
		SELECT candidate, spills, merge_passes, abs(ln(seconds / (`+truth+`))) < 0.12, high_seconds < 1.3 * seconds AND low_seconds > 0.7 * seconds,
		       abs(index_bytes - 22 * n) < 0.01 * 22 * n AND abs(wal_bytes - 21 * n) < 0.01 * 21 * n AND temp_bytes = 20 * n * spills::int, caveat IS NULL
		FROM pgdyno.forecast('s'), LATERAL (SELECT table_rows, memory_kb) v (n, kb)`)
	db.Expect("1", `SELECT count(DISTINCT seconds) FROM pgdyno.forecast('s') WHERE NOT spills`)
	db.Expect("t", `SELECT bool_and(no_spill_kb BETWEEN 40 * 16384 AND 2 * 40 * 16384) FROM pgdyno.forecast('s')`)
	db.Expect("t", `SELECT bool_and(width > coalesce(nearer, 1)) FROM (
		SELECT high_seconds / low_seconds AS width, lag(high_seconds / low_seconds) OVER (ORDER BY power) AS nearer
		FROM generate_series(21, 39, 3) power, pgdyno.forecast('s', 1::bigint << power) WHERE candidate = '32MB') w`)
	pgtest.Contains(t, db.Text(`SELECT caveat FROM pgdyno.forecast('s', 1 << 30) WHERE candidate = '32MB'`), "outgrow the cache")
	db.Expect("4", `SELECT count(*) FROM pgdyno.forecast('s', 1) WHERE low_seconds > 0 AND high_seconds > seconds`)
	db.Refuses(`SELECT pgdyno.forecast('s', 0)`, "rows is 0")

	pgtest.Contains(t, db.Text(`SELECT candidate, verdict, reason, statement FROM pgdyno.recommend('s')`),
		"2GB|provisional|", "By samples of up to 2,097,152 rows", "on 16,777,216 rows", "1MB would take", "32MB may be as good; the samples cannot tell.", "SET maintenance_work_mem = '2GB'")
}

func TestVeryDearRowsAreNotTakenForADearStart(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 20000, key => 'int4[]', definition => 'gin (id)', ordering => '{random}', sample => '4%',
		vary => '{"maintenance_work_mem": ["64MB"]}', settings => '{"max_parallel_maintenance_workers": 0}')`)
	timeSamples(db, "s", "0.001 * n")
	db.Expect("t", `SELECT seconds BETWEEN 17 AND 24 FROM pgdyno.forecast('s')`)
}

func TestMergePassesArePricedByTheirOwnPhase(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	// The samples take equally long, and only their phases say what the two more passes of the full size will cost.
	sampledSweep(db, "cheap", "2MB", "n / 1e6")
	sampledSweep(db, "dear", "2MB", "n / 1e6")
	db.Exec(`UPDATE _pgdyno.trial t SET phases = jsonb_build_object('scan', 0.7 * t.seconds - merging, 'sort', merging, 'write', 0.3 * t.seconds)
		FROM (SELECT attempt, seconds * CASE WHEN memory_kb > 2048 THEN 0.02 WHEN sweep = 'cheap' THEN 0.05 ELSE 0.25 END FROM pgdyno.trials) p (id, merging) WHERE t.id = p.id`)
	db.Expect("t", `SELECT dear.seconds > 1.15 * cheap.seconds FROM pgdyno.forecast('cheap') cheap, pgdyno.forecast('dear') dear`)
}

func TestNoiseIsNotTakenForAFaultOfTheModel(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	sampledSweep(db, "calm", "64MB", "n / 1e6")
	sampledSweep(db, "stray", "64MB", "n / 1e6 * CASE WHEN r = 1 AND n = 1 << 21 AND kb = 65536 THEN 20 ELSE 1 END")
	const bent = "n / 1e6 * CASE WHEN n = 1 << 21 THEN 1.25 ELSE 1 END"
	sampledSweep(db, "bent", "64MB", bent)
	sampledSweep(db, "noisy", "64MB", bent+" * (0.6 + 0.2 * r)")
	db.Expect("t|t", `SELECT stray.seconds BETWEEN calm.seconds AND 1.1 * calm.seconds, stray.high_seconds < 1.3 * stray.seconds
		FROM pgdyno.forecast('calm') calm, pgdyno.forecast('stray') stray`)
	// The same miss counts for more where the builds were steady.
	db.Expect("t|t", `SELECT abs(bent.check_percent - noisy.check_percent) < 3, bent.high_seconds / bent.seconds > noisy.high_seconds / noisy.seconds
		FROM pgdyno.forecast('bent') bent, pgdyno.forecast('noisy') noisy`)
}

func TestCaveats(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	const two = serialRandom + `vary => '{"maintenance_work_mem": ["64MB", "128MB"]}'`
	db.Exec(`SELECT pgdyno.sweep(name => 'single', rows => 1000000, ` + two + `), pgdyno.sweep(name => 'quadratic', rows => 8000000, sample => '1/8', ` + two + `),
		pgdyno.sweep(name => 'tree', rows => 8000000, sample => '1/8', key => 'point', definition => 'spgist (id)', ` + two + `)`)
	timeSamples(db, "single", "1")
	timeSamples(db, "quadratic", "(n / 5e5) ^ 2")
	timeSamples(db, "tree", "n / 1e6")
	const caveat = `SELECT caveat FROM pgdyno.forecast($1, 8000000) WHERE candidate = '64MB'`
	pgtest.Contains(t, db.Text(caveat, "single"), "single size", "none of the measured ones did")
	pgtest.Contains(t, db.Text(caveat, "quadratic"), "the model missed that by")
	pgtest.Contains(t, db.Text(`SELECT caveat FROM pgdyno.forecast('tree', 1 << 24)`), "will outgrow shared_buffers")
	db.Expect("t|t", `SELECT check_percent < -30, high_seconds > 2 * seconds FROM pgdyno.forecast('quadratic') WHERE candidate = '64MB'`)
	db.Expect("1.00|1|\n1.00|1|", `SELECT round(seconds::numeric, 2), measured_seconds, caveat FROM pgdyno.forecast('single')`)
}

func TestCompare(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	db.Exec(`SELECT pgdyno.sweep(name => 'a', rows => 1000, ` + serialRandom + `vary => '{"maintenance_work_mem": ["1MB", "2MB", "3MB", "4MB", "5MB"]}'),
		pgdyno.sweep(name => 'b', rows => 1000, ordering => '{sorted}', settings => '{"max_parallel_maintenance_workers": 1}',
		             vary => '{"maintenance_work_mem": ["2MB", "3MB", "4MB", "5MB", "6MB"]}');
		UPDATE _pgdyno.server SET version = (_pgdyno.get_sweep(sweep_id)).name`)
	timeSamples(db, "a", "2")
	timeSamples(db, "b", "('{0, 1, 2, 2.1, 4, 3}'::float8[])[kb / 1024]")
	db.Expect("random / sorted|1MB|2|||\nrandom / sorted|2MB|2|1|0.5|faster\nrandom / sorted|3MB|2|2|1|no_difference\nrandom / sorted|4MB|2|2.1|1.05|unclear\n"+
		"random / sorted|5MB|2|4|2|slower\nrandom / sorted|6MB||3||", `SELECT subject, candidate, a_seconds, b_seconds, ratio, verdict FROM pgdyno.compare('a', 'b')`)
	db.Expect("version: a / b; ordering: random / sorted; SET max_parallel_maintenance_workers: 0 / 1", `SELECT DISTINCT differences FROM pgdyno.compare('a', 'b')`)
	db.Expect("5|5|0", `SELECT count(*), count(*) FILTER (WHERE ratio = 1), count(differences) FROM pgdyno.compare('a', 'a')`)

	db.Exec(`SELECT pgdyno.sweep(name => n, rows => 8000000, sample => '1/8', ` + serialRandom + `vary => '{"work_mem": "1MB"}') FROM unnest('{quick,slow}'::text[]) n`)
	timeSamples(db, "quick", "n / 1e6")
	timeSamples(db, "slow", "n / 1e5")
	const forecasts = `SELECT a_is_forecast, round(ratio), verdict FROM pgdyno.compare('quick', 'slow')`
	db.Expect("t|10|slower", forecasts)
	db.Exec(`DELETE FROM _pgdyno.trial WHERE round > 1`)
	db.Expect("t|10|unclear", forecasts)
	db.Exec(`UPDATE _pgdyno.series SET state = 'failed'`)
	db.Expect("||", forecasts)
	db.Refuses(`SELECT pgdyno.compare('a', 'c')`, `no sweep "c"`)
}

func TestStripsFavourNoPartition(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	const strips = `SELECT period, round(reach::numeric, 2) FROM _pgdyno.strips_of(array_fill($2::bigint, ARRAY[$1::int]), 0.001, false)`
	db.Expect("2000|0.01", strips, "1", "1000000")
	db.Expect("16|1.00", strips, "1000", "100")
	db.Expect("16|1.00", strips, "1", "500")
}
