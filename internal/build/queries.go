package build

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/pgdyno/pgdyno/internal/target"
)

// Measurement is of one query, or of the search for neighbours at one value of its setting.
type Measurement struct {
	Query        int      `json:"query"`
	SearchValue  int      `json:"search_value"`
	UsedIndex    bool     `json:"used_index"`
	TimedOut     bool     `json:"timed_out"`
	Milliseconds float64  `json:"ms"`
	Buffers      *int64   `json:"buffers"`
	Recall       *float64 `json:"recall"`
	RecallError  *float64 `json:"recall_error"`
	IndexedRows  *int64   `json:"indexed_rows"`
}

// analyze gives the planner statistics of the index's expressions.
func (t *Trial) analyze(ctx context.Context, _ Action) error {
	return target.OnPrivateRows(t.exec(ctx, "ANALYZE "+t.Table.String()))
}

// measure has the server time a query by its own clock: see sql/steps/queries.sql.
func (t *Trial) measure(ctx context.Context, action Action) error {
	reply, err := t.Session.Ask(ctx, action.Statements)
	if err != nil {
		return target.OnPrivateRows(err)
	}
	var onServer struct {
		Measurements []Measurement `json:"measurements"`
		Problem      string        `json:"problem"`
	}
	err = json.Unmarshal(reply, &onServer)
	t.report.Measurements = append(t.report.Measurements, onServer.Measurements...)
	t.report.QueryProblem = cmp.Or(t.report.QueryProblem, onServer.Problem)
	return err
}
