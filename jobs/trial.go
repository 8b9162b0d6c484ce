package jobs

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pgdyno/pgdyno/internal/target"
)

type trialArgs struct{}

func (trialArgs) Kind() string { return "pgdyno_trial" }

// trialOrder is the store's scripts for one trial.
type trialOrder struct {
	clear, configure, start, stop, survey string
	build                                 []string
	privateRows                           bool
}

type trialReport struct {
	target.Timing
	Checkpointed bool `json:"checkpointed"`
	// RunnerSeconds is the build's time by this process's monotonic clock, as a check on the server's.
	RunnerSeconds float64 `json:"runner_seconds"`
	// SetupSeconds is the time of the drop and the checkpoint.
	SetupSeconds float64             `json:"setup_seconds"`
	Watched      target.Observations `json:"watched"`
	Surveys      []json.RawMessage   `json:"surveys"`
}

// trial drops the index, checkpoints, sets and builds. One job does it all, since a pause between
// the parts would spoil the measurement.
func trial(ctx context.Context, st *step) (record, error) {
	var order trialOrder
	err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `
			SELECT concat(clear), concat(configure), concat(start), build, concat(stop), concat(survey), private_rows
			FROM _pgdyno.begin_trial($1, $2)`, st.job, st.surveys).
			Scan(&order.clear, &order.configure, &order.start, &order.build, &order.stop, &order.survey, &order.privateRows)
	})
	var report trialReport
	if err == nil && order.build != nil {
		report, err = st.runTrial(ctx, order)
	}
	return finishing(st, `SELECT _pgdyno.finish_trial($1, $2)`, report), err
}

func (st *step) runTrial(ctx context.Context, order trialOrder) (report trialReport, err error) {
	began := time.Now()
	if _, err = st.session.Run(ctx, order.clear); err != nil {
		return report, err
	}
	if report.Checkpointed, err = st.session.Checkpoint(ctx); err != nil {
		return report, err
	}
	report.SetupSeconds = time.Since(began).Seconds()
	if _, err = st.session.Run(ctx, order.configure); err != nil {
		return report, err
	}

	st.privateRows = order.privateRows
	began = time.Now()
	report.Watched = st.watcher.Observe(func() {
		report.Timing, err = st.session.Time(ctx, order.start, order.build, order.stop)
	})
	st.buildTime = time.Since(began)
	report.RunnerSeconds = st.buildTime.Seconds()
	if err != nil {
		return report, err
	}
	report.Surveys, err = st.watcher.Survey(ctx, order.survey)
	return report, err
}
