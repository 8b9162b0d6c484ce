package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
)

// Sweep is all that a report says of one sweep.
type Sweep struct {
	Status
	Spent          time.Duration
	CreatedAt      time.Time
	Seed           int64
	Tolerance      float64
	ServerVersion  string
	ServerBuild    string
	ServerSettings map[string]string
	// Fixed are the settings that all trials share.
	Fixed                                                       map[string]string
	Arguments                                                   map[string]json.RawMessage
	Confirm                                                     bool
	DiskTableBytes, DiskIndexBytes, DiskTempBytes, DiskWALBytes *int64
	TotalWALBytes                                               *int64
	// SourceName is empty if the table is on the target.
	SourceName, SourceVersion string
	IsMigration, IsCold       bool
	// Which is empty unless the sweep lists its indexes from the catalogs.
	Which string

	Subjects []Subject `db:"-"`
	Warnings []Warning `db:"-"`
	// Total is that of all subjects, and nil if none has a script.
	Total *Total `db:"-"`
	// Migration has the statements as they are written, and Runbook those to run.
	Migration []WrittenStatement `db:"-"`
	Runbook   []Statement        `db:"-"`
	// Gate is for Detail.Limits.
	Gate []Verdict `db:"-"`
	// Indexes and Collations are those of a listing.
	Indexes    []ListedIndex `db:"-"`
	Collations []Collation   `db:"-"`
	// HasTwins is only known to a plan.
	HasTwins bool `db:"-"`
	// Schedule is that of a listing, or for Detail.Resources. It takes the place of Total and Runbook.
	Schedule *Schedule `db:"-"`
}

// IsListing reports whether the sweep lists its indexes from the catalogs, and rehearses only some.
func (s Sweep) IsListing() bool { return s.Which != "" }

// IsRehearsal reports whether the sweep is about real tables.
func (s Sweep) IsRehearsal() bool {
	return s.IsMigration || s.IsListing() || len(s.Subjects) > 0 && s.Subjects[0].Source != ""
}

// Subject is a row of pgdyno.subjects with its recommendation.
type Subject struct {
	Name, Definition          string
	IsUnique, IsConcurrent    bool
	Source, Key, ScratchTable string
	TableRows, TableBytes     int64
	Pick, Verdict             string
	Reason                    string
	Seconds                   *float64
	IsForecast                bool
	CopiedColumns             []string

	Candidates []Candidate `db:"-"`
	Samples    []Sample    `db:"-"`
	// Forecasts are for the full size of a sampled subject, and Asked for Detail.Rows.
	Forecasts, Asked []Forecast  `db:"-"`
	Runbook          []Statement `db:"-"`
	// Definitions are those that compete in a contest.
	Definitions []Definition `db:"-"`
	// Total is nil without a runbook.
	Total *Total `db:"-"`
}

// Sample is a row of pgdyno.samples with its results.
type Sample struct {
	Subject, ScratchTable string
	TableRows             int64
	Share                 float64

	Candidates []Candidate `db:"-"`
}

// Candidate is a row of pgdyno.candidates with its result, if it has one, or a result on a sample.
type Candidate struct {
	Subject, Label                                      string
	MemoryKB                                            int64
	Share                                               float64
	State, ChosenFor                                    string
	Baseline                                            bool
	N, Outliers                                         int64
	MedianSeconds, LowSeconds, HighSeconds, Coverage    *float64
	PairedRatio, CPUSeconds                             *float64
	WorkersLaunched, SortRuns, MergePasses, GraphFullAt *int64
	TempBytes, WALBytes, IndexBytes                     *int64
	Spilled                                             *bool
	Phases                                              map[string]float64
	Trials                                              []Trial
}

// Trial is one that counts.
type Trial struct {
	Attempt int64   `json:"attempt"`
	Round   int     `json:"round"`
	Seconds float64 `json:"seconds"`
	Outlier bool    `json:"outlier"`
}

