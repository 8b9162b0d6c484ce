package sql_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/perf/benchmath"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// The runner's part of a sweep, with made-up times: true ones by rising memory, times lognormal noise,
// times a drift that walks by 5% from round to round. Order, dropping and stopping are the real ones.
const simulator = `
CREATE OR REPLACE FUNCTION pg_temp.normal() RETURNS float8 LANGUAGE sql AS 'SELECT sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())';
CREATE OR REPLACE FUNCTION pg_temp.simulate(p_name text, p_true float8[], p_noise float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.sweep_named(p_name);
    series  _pgdyno.series;
    next    _pgdyno.candidate;
    drift   float8 := 0;
    round   int := 0;
BEGIN
    PERFORM setseed(1.0 / sweep.seed);
    FOR series IN SELECT * FROM _pgdyno.series_of(sweep.id) ORDER BY id LOOP
        WHILE _pgdyno.settle(sweep, series) LOOP
            series := _pgdyno.get_series(series.id);
            drift := drift + CASE WHEN series.round <> round THEN 0.05 * pg_temp.normal() ELSE 0 END;
            round := series.round;
            next := _pgdyno.next_candidate(sweep, series);
            INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds)
            VALUES (next.id, round, 'ok', coalesce(p_true[next.memory_kb / 32768], 1) * exp(drift + p_noise * pg_temp.normal()));
        END LOOP;
    END LOOP;
END $$`

func simulate(db *pgtest.DB, name, trueTimes string, noise float64) {
	db.Exec(simulator)
	db.Exec(`SELECT pg_temp.simulate($1, $2, $3)`, name, trueTimes, fmt.Sprint(noise))
}

// The second of these is the server's current 64MB.
const sevenValues = `'{"maintenance_work_mem": ["32MB", "64MB", "96MB", "128MB", "160MB", "192MB", "224MB"]}'`

type simulation struct {
	// picked is the share of sweeps that picked each candidate, from 0.
	picked           [7]float64
	clear, sameAsAll float64
	// kept is the share that advised no change.
	kept float64
	// builds is the share of ten full rounds.
	builds float64
}

// simulateMany runs four subjects to a sweep, since planning costs more than they do.
func simulateMany(t *testing.T, subjects int, trueTimes string, noise float64, arguments string) (s simulation) {
	t.Helper()
	db := pgtest.Store(t)
	for seed := range subjects / 4 {
		name := db.Text(`SELECT pgdyno.sweep(rows => 1, ordering => '{sorted,random,reversed,nearly_sorted}', seed => $1, vary => `+arguments+`)`, fmt.Sprint(seed+1))
		simulate(db, name, trueTimes, noise)
	}
	for line := range strings.Lines(db.Text(`SELECT r.memory_kb / 32768 - 1, r.verdict, r.statement LIKE '%maintenance_work_mem%' FROM _pgdyno.sweep s, pgdyno.recommend(s.name) r`)) {
		cells := strings.Split(strings.TrimSpace(line), "|")
		if cells[2] == "f" {
			s.kept += 1 / float64(subjects)
		}
		i, err := strconv.Atoi(cells[0])
		pgtest.Must(t, err)
		s.picked[i] += 1 / float64(subjects)
		switch cells[1] {
		case "clear":
			s.clear += 1 / float64(subjects)
		case "no_difference":
			s.sameAsAll += 1 / float64(subjects)
		}
	}
	builds, err := strconv.ParseFloat(db.Text(`SELECT count(*) FROM pgdyno.trials`), 64)
	pgtest.Must(t, err)
	s.builds = builds / float64(subjects*70)
	t.Logf("%d subjects: picked %.3f, kept %.3f, clear %.3f, no_difference %.3f, builds %.3f of ten rounds", subjects, s.picked, s.kept, s.clear, s.sameAsAll, s.builds)
	return s
}

func TestSimulatedFallingCurve(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := simulateMany(t, cmp.Or(*simulated, 100), "{1.6, 1.3, 1.12, 1.02, 1, 1, 1.01}", 0.03, sevenValues)
	if s.picked[3] < 0.85 || s.picked[0]+s.picked[1]+s.picked[2] > 0.02 || s.builds > 0.75 {
		t.Error("want the fourth in at least 85%, a slower one in at most 2%, and at most 75% of the builds")
	}
}

func TestSimulatedBestInTheMiddle(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	if s := simulateMany(t, cmp.Or(*simulated, 40), "{1.5, 1.25, 1.12, 1, 1.1, 1.2, 1.3}", 0.03, sevenValues); s.picked[3] < 0.95 || s.clear < 0.8 {
		t.Error("want the fourth in at least 95%, and clearly so in at least 80%")
	}
}

