package sql_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A million keys are each in $1 strips, and the census has read a tenth of the strips.
func TestRepeatsAreFoundFromAPartOfTheStrips(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for _, strips := range []string{"1", "3", "8"} {
		db.Expect("t|t", `
			SELECT abs(sum(keys) / 1e6 - 1) < 0.25, abs(sum(keys * strips) / 1e6 / $1::float8 - 1) < 0.02
			FROM _pgdyno.unseen_repeats(ARRAY(SELECT 1e6 * unnest(_pgdyno.chances_to_be_seen($1::float8, 0.1, 8))), 0.1)`, strips)
	}
}

func TestNoMemoryFitsASortOfOverTwoBillionRows(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 3000000000, key => 'int8', sample => '1M', ` + serialRandom + `vary => '{"maintenance_work_mem": ["256GB"]}')`)
	timeSamples(db, "s", "n / 1e6")
	const fits = `SELECT spills, no_spill_kb IS NOT NULL FROM pgdyno.forecast('s', $1::bigint)`
	db.Expect("t|f", fits, "3000000000")
	db.Expect("f|t", fits, "2000000000")
}

func TestAMeasuredDiskTakesThePlaceOfTheGuess(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	sampledSweep(db, "s", "64MB", "n / 1e6")
	const large, small = `FROM pgdyno.forecast('s', 1 << 30)`, `SELECT seconds, low_seconds, high_seconds, caveat FROM pgdyno.forecast('s')`
	pgtest.Contains(t, db.Text(`SELECT caveat `+large), "was not measured", "--cache cold")
	guessed, cached := db.Text(`SELECT seconds `+large), db.Text(small)

	// The table takes 44.3 bytes for a row.
	db.Exec(`UPDATE _pgdyno.dataset SET disk_seconds_per_byte = 1e-8`)
	db.Expect("44.3|t", `SELECT round((seconds - $1::float8)::numeric / (1e-8 * (1 << 30)), 1), caveat LIKE '%as measured%10.7 s more for each GB%' `+large, guessed)
	db.Expect(cached, small)

	// The build may never read TOAST.
	const times = `SELECT seconds, high_seconds ` + large
	without := strings.Split(db.Text(times), "|")
	db.Exec(`UPDATE _pgdyno.dataset SET toast_bytes = heap_bytes / 4`)
	db.Expect("t|t", `SELECT seconds = $1::float8, high_seconds > $2::float8 `+large, without[0], without[1])

	// So quick a reading came from the cache.
	db.Exec(`UPDATE _pgdyno.dataset SET disk_seconds_per_byte = 1e-10`)
	pgtest.Contains(t, db.Text(`SELECT caveat `+large), "was not measured")
}

func TestALongSweepSuggestsAuto(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 'long', rows => 50000000), pgdyno.sweep(name => 'short', rows => 100000),
		pgdyno.sweep(name => 'sampled', rows => 50000000, sample => '1%')`)
	db.Expect("long|t", `SELECT sweep, hint LIKE '%--sample auto%' FROM pgdyno.warnings WHERE code = 'long_sweep'`)
}

func TestAutoSpendsRoundsOnlyWhereTheNoiseMatters(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	const inDoubt = `SELECT string_agg(workers::text, ' ' ORDER BY workers) FROM _pgdyno.sweep JOIN _pgdyno.subject ON sweep_id = sweep.id,
		_pgdyno.models_in_doubt(sweep, subject.id) WHERE sweep.name = $1`
	for name, times := range map[string][2]string{
		"calm":  {"n / 1e6 * (1 + c.workers)", ""},
		"noisy": {"n / 1e6 * (1 + 3 * c.workers) * (0.2 + 0.4 * r)", "0"},
		"close": {"n / 1e6 * (0.2 + 0.4 * r)", "0 1"},
	} {
		db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 1 << 26, sample => 'auto', ordering => '{random}', vary => '{"max_parallel_maintenance_workers": [0, 1]}')`, name)
		timeSamples(db, name, times[0])
		db.Expect(times[1], inDoubt, name)
	}
}

func TestAShortCensusInventsNoRepeats(t *testing.T) {
	t.Parallel()
	pgtest.Store(t).Expect("t", `SELECT sum(keys) > 0.98e8 FROM _pgdyno.unseen_repeats('{1e5,0,0,0,0,0,0,0}', 0.001)`)
}

func TestABriefSweepTriesOnlyWhatPromisesAGain(t *testing.T) {
	t.Parallel()
	db := storeOfVersion18(t)
	const candidates = `SELECT string_agg(candidate, '; ' ORDER BY position) FROM pgdyno.candidates WHERE sweep = $1`
	for rows, want := range map[string]string{
		"1000000":    "64MB",
		"50000000":   "64MB; 96MB, 2 workers",
		"4000000000": "64MB; 128MB, 2 workers", // as much as the server has against several merge passes
	} {
		db.Exec(`SELECT pgdyno.sweep(name => $1::text, rows => $1::text::bigint, sample => 'auto', key => 'int8', ordering => '{random}')`, rows)
		db.Expect(want, candidates, rows)
	}
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 5000) AS id;
		SELECT pgdyno.sweep('small', ddl => 'CREATE INDEX ON t (id)'), pgdyno.sweep('thorough', ddl => 'CREATE INDEX ON t (id)', sample => '100%')`)
	db.Expect("small|t\nthorough|f", `SELECT name, trials_planned = 3 FROM pgdyno.sweeps WHERE name ~ '^[a-z]' ORDER BY name`)
}
