package build

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/pgdyno/pgdyno/internal/target"
)

// Measurement is of one query, or of the search for neighbours at one value of its setting.
type Measurement struct {
	Query          int      `json:"query"`
	SearchValue    int      `json:"search_value"`
	IterativeScan  string   `json:"iterative_scan,omitempty"`
	UsedIndex      bool     `json:"used_index"`
	PresentIndexes []string `json:"present_indexes"`
	Plan           []string `json:"plan"`
	TimedOut       bool     `json:"timed_out"`
	Milliseconds   float64  `json:"ms"`
	Buffers        *int64   `json:"buffers"`
	RowsReturned   *float64 `json:"rows_returned"`
	WALBytes       *int64   `json:"wal_bytes"`
	HOTShare       *float64 `json:"hot_share"`
	IsShort        bool     `json:"is_short"`
	Recall         *float64 `json:"recall"`
	RecallError    *float64 `json:"recall_error"`
	IndexedRows    *int64   `json:"indexed_rows"`
}

// Writes are timed after a trial, each on a copy of its twin: see sql/steps/query_orders.sql.
type Writes struct {
	Scripts []Script `json:"scripts"`
	// NamesStrategy says that the server has several ways to copy a database.
	NamesStrategy bool `json:"names_strategy"`
}

// Script has statements to send one by one. The last gives the reply.
type Script struct {
	Statements []string `json:"statements"`
}

// Measure runs a script, commits what it does, and adds its reply to the report.
func (r *Report) Measure(ctx context.Context, session *target.Session, script Script) error {
	var reply []byte
	for _, statement := range script.Statements {
		results, err := session.Conn().PgConn().Exec(ctx, statement).ReadAll()
		if err != nil {
			return target.OnPrivateRows(err)
		}
		if rows := results[len(results)-1].Rows; len(rows) > 0 {
			reply = rows[0][0]
		}
	}
	return r.add(reply)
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
	return t.report.add(reply)
}

// measureAndKeep is for what later trials use too.
func (t *Trial) measureAndKeep(ctx context.Context, action Action) error {
	return t.report.Measure(ctx, t.Session, Script{[]string{action.Statements}})
}

func (r *Report) add(reply []byte) error {
	var onServer struct {
		Measurements []Measurement `json:"measurements"`
		Problem      string        `json:"problem"`
	}
	err := json.Unmarshal(reply, &onServer)
	r.Measurements = append(r.Measurements, onServer.Measurements...)
	r.QueryProblem = cmp.Or(r.QueryProblem, onServer.Problem)
	return err
}