func TestSimulatedIdenticalCandidates(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	if s := simulateMany(t, cmp.Or(*simulated, 60), "{1, 1, 1, 1, 1, 1, 1}", 0.03, sevenValues); s.clear > 0.05 || s.sameAsAll < 0.7 {
		t.Error("want clear in at most 5%, and no_difference in at least 70%")
	}
}

var simulated = flag.Int("subjects", 0, "simulate so many subjects in each test and at each level of noise, and not only a few at one")

func atEachNoise(t *testing.T, test func(t *testing.T, subjects int, noise float64)) {
	pgtest.Slow(t)
	t.Parallel()
	for _, noise := range []float64{0.05, 0.1, 0.15} {
		if *simulated > 0 || noise == 0.1 {
			t.Run(fmt.Sprint(noise), func(t *testing.T) { test(t, cmp.Or(*simulated, 100), noise) })
		}
	}
}

func TestNoiseIsNotTakenForAGain(t *testing.T) {
	const withoutCurrent = `'{"maintenance_work_mem": ["32MB", "96MB", "128MB", "160MB", "192MB", "224MB"]}'`
	atEachNoise(t, func(t *testing.T, subjects int, noise float64) {
		for _, arguments := range []string{sevenValues, sevenValues + ", rounds => 3", withoutCurrent} {
			if s := simulateMany(t, subjects, "{1}", noise, arguments); s.kept < 0.95-1e-9 {
				t.Errorf("want a change advised in at most 5%% of sweeps with %s", arguments)
			}
		}
	})
}

func TestNoiseDoesNotHideAGainOf30Percent(t *testing.T) {
	atEachNoise(t, func(t *testing.T, subjects int, noise float64) {
		if s := simulateMany(t, subjects, "{1, 1, 1, 1, 0.7, 1, 1}", noise, sevenValues); noise <= 0.1 && s.picked[4] < 0.9 {
			t.Error("want the fifth in at least 90%")
		}
	})
}

func TestVerdictsAndTheirWords(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	sweep := func(name, arguments, trueTimes string, noise float64) string {
		db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 1, ordering => '{random}', seed => 1, vary => `+arguments+`)`, name)
		simulate(db, name, trueTimes, noise)
		return db.Text(`SELECT candidate, verdict, round(gain_percent), reason, statement FROM pgdyno.recommend($1)`, name)
	}
	const build, quiet = "CREATE INDEX ON your_table USING btree (id);", 0.0001

	pgtest.Contains(t, sweep("plain", sevenValues, "{3, 2, 1.04, 1, 2.08, 1.5, 1.5}", quiet),
		"96MB|clear|48|Use 96MB: it saves 48% of the time at the current 64MB. 32MB would take 2.9 times as long. 160MB would take twice as long.|"+
			"SET maintenance_work_mem = '96MB';\n"+build)
	db.Expect("3 3 5 5 3 3 3", `SELECT string_agg(n::text, ' ' ORDER BY memory_kb) FROM pgdyno.results WHERE sweep = 'plain'`)

	pgtest.Contains(t, sweep("brief", sevenValues+", rounds => 2", "{3, 2, 1}", quiet), "96MB|provisional|50|", "five rounds, not 2")
	pgtest.Contains(t, sweep("once", sevenValues+", rounds => 1", "{3, 2, 1}", quiet), "64MB|provisional|0|Keep your settings", "|"+build)
	pgtest.Contains(t, sweep("slight", sevenValues, "{0.97, 1, 1, 1, 1, 1, 1.4}", quiet), "64MB|clear|0|Keep your settings", "224MB would take 40% longer.|"+build)

	const withoutCurrent = `'{"maintenance_work_mem": ["1MB", "32MB", "224MB"]}'`
	pgtest.Contains(t, sweep("alike", withoutCurrent, "{1}", quiet), "64MB|no_difference||Keep your settings: no difference was measured", "|"+build)
	pgtest.Contains(t, sweep("unlike", withoutCurrent, "{0.5}", quiet), "32MB|clear||Of the candidates, use 32MB", "1MB would take twice as long")

	pgtest.Contains(t, sweep("noisy", sevenValues+", rounds => 5", "{1}", 0.15), "64MB|provisional|", "may be faster; 5 rounds cannot tell")
	db.Expect("noisy|t", `SELECT sweep, substring(hint FROM 'About (\d+) more rounds')::int BETWEEN 30 AND 150 FROM pgdyno.warnings WHERE code = 'noisy'`)
}

// Two workers come by SET with 96MB, and with 32MB only by the table's option.
func TestTheTablesOptionIsAdvisedOnlyWhereSETFallsShort(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for name, c := range map[string]struct{ trueTimes, want string }{
		"level": {"{0.48, 1, 0.5}", "SET maintenance_work_mem = '96MB';\nSET max_parallel_maintenance_workers = '2';\nSET min_parallel_table_scan_size = '0';\nCREATE"},
		"ahead": {"{0.25, 1, 0.5}", "ALTER TABLE your_table SET (parallel_workers = 2);"},
	} {
		db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 10000, ordering => '{random}', seed => 1,
			vary => '{"maintenance_work_mem": ["32MB", "96MB", "128MB"], "max_parallel_maintenance_workers": [2]}')`, name)
		simulate(db, name, c.trueTimes, 0.0001)
		pgtest.Contains(t, db.Text(`SELECT statement FROM pgdyno.recommend($1)`, name), c.want)
	}
}