// Forecast is a row of pgdyno.forecast().
type Forecast struct {
	Subject, Label                                    string
	MemoryKB, TableRows                               int64
	Seconds, LowSeconds, HighSeconds, MeasuredSeconds *float64
	Workers, MergePasses, NoSpillKB                   *int64
	TempBytes, WALBytes, IndexBytes                   *int64
	CheckPercent                                      *float64
	Picked                                            bool
	Caveat                                            string
}

// Warning is a row of pgdyno.warnings, for all the subjects that have it in the same words.
type Warning struct {
	Subjects, Code, Message, Hint string
	IsOfRealBuild                 bool
}

// Detail is what to read beyond the usual.
type Detail struct {
	// Rows asks for a forecast.
	Rows *int64
	// Trials asks for each candidate's single times.
	Trials bool
	// Limits asks for the gate's verdicts.
	Limits *string
	// Resources ask for a schedule, which a listing always has.
	Resources Resources
}

const (
	sweepColumns = statusColumns + `, spent, created_at, seed, tolerance, concat(server_version) AS server_version, concat(server->>'build') AS server_build,
		server_settings, (SELECT jsonb_object_agg(key, value) FROM jsonb_each_text(settings)) AS fixed,
		arguments, confirm, disk_table_bytes, disk_index_bytes, disk_temp_bytes, disk_wal_bytes, total_wal_bytes,
		concat(source) AS source_name, concat(source_version) AS source_version, is_migration, cache = 'cold' AS is_cold,
		concat(which) AS which`
	subjectsQuery = `
		SELECT s.subject AS name, s.definition, s.is_unique, s.is_concurrent, concat(s.source) AS source, concat(s.key) AS key,
		       concat(s.scratch_table) AS scratch_table, s.table_rows, s.heap_bytes + s.toast_bytes AS table_bytes,
		       concat(r.candidate) AS pick, concat(r.verdict) AS verdict, r.reason, r.seconds, s.is_forecast, s.copied_columns
		FROM pgdyno.subjects s JOIN pgdyno.recommend($1) r USING (subject) WHERE s.sweep = $1 ORDER BY s.position`
	samplesQuery    = `SELECT subject, concat(scratch_table) AS scratch_table, table_rows, share FROM pgdyno.samples WHERE sweep = $1 ORDER BY table_rows`
	candidatesQuery = `
		WITH c AS (SELECT *, position AS candidate_id, 1::float8 AS share FROM pgdyno.candidates
		           WHERE sweep = $1 AND definition IS NOT NULL),
		r AS MATERIALIZED (SELECT * FROM pgdyno.results WHERE sweep = $1),
		t AS MATERIALIZED (
		    SELECT candidate_id,
		           jsonb_agg(jsonb_build_object('attempt', attempt, 'round', round, 'seconds', seconds, 'outlier', outlier) ORDER BY attempt) AS trials
		    FROM pgdyno.trials WHERE $2 AND sweep = $1 AND outcome = 'ok' AND NOT warmup GROUP BY 1)
		SELECT subject, coalesce(c.candidate, r.candidate) AS label, coalesce(c.memory_kb, r.memory_kb) AS memory_kb,
		       share, concat(c.state) AS state, concat(c.chosen_for) AS chosen_for, coalesce(c.baseline, false) AS baseline,
		       coalesce(r.n, 0) AS n, coalesce(r.outliers, 0) AS outliers, r.median_seconds, r.low_seconds, r.high_seconds, r.coverage,
		       r.paired_ratio, r.cpu_seconds, r.workers_launched, r.sort_runs, r.merge_passes, r.graph_full_at,
		       r.temp_bytes, r.wal_bytes, r.index_bytes, r.spilled, r.phases, t.trials
		FROM c FULL JOIN r USING (candidate_id, subject, share) LEFT JOIN t USING (candidate_id)
		ORDER BY c.position, r.memory_kb, r.candidate`
	forecastQuery = `
		SELECT subject, candidate AS label, memory_kb, table_rows, seconds, low_seconds, high_seconds, measured_seconds, workers, merge_passes,
		       no_spill_kb, temp_bytes, wal_bytes, index_bytes, check_percent, coalesce(picked, false) AS picked, concat(caveat) AS caveat
		FROM pgdyno.forecast($1, $2)`
	warningsQuery = `
		SELECT concat(string_agg(subject, ', ' ORDER BY place)) AS subjects, code, message, concat(hint) AS hint,
		       concerns = 'real build' AS is_of_real_build
		FROM (SELECT *, row_number() OVER () AS place FROM pgdyno.warnings WHERE sweep = $1) w GROUP BY code, message, hint, concerns ORDER BY min(place)`
)

