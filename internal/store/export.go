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
}

// ComparisonExport is two sweeps for programs.
type ComparisonExport struct {
	Differences Rows   `json:"differences"`
	Comparison  Rows   `json:"comparison"`
	A           Export `json:"a"`
	B           Export `json:"b"`
}

// exporter keeps the first error of its queries.
type exporter struct {
	q   Querier
	err error
}

func (e *exporter) rows(ctx context.Context, from string, args ...any) (r Rows) {
	if e.err != nil {
		return r
	}
	rows, _ := e.q.Query(ctx, `SELECT row_to_json(t)::text, t.* FROM `+from, args...)
	for i, field := range rows.FieldDescriptions() {
		if i > 0 {
			r.Columns = append(r.Columns, field.Name)
		}
	}
	r.Objects, e.err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (json.RawMessage, error) {
		return append(json.RawMessage{}, row.RawValues()[0]...), nil
	})
	return r
}

func (e *exporter) sweep(ctx context.Context, name string, detail Detail) (x Export) {
	if e.err == nil {
		_, e.err = StatusOf(ctx, e.q, name)
	}
	if own := e.rows(ctx, `pgdyno.sweeps t WHERE name = $1`, name); e.err == nil {
		x.Sweep = own.Objects[0]
	}
	const bySubject = ` ORDER BY (SELECT position FROM pgdyno.subjects s WHERE (s.sweep, s.subject) = (t.sweep, t.subject)), table_rows`
	x.Recommendations = e.rows(ctx, `pgdyno.recommend($1) t`, name)
	x.Subjects = e.rows(ctx, `pgdyno.subjects t WHERE sweep = $1 ORDER BY position`, name)
	x.Samples = e.rows(ctx, `pgdyno.samples t WHERE sweep = $1`+bySubject, name)
	x.Candidates = e.rows(ctx, `pgdyno.candidates t WHERE sweep = $1 ORDER BY position`, name)
	x.Results = e.rows(ctx, `pgdyno.results t WHERE sweep = $1`+bySubject+`, memory_kb, candidate`, name)
	x.Forecast = e.forecast(ctx, name, detail.Rows, len(x.Samples.Objects) > 0)
	x.Warnings = e.rows(ctx, `pgdyno.warnings t WHERE sweep = $1`, name)
	x.Trials = e.trials(ctx, name)
	x.Runbook = e.rows(ctx, `pgdyno.runbook($1) t`, name)
	x.Totals = e.rows(ctx, `pgdyno.totals($1) t`, name)
	x.Statements = e.rows(ctx, `pgdyno.statements($1) t`, name)
	if detail.Limits != nil {
		x.Gate = e.rows(ctx, `pgdyno.gate($1, $2, $3, $4) t`, name, detail.Limits, detail.Resources.Jobs, detail.Resources.MemoryLimit)
	}
	x.Definitions = e.rows(ctx, `pgdyno.definitions($1) t`, name)
	x.Queries = e.rows(ctx, `pgdyno.queries t WHERE sweep = $1`, name)
	x.Indexes = e.rows(ctx, `pgdyno.indexes($1) t`, name)
	x.Collations = e.rows(ctx, `pgdyno.collations($1) t`, name)
	if len(x.Indexes.Objects) > 0 || detail.Resources.AreGiven() {
		x.Schedule = e.scheduled(ctx, "schedule", name, detail.Resources)
		x.ScheduleTotals = e.scheduled(ctx, "schedule_totals", name, detail.Resources)
		x.BlockedTables = e.scheduled(ctx, "blocked_tables", name, detail.Resources)
	}
	return x
}

func (e *exporter) scheduled(ctx context.Context, function, name string, resources Resources) Rows {
	return e.rows(ctx, `pgdyno.`+function+`($1, $2, $3) t`, name, resources.Jobs, resources.MemoryLimit)
}

func (e *exporter) forecast(ctx context.Context, name string, rows *int64, sampled bool) Rows {
	return e.rows(ctx, `pgdyno.forecast($1, $2) t WHERE $2 IS NOT NULL OR $3`, name, rows, sampled)
}

func (e *exporter) trials(ctx context.Context, name string) Rows {
	return e.rows(ctx, `pgdyno.trials t WHERE sweep = $1 ORDER BY attempt`, name)
}

// ExportTable reads a sweep's trials, or the forecast or the schedule that detail asks for.
func ExportTable(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (table Rows, err error) {
	err = atOneMoment(ctx, conn, func(q Querier) error {
		e := exporter{q: q}
		_, e.err = StatusOf(ctx, q, name)
		switch {
		case detail.Rows != nil:
			table = e.forecast(ctx, name, detail.Rows, false)
		case detail.Resources.AreGiven():
			table = e.scheduled(ctx, "schedule", name, detail.Resources)
		default:
			table = e.trials(ctx, name)
		}
		return e.err
	})
	return table, err
}

// ExportSweep reads a sweep at one moment. It always has the trials.
func ExportSweep(ctx context.Context, conn *pgx.Conn, name string, detail Detail) (x Export, err error) {
	err = atOneMoment(ctx, conn, func(q Querier) error {
		e := exporter{q: q}
		x = e.sweep(ctx, name, detail)
		return e.err
	})
	return x, err
}

// ExportComparison reads two sweeps at one moment.
func ExportComparison(ctx context.Context, conn *pgx.Conn, a, b string) (x ComparisonExport, err error) {
	err = atOneMoment(ctx, conn, func(q Querier) error {
		e := exporter{q: q}
		x.A, x.B = e.sweep(ctx, a, Detail{}), e.sweep(ctx, b, Detail{})
		x.Differences = e.rows(ctx, `pgdyno.differences($1, $2) t`, a, b)
		x.Comparison = e.rows(ctx, `pgdyno.compare($1, $2) t`, a, b)
		return e.err
	})
	return x, err
}
