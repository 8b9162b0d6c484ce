package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/pgdyno/pgdyno/internal/build"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// step is one River job at work, on a fresh session that holds the target's build lock.
type step struct {
	*tenure
	job     int64
	session *target.Session
	table   scratch.Table
	// built is the report of a trial, even of one that failed.
	built build.Report
	// extraTime is added to the usual limit on a call to the store.
	extraTime time.Duration
}

// An action is what one kind of step does on the target.
type action func(context.Context, *step) (record, error)

func addStep[Args river.JobArgs](workers *river.Workers, s *tenure, act action) {
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[Args]) error {
		return s.runStep(ctx, job.ID, act, func(ctx context.Context, tx pgx.Tx) error {
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	}))
}

func (s *tenure) runStep(riverCtx context.Context, job int64, act action, complete record) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	// River's context only carries its client. A result in hand is saved even after an order to stop.
	lasting := context.WithoutCancel(riverCtx)
	ctx, abandon := context.WithCancelCause(s.ctx)
	defer abandon(nil)
	s.hold(inHand{job: job, abandon: abandon})
	defer s.hold(inHand{})

	st := &step{tenure: s, job: job}
	var err error
	if st.session, err = s.spares.Take(ctx, job); err != nil {
		message, _ := hint.Split(err)
		st.handBack(ctx, lasting, &failure{job: job, Origin: fromTarget, Code: "08001", Message: message})
		// If the whole target is out of reach, another runner may fare better.
		s.end(err)
		return err
	}
	defer st.session.Close()

	result, err := st.perform(ctx, abandon, act)
	if err == nil {
		s.spares.Prepare(s.ctx)
		err = st.save(lasting, result, complete)
	}
	if err != nil {
		f := st.describe(err, context.Cause(ctx))
		// The build must be over before its attempt is.
		st.session.Close()
		st.handBack(ctx, lasting, f)
		return err
	}
	// Held until now, so that attempts on one server never overlap in the store either.
	unlockCtx, cancel := context.WithTimeout(lasting, time.Second)
	defer cancel()
	_ = st.session.Unlock(unlockCtx) // closing the session unlocks too
	return nil
}

func (st *step) perform(ctx context.Context, abandon context.CancelCauseFunc, act action) (record, error) {
	watchCtx, stopWatching := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if err := st.watcher.Watch(watchCtx, st.session); err != nil {
			abandon(err)
		}
	}()
	defer func() {
		stopWatching()
		<-watched
	}()

	err := st.session.Lock(ctx, func() {
		st.hold(inHand{job: st.job, abandon: abandon, waitingFor: "another pgdyno step on the same server"})
	})
	if err != nil {
		return nil, err
	}
	st.hold(inHand{job: st.job, abandon: abandon})

	// Only with the lock in hand does the fence prove that no later step has run.
	if st.table, err = require[scratch.Table](ctx, st, `SELECT to_jsonb(_pgdyno.begin_step($1))`); err != nil {
		return nil, err
	}
	return act(ctx, st)
}