func TestFixedWorkersComeBySETWhereThatIsNoSlower(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	for name, c := range map[string]struct{ trueTimes, want string }{
		"level": {"{1, 1, 1}", "Use 96MB: unlike the current 64MB, it gets the workers without ALTER TABLE"},
		"ahead": {"{1, 1, 2}", "No SET gets it its workers, so the script sets the table's parallel_workers"},
	} {
		db.Exec(`SELECT pgdyno.sweep(name => $1, rows => 10000, ordering => '{random}', seed => 1,
			vary => '{"maintenance_work_mem": ["64MB", "96MB"]}', settings => '{"max_parallel_maintenance_workers": 2}')`, name)
		simulate(db, name, c.trueTimes, 0.0001)
		pgtest.Contains(t, db.Text(`SELECT reason FROM pgdyno.recommend($1)`, name), c.want)
		db.Expect(fmt.Sprint(name == "ahead"), `SELECT (statement LIKE '%ALTER TABLE%')::text FROM pgdyno.recommend($1)`, name)
	}
}

func TestLessMemoryThanNowIsAdvisedOnlyWhereMoreWasWorse(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`CREATE TABLE crate AS SELECT 1 AS id`)
	for name, c := range map[string]struct{ trueTimes, want string }{
		"falling": {"{0.5}", "64MB|Keep your settings: the current 64MB was no candidate"},
		"rising":  {"{2}", "1MB|Of the candidates, use 1MB"},
	} {
		db.Exec(`SELECT pgdyno.sweep(name => $1, ddl => 'CREATE INDEX ON crate (id)', seed => 1,
			vary => '{"maintenance_work_mem": ["1MB", "32MB"]}')`, name)
		simulate(db, name, c.trueTimes, 0.0001)
		pgtest.Contains(t, db.Text(`SELECT candidate, reason FROM pgdyno.recommend($1)`, name), c.want)
	}
}

func TestStatisticsAgreeWithBenchmath(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(rows => 1, ordering => '{sorted}', vary => '{"work_mem": "1MB"}')`)
	random := rand.New(rand.NewPCG(1, 1))
	var times []float64
	for n := 1; n <= 30; n++ {
		times = append(times, math.Exp(random.NormFloat64()/10))
		db.Exec(`INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds) SELECT id, $1, 'ok', $2 FROM _pgdyno.candidate`, fmt.Sprint(n), fmt.Sprint(times[n-1]))
		var median float64
		var low, high, coverage *float64
		pgtest.Must(t, db.Conn().QueryRow(t.Context(), `SELECT median_seconds, low_seconds, high_seconds, coverage FROM pgdyno.results`).Scan(&median, &low, &high, &coverage))

		sample := benchmath.NewSample(slices.Clone(times), &benchmath.DefaultThresholds)
		if want := benchmath.AssumeNothing.Summary(sample, 0.95); math.Abs(median-want.Center) > 1e-12 {
			t.Errorf("n=%d: median %v, want %v", n, median, want.Center)
		}
		if n == 1 {
			if low != nil || high != nil || coverage != nil {
				t.Error("one time has no interval")
			}
			continue
		}
		// Asked for just our coverage, benchmath must come to the same interval.
		want := benchmath.AssumeNothing.Summary(sample, *coverage-1e-9)
		if *low != want.Lo || *high != want.Hi || math.Abs(*coverage-want.Confidence) > 1e-9 || (*coverage >= 0.95) != (n >= 6) {
			t.Errorf("n=%d: %v to %v at %v, want %+v", n, *low, *high, *coverage, want)
		}
	}
	db.Expect("469|0.9537", `SELECT rank, round(coverage::numeric, 4) FROM _pgdyno.median_interval(1000)`)
}

func TestOutliersAreFlaggedAndKept(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(rows => 1, ordering => '{sorted}', vary => '{"work_mem": "1MB"}');
		INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds)
		SELECT id, round, 'ok', seconds FROM _pgdyno.candidate, unnest('{1, 1.02, 0.99, 3, 1.06}'::float8[]) WITH ORDINALITY t (seconds, round);
		SELECT _pgdyno.flag_outliers(id) FROM _pgdyno.candidate`)
	db.Expect("3", `SELECT seconds FROM pgdyno.trials WHERE outlier`)
	db.Expect("5|1|1.02|3", `SELECT n, outliers, median_seconds, high_seconds FROM pgdyno.results`)
}
