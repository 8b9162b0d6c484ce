package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/pgdyno/pgdyno/internal/load"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/twin"
)

// The steps of a twin in which a migration's statements are timed.

type completionOrder struct {
	Members []load.Member  `json:"members"`
	Links   []load.Link    `json:"links"`
	Schema  twin.Order     `json:"schema"`
	Source  target.Address `json:"source"`
	// Compacts says to rewrite the members without their empty pages.
	Compacts bool `json:"compacts"`
	// Finishing are the statements that come last.
	Finishing string `json:"finishing"`
}

// completionReport has no Measures if the twin must be loaded again.
type completionReport struct {
	Measures    []scratch.Measures `json:"measures"`
	LacksOrigin bool               `json:"lacks_origin"`
	Missing     []twin.Object      `json:"missing"`
}

// completeTwin gives a twin whose tables are loaded the rows that those point to, and then its indexes, constraints
// and triggers.
func completeTwin(ctx context.Context, st *step) (record, error) {
	order, err := require[completionOrder](ctx, st, `SELECT to_jsonb(_pgdyno.completion_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var report completionReport
	err = unlessGone(st.atTable(ctx, nil, func(session *target.Session) (err error) {
		report, err = st.joinAndFreeze(ctx, session, order)
		return err
	}))
	if err == nil && report.Measures != nil {
		report.Missing, err = st.completeSchema(ctx, order)
	}
	return finishing(st, `SELECT _pgdyno.finish_completion($1, jsonb_populate_record(NULL::_pgdyno.completion_report, $2))`, report), err
}

func (st *step) joinAndFreeze(ctx context.Context, session *target.Session, order completionOrder) (report completionReport, err error) {
	marks, err := load.Marks(ctx, session.Conn(), order.Members)
	if err != nil || marks == nil {
		return report, err
	}
	if len(order.Links) > 0 {
		var origin *target.Session
		session.Await(func() { origin, err = st.openOrigin(ctx, order.Members[0].Original) })
		if err != nil {
			return completionReport{LacksOrigin: errors.Is(err, twin.ErrGone)}, err
		}
		err = load.Join(ctx, session, origin, order.Members, marks, order.Links)
		origin.Close()
	}
	for i := 0; order.Compacts && i < len(marks) && err == nil; i++ {
		err = order.Members[i].Table.Compact(ctx, session.Conn(), marks[i])
	}
	for i := 0; i < len(marks) && err == nil; i++ {
		var measures scratch.Measures
		measures, err = order.Members[i].Table.Freeze(ctx, session.Conn(), marks[i])
		report.Measures = append(report.Measures, measures)
	}
	return report, target.OnPrivateRows(err)
}

func (st *step) completeSchema(ctx context.Context, order completionOrder) ([]twin.Object, error) {
	source, err := st.openSource(ctx, order.Source)
	if err != nil {
		return nil, err
	}
	missing, err := st.twinOf(st.table).Complete(ctx, source, order.Schema)
	source.Close()
	if err != nil {
		return nil, err
	}
	return missing, st.atTable(ctx, nil, func(session *target.Session) error {
		_, err := session.Conn().Exec(ctx, order.Finishing)
		return target.OnPrivateRows(err)
	})
}

// timeStatements runs one round of a migration. It observes nothing if the twin must be loaded again.
func timeStatements(ctx context.Context, st *step) (record, error) {
	order, err := require[struct {
		Members     []load.Member         `json:"members"`
		Observation twin.ObservationOrder `json:"observation"`
	}](ctx, st, `SELECT to_jsonb(_pgdyno.timing_order_for($1))`)
	if err != nil {
		return nil, err
	}
	var marks []scratch.Mark
	err = unlessGone(st.atTable(ctx, nil, func(session *target.Session) (err error) {
		marks, err = load.Marks(ctx, session.Conn(), order.Members)
		return err
	}))
	observations := []twin.Observation{}
	if err == nil && marks != nil && !slices.ContainsFunc(marks, func(mark scratch.Mark) bool { return !mark.Frozen }) {
		observations, err = st.twinOf(st.table).Time(ctx, order.Observation)
	}
	return finishing(st, `SELECT _pgdyno.finish_timing($1,
		ARRAY(SELECT seen FROM jsonb_populate_recordset(NULL::_pgdyno.observed_statement, $2) seen))`, observations), err
}
