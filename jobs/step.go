package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

// step is one River job at work, on a fresh session that holds the target's build lock.
type step struct {
	*shift
	job     int64
	session *target.Session
	// surveys are the target's replies to what the store wanted to know at the start.
	surveys []json.RawMessage
	// privateRows is set while the session works on a user's rows, which errors may quote.
	privateRows bool
	buildTime   time.Duration
}

// A record writes a step's outcome to the store, in the transaction that completes its job.
type record func(context.Context, pgx.Tx) error

// An action is what one kind of step does on the target.
type action func(context.Context, *step) (record, error)

func addStep[Args river.JobArgs](workers *river.Workers, s *shift, act action) {
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[Args]) error {
		return s.runStep(ctx, job.ID, act, func(ctx context.Context, tx pgx.Tx) error {
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	}))
}

func (s *shift) runStep(riverCtx context.Context, job int64, act action, complete record) error {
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

	st := &step{shift: s, job: job}
	var err error
	if st.session, err = s.spares.Take(ctx, job); err != nil {
		message, _ := hint.Split(err)
		st.handBack(ctx, lasting, &failure{job: job, Code: "08001", Message: message})
		// If the whole target is out of reach, another runner may fare better.
		s.end(err)
		return err
	}
	defer st.session.Close()

	result, err := st.perform(ctx, abandon, act)
	if err == nil {
		s.spares.Prepare(s.ctx)
		st.privateRows = false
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
	var scripts []string
	if err := st.askStore(ctx, func(ctx context.Context) error {
		return st.pool.QueryRow(ctx, `SELECT _pgdyno.begin_step($1)`, st.job).Scan(&scripts)
	}); err != nil {
		return nil, err
	}
	if scripts == nil {
		return nil, errWithdrawn
	}
	if st.surveys, err = st.watcher.Survey(ctx, scripts...); err != nil {
		return nil, err
	}
	return act(ctx, st)
}

func (st *step) save(ctx context.Context, result, complete record) error {
	return st.askStore(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, st.pool, func(tx pgx.Tx) error {
			if err := result(ctx, tx); err != nil {
				return err
			}
			return complete(ctx, tx)
		})
	})
}

// askStore marks a lost store, so that it is not taken for a lost target.
func (st *step) askStore(ctx context.Context, call func(context.Context) error) error {
	err := ask(ctx, call)
	if err != nil && isConnectionLoss(err) {
		return errors.Join(errLostStore, err)
	}
	return err
}

// finishing is the record that calls one of the store's finish functions with the job and a value.
func finishing[T any](st *step, call string, value T) record {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, call, st.job, value)
		return err
	}
}
