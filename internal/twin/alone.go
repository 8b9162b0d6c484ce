package twin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/target"
)

// alone observes a statement that cannot run in a transaction, and whose locks are gone when it ends.
func (o *observer) alone(ctx context.Context, statement Statement) (seen Observation, err error) {
	var before, after []relation
	var held map[oid][]string
	run := func() (err error) {
		before, after, seen.Command, err = o.runBetweenLooks(ctx, statement)
		return err
	}
	// Waiting for writers would add to its time.
	if o.isTiming() {
		err = run()
	} else {
		held, err = o.amongWriters(ctx, statement, run)
	}
	if err == nil {
		err = o.forgetPrepared(ctx, seen.Command)
	}
	if err != nil {
		return seen, err
	}
	for i := range after {
		after[i].Modes = held[after[i].OID]
	}
	o.startTransaction(before)
	seen.mayHaveUnseenLocks = seen.Command == "DO" || seen.Command == "CALL"
	return seen, o.note(ctx, after, plan{}, &seen)
}

// amongWriters has two sessions take turns at holding the statement's tables as a writer does, so that it stops at each
// stage, and its locks can be read.
func (o *observer) amongWriters(ctx context.Context, statement Statement, run func() error) (held map[oid][]string, err error) {
	var writers [2]*target.Session
	for i := range writers {
		if writers[i], err = o.session.Another(ctx); err != nil {
			return nil, err
		}
		defer writers[i].Close()
	}
	holding := "BEGIN; SET LOCAL pgdyno.statement = " + quote.Literal(statement.SQL) + "; " + o.Holding
	if err := exec(ctx, writers[0], holding); err != nil {
		return nil, err
	}
	runCtx, ended := context.WithCancel(ctx)
	locks := make(chan map[oid][]string)
	go func() { locks <- o.takeTurns(ctx, runCtx.Done(), writers, holding) }()
	err = run()
	ended()
	return <-locks, err
}

// runBetweenLooks sends all in one go, since the server resets its counters when it is idle.
func (o *observer) runBetweenLooks(ctx context.Context, statement Statement) (before, after []relation, command string, err error) {
	var batch pgx.Batch
	var start, stop Cost
	batch.Queue("BEGIN")
	o.queueLook(&batch, &before, false)
	o.queueClock(&batch, &start)
	batch.Queue("COMMIT")
	queueStatement(&batch, statement.SQL, &command)
	o.queueClock(&batch, &stop)
	o.queueLook(&batch, &after, true)
	if err = o.session.Conn().SendBatch(ctx, &batch).Close(); err == nil {
		o.cost = Cost{}
		o.cost.add(start, stop)
	}
	return before, after, command, err
}

func (o *observer) queueLook(batch *pgx.Batch, into *[]relation, isAll bool) {
	batch.Queue(o.RelationsQuery, o.watched(isAll), isAll, o.isTiming()).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
		return err
	})
}

func queueStatement(batch *pgx.Batch, sql string, command *string) {
	batch.Queue(sql).Query(func(rows pgx.Rows) error {
		rows.Close()
		*command = commandOf(rows.CommandTag())
		return rows.Err()
	})
}

// It has a row whenever the statement waits for the holder, if only that of its own transaction.
const waitingLocks = `
SELECT coalesce(relation, 0), array_agg(mode) FROM pg_locks
WHERE pid = $1 AND $2 = ANY ((SELECT pg_blocking_pids($1))::int[]) GROUP BY relation`

// takeTurns returns the modes that the statement held or asked for, whenever it waited for a writer.
func (o *observer) takeTurns(ctx context.Context, ended <-chan struct{}, writers [2]*target.Session, holding string) map[oid][]string {
	held := map[oid][]string{}
	holder, next := writers[0], writers[1]
	for {
		select {
		case <-ended:
			return held
		case <-time.After(time.Millisecond):
		}
		rows, _ := next.Conn().Query(ctx, waitingLocks, int32(o.session.PID()), int32(holder.PID()))
		locks, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
			Relation oid
			Modes    []string
		}])
		for _, lock := range locks {
			held[lock.Relation] = append(held[lock.Relation], lock.Modes...)
		}
		if len(locks) > 0 {
			if err = exec(ctx, next, holding); err == nil {
				err = exec(ctx, holder, "ROLLBACK")
			}
			holder, next = next, holder
		}
		if err != nil {
			_ = o.session.Conn().PgConn().Conn().Close() // a statement that was not watched must not pass for one without locks
			return held
		}
	}
}
