package store

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// Rows are those of a public view or function, each a JSON object with all of its columns. Since
// those only ever gain columns, so do the files that are made of them.
type Rows struct {
	Columns []string
	Objects []json.RawMessage
}

// MarshalJSON gives the list of the objects.
func (r Rows) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]json.RawMessage{}, r.Objects...))
}

// Export is a sweep for programs.
type Export struct {
	Sweep           json.RawMessage `json:"sweep"`
	Recommendations Rows            `json:"recommendations"`
	Subjects        Rows            `json:"subjects"`
	Samples         Rows            `json:"samples"`
	Candidates      Rows            `json:"candidates"`
	Results         Rows            `json:"results"`
	Forecast        Rows            `json:"forecast"`
	Warnings        Rows            `json:"warnings"`
	Trials          Rows            `json:"trials"`
	Runbook         Rows            `json:"runbook"`
	Totals          Rows            `json:"totals"`
	Statements      Rows            `json:"statements"`
	Gate            Rows            `json:"gate"`
	Indexes         Rows            `json:"indexes"`
	Collations      Rows            `json:"collations"`
	Schedule        Rows            `json:"schedule"`
	ScheduleTotals  Rows            `json:"schedule_totals"`
	BlockedTables   Rows            `json:"blocked_tables"`
	Definitions     Rows            `json:"definitions"`
	Queries         Rows            `json:"queries"`
	RealBuilds      Rows            `json:"real_builds"`
}

// ComparisonExport is two sweeps for programs.
type ComparisonExport struct {
	Differences Rows   `json:"differences"`
	Comparison  Rows   `json:"comparison"`
	A           Export `json:"a"`
	B           Export `json:"b"`
}

func (r *reader) rows(ctx context.Context, from string, args ...any) (found Rows) {
	if r.err != nil {
		return found
	}
	rows, _ := r.q.Query(ctx, `SELECT row_to_json(t)::text, t.* FROM `+from, args...)
	for i, field := range rows.FieldDescriptions() {
		if i > 0 {
			found.Columns = append(found.Columns, field.Name)
		}
	}
	found.Objects, r.err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (json.RawMessage, error) {
		return append(json.RawMessage{}, row.RawValues()[0]...), nil
	})
	return found
}

func (r *reader) export(ctx context.Context, name string, detail Detail) (x Export) {
	x.Sweep = json.RawMessage(sweepRow[struct{ Object string }](ctx, r, `row_to_json(sweeps)::text AS object`, name).Object)
	const bySubject = ` ORDER BY (SELECT position FROM pgdyno.subjects s WHERE (s.sweep, s.subject) = (t.sweep, t.subject)), table_rows`
	x.Recommendations = r.rows(ctx, `pgdyno.recommend($1) t`, name)
	x.Subjects = r.rows(ctx, `pgdyno.subjects t WHERE sweep = $1 ORDER BY position`, name)
	x.Samples = r.rows(ctx, `pgdyno.samples t WHERE sweep = $1`+bySubject, name)
	x.Candidates = r.rows(ctx, `pgdyno.candidates t WHERE sweep = $1 ORDER BY position`, name)
	x.Results = r.rows(ctx, `pgdyno.results t WHERE sweep = $1`+bySubject+`, memory_kb, candidate`, name)
	x.Forecast = r.forecast(ctx, name, detail.Rows, len(x.Samples.Objects) > 0)
	x.Warnings = r.rows(ctx, `pgdyno.warnings t WHERE sweep = $1`, name)
	x.Trials = r.trials(ctx, name)
	x.Runbook = r.rows(ctx, `pgdyno.runbook($1) t`, name)
	x.Totals = r.rows(ctx, `pgdyno.totals($1) t`, name)
	x.Statements = r.rows(ctx, `pgdyno.statements($1) t`, name)
	if detail.Limits != nil {
		x.Gate = r.rows(ctx, `pgdyno.gate($1, $2, $3, $4) t`, name, detail.Limits, detail.Resources.Jobs, detail.Resources.MemoryLimit)
	}
	x.Definitions = r.rows(ctx, `pgdyno.definitions($1) t`, name)
	x.Queries = r.rows(ctx, `pgdyno.queries t WHERE sweep = $1`, name)
	x.RealBuilds = r.rows(ctx, `pgdyno.real_builds t WHERE sweep = $1 ORDER BY started_at`, name)
	x.Indexes = r.rows(ctx, `pgdyno.indexes($1) t`, name)
	x.Collations = r.rows(ctx, `pgdyno.collations($1) t`, name)
	if len(x.Indexes.Objects) > 0 || detail.Resources.AreGiven() {
		x.Schedule = r.scheduled(ctx, "schedule", name, detail.Resources)
		x.ScheduleTotals = r.scheduled(ctx, "schedule_totals", name, detail.Resources)
		x.BlockedTables = r.scheduled(ctx, "blocked_tables", name, detail.Resources)
	}
	return x
}

func (r *reader) scheduled(ctx context.Context, function, name string, resources Resources) Rows {
	return r.rows(ctx, `pgdyno.`+function+`($1, $2, $3) t`, name, resources.Jobs, resources.MemoryLimit)
}

func (r *reader) forecast(ctx context.Context, name string, rows *int64, sampled bool) Rows {
	return r.rows(ctx, `pgdyno.forecast($1, $2) t WHERE $2 IS NOT NULL OR $3`, name, rows, sampled)
}

func (r *reader) trials(ctx context.Context, name string) Rows {
	return r.rows(ctx, `pgdyno.trials t WHERE sweep = $1 ORDER BY attempt`, name)
}

// ExportTable reads a sweep's trials, or the forecast or the schedule that detail asks for.
func ExportTable(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (Rows, error) {
	return atOneMoment(ctx, conn, func(r *reader) Rows {
		sweepRow[Status](ctx, r, statusColumns, name)
		switch {
		case detail.Rows != nil:
			return r.forecast(ctx, name, detail.Rows, false)
		case detail.Resources.AreGiven():
			return r.scheduled(ctx, "schedule", name, detail.Resources)
		}
		return r.trials(ctx, name)
	})
}

// ExportSweep reads a sweep at one moment. It always has the trials.
func ExportSweep(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (Export, error) {
	return atOneMoment(ctx, conn, func(r *reader) Export { return r.export(ctx, name, detail) })
}

// ExportComparison reads two sweeps at one moment.
func ExportComparison(ctx context.Context, conn *pgx.Conn, a, b string) (ComparisonExport, error) {
	return atOneMoment(ctx, conn, func(r *reader) ComparisonExport {
		return ComparisonExport{A: r.export(ctx, a, Detail{}), B: r.export(ctx, b, Detail{}),
			Differences: r.rows(ctx, `pgdyno.differences($1, $2) t`, a, b), Comparison: r.rows(ctx, `pgdyno.compare($1, $2) t`, a, b)}
	})
}
