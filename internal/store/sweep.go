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
	// SpeedRatio is the real server's time over the target's, if that is known.
	SpeedRatio *float64
	IsCold     bool
	// Which is the kind of index that was looked for in the catalogs, if any were.
	Which string

	Subjects []Subject `db:"-"`
	Warnings []Warning `db:"-"`
	// Total is that of all subjects, and nil if none has a script.
	Total *Total `db:"-"`
	// Statements are as they are written, and Runbook has those to run.
	Statements []Statement   `db:"-"`
	Runbook    []RunbookLine `db:"-"`
	// Blocked are the tables that those block for more than a moment.
	Blocked []BlockedTable `db:"-"`
	// Reads are what is read of tables, other than for a subject's copy.
	Reads      []TableRead `db:"-"`
	RealBuilds []RealBuild `db:"-"`
	// Gate is for Detail.Limits.
	Gate []Verdict `db:"-"`
	// Indexes and Collations are those that were found in the catalogs.
	Indexes    []FoundIndex `db:"-"`
	Collations []Collation  `db:"-"`
	// Schedule is that of Indexes, where it takes the place of Total and Runbook, or for Detail.Resources.
	Schedule *Schedule `db:"-"`
	// HasTwins and NeedsWarmup are only known to a plan.
	HasTwins, NeedsWarmup bool `db:"-"`
}

// Has reports whether an argument was given.
func (s Sweep) Has(argument string) bool { return s.Arguments[argument] != nil }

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
	Forecasts, Asked []Forecast    `db:"-"`
	Runbook          []RunbookLine `db:"-"`
	// Definitions are those that are compared, if there are several.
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
	VsFastest, CPUSeconds                               *float64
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
	// Resources ask for a schedule, which the indexes of a rebuild always have.
	Resources Resources
}

const (
	sweepColumns = statusColumns + `, spent, created_at, seed, concat(server_version) AS server_version, concat(server->>'build') AS server_build,
		server_settings, (SELECT jsonb_object_agg(key, value) FROM jsonb_each_text(settings)) AS fixed,
		arguments, confirm, disk_table_bytes, disk_index_bytes, disk_temp_bytes, disk_wal_bytes, total_wal_bytes,
		concat(source) AS source_name, concat(source_version) AS source_version, cache = 'cold' AS is_cold,
		concat(which) AS which, speed_ratio`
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
		       r.vs_fastest, r.cpu_seconds, r.workers_launched, r.sort_runs, r.merge_passes, r.graph_full_at,
		       r.temp_bytes, r.wal_bytes, r.index_bytes, r.spilled, r.phases, t.trials
		FROM c FULL JOIN r USING (candidate_id, subject, share) LEFT JOIN t USING (candidate_id)
		ORDER BY c.position, r.memory_kb, r.candidate`
	forecastQuery = `
		SELECT subject, candidate AS label, memory_kb, table_rows, seconds, low_seconds, high_seconds, measured_seconds, workers, merge_passes,
		       no_spill_kb, temp_bytes, wal_bytes, index_bytes, coalesce(picked, false) AS picked, concat(caveat) AS caveat
		FROM pgdyno.forecast($1, $2)`
	// What holds for every concurrent build comes last, and is the first to give way.
	warningsQuery = `
		SELECT concat(string_agg(subject, ', ' ORDER BY place)) AS subjects, code, message, concat(hint) AS hint,
		       concerns = 'real build' AS is_of_real_build
		FROM (SELECT *, row_number() OVER () AS place FROM pgdyno.warnings WHERE sweep = $1) w GROUP BY code, message, hint, concerns
		ORDER BY code = 'concurrent_build', min(place)`
)

// Read returns a sweep as it stands at one moment.
func Read(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (Sweep, error) {
	return atOneMoment(ctx, conn, func(r *reader) Sweep {
		sweep := r.sweep(ctx, name, detail)
		if len(sweep.Indexes) > 0 || detail.Resources.AreGiven() {
			sweep.Schedule = r.schedule(ctx, name, detail.Resources)
		}
		return sweep
	})
}

func (r *reader) sweep(ctx context.Context, name string, detail Detail) Sweep {
	sweep := sweepRow[Sweep](ctx, r, sweepColumns, name)
	sweep.Subjects = r.subjects(ctx, name, detail)
	sweep.Statements = all[Statement](ctx, r, statementsQuery, name)
	sweep.Reads = all[TableRead](ctx, r, readsQuery, name)
	sweep.RealBuilds = all[RealBuild](ctx, r, realBuildsQuery, name)
	sweep.Indexes = all[FoundIndex](ctx, r, indexesQuery, name)
	sweep.Collations = all[Collation](ctx, r, collationsQuery, name)
	sweep.Warnings = all[Warning](ctx, r, warningsQuery, name)
	if len(sweep.Indexes) == 0 {
		r.addRunbook(ctx, &sweep)
	}
	if r.err == nil {
		sweep.Gate, r.err = Gate(ctx, r.q, name, detail)
	}
	return sweep
}

func (r *reader) subjects(ctx context.Context, name string, detail Detail) []Subject {
	subjects := all[Subject](ctx, r, subjectsQuery, name)
	samples := all[Sample](ctx, r, samplesQuery, name)
	candidates := all[Candidate](ctx, r, candidatesQuery, name, detail.Trials)
	definitions := r.definitions(ctx, name)
	var forecasts, asked []Forecast
	if len(samples) > 0 {
		forecasts = all[Forecast](ctx, r, forecastQuery, name, nil)
	}
	if detail.Rows != nil {
		asked = all[Forecast](ctx, r, forecastQuery, name, detail.Rows)
	}
	for i := range subjects {
		subject := &subjects[i]
		subject.Definitions = filter(definitions, func(d Definition) bool { return d.Subject == subject.Name })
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
	return subjects
}

func filter[T any](items []T, wanted func(T) bool) (some []T) {
	for _, item := range items {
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