// atOneMoment runs queries on one snapshot, with times written in one way whatever the role's settings.
func atOneMoment(ctx context.Context, conn *pgx.Conn, queries func(Querier) error) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SET LOCAL timezone = UTC; SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 1`); err != nil {
			return err
		}
		return queries(tx)
	})
}

// Read returns a sweep as it stands at one moment.
func Read(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (sweep Sweep, err error) {
	err = atOneMoment(ctx, conn, func(q Querier) error {
		if sweep, err = read(ctx, q, name, detail); err == nil && (sweep.IsListing() || detail.Resources.AreGiven()) {
			sweep.Schedule, err = readSchedule(ctx, q, sweep, detail.Resources)
		}
		return err
	})
	return sweep, err
}

func read(ctx context.Context, q Querier, name string, detail Detail) (Sweep, error) {
	sweep, err := one[Sweep](ctx, q, sweepColumns, name)
	if err != nil {
		return sweep, err
	}
	if sweep.Subjects, err = collect[Subject](ctx, q, subjectsQuery, name); err != nil {
		return sweep, err
	}
	samples, err := collect[Sample](ctx, q, samplesQuery, name)
	if err != nil {
		return sweep, err
	}
	candidates, err := collect[Candidate](ctx, q, candidatesQuery, name, detail.Trials)
	if err != nil {
		return sweep, err
	}
	var forecasts, asked []Forecast
	if len(samples) > 0 {
		if forecasts, err = collect[Forecast](ctx, q, forecastQuery, name, nil); err != nil {
			return sweep, err
		}
	}
	if detail.Rows != nil {
		if asked, err = collect[Forecast](ctx, q, forecastQuery, name, detail.Rows); err != nil {
			return sweep, err
		}
	}

	for i := range sweep.Subjects {
		subject := &sweep.Subjects[i]
		own := func(f Forecast) bool { return f.Subject == subject.Name }
		subject.Forecasts, subject.Asked = filter(forecasts, own), filter(asked, own)
		on := func(share float64) []Candidate {
			return filter(candidates, func(c Candidate) bool { return c.Subject == subject.Name && c.Share == share })
		}
		subject.Candidates = on(1)
		subject.Samples = filter(samples, func(s Sample) bool { return s.Subject == subject.Name })
		for j, sample := range subject.Samples {
			subject.Samples[j].Candidates = on(sample.Share)
		}
	}
	if sweep.IsListing() {
		err = readListing(ctx, q, &sweep)
	} else {
		err = readRunbook(ctx, q, &sweep)
	}
	if err != nil {
		return sweep, err
	}
	if err = readContest(ctx, q, &sweep); err != nil {
		return sweep, err
	}
	if sweep.Gate, err = Gate(ctx, q, name, detail); err != nil {
		return sweep, err
	}
	sweep.Warnings, err = collect[Warning](ctx, q, warningsQuery, name)
	return sweep, err
}

func filter[T any](all []T, wanted func(T) bool) (some []T) {
	for _, item := range all {
		if wanted(item) {
			some = append(some, item)
		}
	}
	return some
}

// ReadCount reads a number of rows as --rows does.
func ReadCount(ctx context.Context, conn *pgx.Conn, text string) (count int64, err error) {
	err = conn.QueryRow(ctx, `SELECT pgdyno.read_count($1)`, text).Scan(&count)
	return count, err
}
