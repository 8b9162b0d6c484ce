package twin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/target"
)

// Cost is what a statement took in a twin with rows, or a reading of the server's clock and its place in the WAL.
type Cost struct {
	Seconds  float64 `json:"seconds"`
	WALBytes int64   `json:"wal_bytes"`
}

func (c *Cost) add(start, stop Cost) {
	c.Seconds += stop.Seconds - start.Seconds
	c.WALBytes += stop.WALBytes - start.WALBytes
}

func (c *Cost) scan(row pgx.Row) error { return row.Scan(&c.Seconds, &c.WALBytes) }

func (o *observer) isTiming() bool { return o.ClockQuery != "" }

// timed adds what the work takes to the statement's cost.
func (o *observer) timed(ctx context.Context, work func() error) error {
	if !o.isTiming() {
		return work()
	}
	var start, stop Cost
	if err := start.scan(o.session.Conn().QueryRow(ctx, o.ClockQuery, pgx.QueryExecModeCacheStatement)); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	err := stop.scan(o.session.Conn().QueryRow(ctx, o.ClockQuery, pgx.QueryExecModeCacheStatement))
	o.cost.add(start, stop)
	return err
}

func (o *observer) queueClock(batch *pgx.Batch, into *Cost) {
	if o.isTiming() {
		batch.Queue(o.ClockQuery).QueryRow(into.scan)
	}
}

// sendControl sends a statement that may commit. If that ends a transaction that is timed, it notes what deferred
// triggers and foreign keys have done. The look goes in the same batch, since an idle server resets its counters.
func (o *observer) sendControl(ctx context.Context, sql string) (seen Observation, err error) {
	if !o.isTransactionTimed {
		err = o.timed(ctx, func() (err error) {
			seen.Command, err = send(ctx, o.session, sql)
			return err
		})
		return seen, err
	}
	var batch pgx.Batch
	var start, stop Cost
	var after []relation
	o.queueClock(&batch, &start)
	queueStatement(&batch, sql, &seen.Command)
	o.queueClock(&batch, &stop)
	o.queueLook(&batch, &after, true)
	if err := o.session.Conn().SendBatch(ctx, &batch).Close(); err != nil {
		return seen, err
	}
	o.cost.add(start, stop)
	if seen.Command == "COMMIT" {
		o.compare(after, plan{}, &seen)
	}
	return seen, nil
}

// errVitalFailed ends a timing early.
var errVitalFailed = errors.New("a vital statement failed")

// OnCopy does work on a copy of the twin, which has rows, and so leaves the twin as it is. namesStrategy says that the
// server has several ways to copy a database.
func (t Twin) OnCopy(ctx context.Context, namesStrategy bool, work func(Twin) error) error {
	clone := t.clone()
	if err := clone.dropDatabase(ctx); err != nil {
		return err
	}
	// Copying files ends with a checkpoint, so each round writes its full pages to the WAL anew. Version 14 has no other way.
	creating := fmt.Sprintf("CREATE DATABASE %s OWNER %[2]s TEMPLATE %[2]s", clone.database(), t.Name)
	if namesStrategy {
		creating += " STRATEGY FILE_COPY"
	}
	if _, err := t.Admin.Conn().Exec(ctx, creating); err != nil {
		return err
	}
	if _, err := t.Admin.Conn().Exec(ctx, "REVOKE ALL ON DATABASE "+clone.database()+" FROM PUBLIC"); err != nil {
		return err
	}
	return cmp.Or(work(clone), clone.dropDatabase(ctx))
}

// Time observes a script on a copy of the twin. It ends at the first vital statement that fails. Errors have no words,
// since those may quote a row.
func (t Twin) Time(ctx context.Context, order ObservationOrder) (observations []Observation, err error) {
	err = t.OnCopy(ctx, order.NamesStrategy, func(clone Twin) (err error) {
		if observations, err = clone.Observe(ctx, order); errors.Is(err, errVitalFailed) {
			return nil
		}
		return target.OnPrivateRows(err)
	})
	for _, seen := range observations {
		if seen.Error != nil {
			seen.Error.Message, seen.Error.Hint = "", ""
		}
	}
	return observations, err
}
