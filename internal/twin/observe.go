package twin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

// ObservationOrder is a script to run on a twin, and the SQL by which to see what it does: see sql/twin/.
type ObservationOrder struct {
	Script         Script `json:"script"`
	RelationsQuery string `json:"relations_query"`
	PlanQuery      string `json:"plan_query"`
	// OwnValuesQuery gives an Error's CodeTakesOwnValues.
	OwnValuesQuery string `json:"own_values_query"`
	// These and the next three are for an empty twin.
	ReachQuery  string `json:"reach_query"`
	BuildsQuery string `json:"builds_query"`
	// Describing are the statements that describe the index in the setting pgdyno.index.
	Describing string `json:"describing"`
	// DescribingRules are those for the table in pgdyno.relation.
	DescribingRules string `json:"describing_rules"`
	// Holding are those that have a second session hold locks as a writer does, on the tables in pgdyno.statement.
	Holding string `json:"holding"`
	// SignsQuery is empty unless the script may be run again.
	SignsQuery string `json:"signs_query"`
	// These are for one with rows. ClockQuery gives a Cost.
	ClockQuery    string `json:"clock_query"`
	NamesStrategy bool   `json:"names_strategy"`
}

// Observation is what one statement did.
type Observation struct {
	Position int     `json:"position"`
	Command  string  `json:"command,omitempty"`
	Seconds  float64 `json:"seconds"`
	Error    *Error  `json:"error,omitempty"`
	// IsPlanned says that the server has told its plan, which may call code.
	IsPlanned   bool    `json:"is_planned"`
	CallsCode   bool    `json:"calls_code"`
	ChangesCode bool    `json:"changes_code"`
	Locks       []Lock  `json:"locks,omitempty"`
	Tables      []*Use  `json:"tables,omitempty"`
	Builds      []Build `json:"builds,omitempty"`
	Reach       []Reach `json:"reach,omitempty"`
	Sign        *Sign   `json:"sign,omitempty"`
	// Cost and Plan are from a twin with rows.
	Cost *Cost           `json:"cost,omitempty"`
	Plan json.RawMessage `json:"plan,omitempty"`

	plan json.RawMessage
	// made may become its Sign.
	made []Sign
	// mayHaveUnseenLocks is for code that commits. A lock that lets writers go on never makes it wait to be seen.
	mayHaveUnseenLocks bool
}

// Error has the server's words if the twin has none of the source's rows, which they could quote.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Routine string `json:"routine"`
	// IsInText says that it arose as the statement was read, before it did anything.
	IsInText bool `json:"is_in_text"`
	// CodeTakesOwnValues says that some function goes by the twin's role, name or sequences.
	CodeTakesOwnValues bool `json:"code_takes_own_values"`
}

// Build is an index that a statement built on a table of the source's.
type Build struct {
	Table oid `json:"table_oid"`
	Index oid `json:"-"`
	// TableOrigin and IndexOrigin are their names on the source.
	TableOrigin string          `json:"table_origin"`
	IndexOrigin string          `json:"index_origin,omitempty"`
	TableName   string          `json:"table_name"`
	IndexName   string          `json:"index_name"`
	IsRebuild   bool            `json:"is_rebuild"`
	Described   json.RawMessage `json:"described"`
}

type observer struct {
	ObservationOrder
	catalog
	session *target.Session
	// began is a transaction from before the first statement.
	began string
	// cost is that of the statement under way.
	cost Cost
	// isTransactionTimed says that the one under way has a statement whose cost counts.
	isTransactionTimed bool
	signs              signs
}

// Observe runs each statement, and goes on after one that fails.
func (t Twin) Observe(ctx context.Context, order ObservationOrder) (observations []Observation, err error) {
	o := observer{ObservationOrder: order, signs: signs{}}
	err = t.run(ctx, order.Script, func(session *target.Session, statement Statement) error {
		if o.session = session; o.origins == nil {
			if err := o.begin(ctx); err != nil {
				return err
			}
		}
		seen, err := o.observe(ctx, statement)
		observations = append(observations, seen)
		if err == nil && seen.Error != nil && statement.IsVital {
			return errVitalFailed
		}
		return err
	})
	if err == nil && slices.ContainsFunc(observations, func(seen Observation) bool { return len(seen.made) > 0 }) {
		err = t.Visit(ctx, nil, func(session *target.Session) error { return o.keepLastingSigns(ctx, session, observations) })
	}
	return observations, err
}

// begin notes the twin as the source has it.
func (o *observer) begin(ctx context.Context) error {
	all, err := o.look(ctx, true)
	if err != nil {
		return err
	}
	o.catalog = newCatalog(all)
	if _, err := o.newSigns(ctx, nil); err != nil {
		return err
	}
	return o.session.Conn().QueryRow(ctx, "SELECT pg_catalog.pg_current_xact_id()::xid::text").Scan(&o.began)
}

func (o *observer) observe(ctx context.Context, statement Statement) (seen Observation, err error) {
	began := time.Now()
	o.cost = Cost{}
	o.isTransactionTimed = o.isTransactionTimed && isInTransaction(o.session)
	switch {
	case statement.IsControl:
		seen, err = o.control(ctx, statement)
	case isInTransaction(o.session):
		seen, err = o.inTransaction(ctx, statement)
	default:
		seen, err = o.inOwnTransaction(ctx, statement)
	}
	seen.Position, seen.Seconds = statement.Position, time.Since(began).Seconds()
	if o.isTiming() {
		seen.Cost, seen.Plan = new(o.cost), seen.plan
	}
	if err == nil && !statement.IsControl {
		err = o.noteReach(ctx, statement, &seen)
	}
	if err == nil && seen.Error == nil {
		err = o.noteSigns(ctx, &seen)
	}
	return seen, err
}

// forgetPrepared is for after a statement that may have taken the observer's own.
func (o *observer) forgetPrepared(ctx context.Context, command string) error {
	if command == "DISCARD ALL" || command == "DEALLOCATE ALL" {
		return o.session.Conn().DeallocateAll(ctx)
	}
	return nil
}

func (o *observer) control(ctx context.Context, statement Statement) (seen Observation, err error) {
	if seen, err = o.sendControl(ctx, statement.SQL); err != nil {
		return o.afterFailure(ctx, plan{}, err)
	} else if isRollback := seen.Command == "ROLLBACK"; isRollback || isInTransaction(o.session) {
		err = o.catchUp(ctx, isRollback)
	}
	return seen, err
}

// inOwnTransaction gives a statement one, so that its locks last until they are read.
func (o *observer) inOwnTransaction(ctx context.Context, statement Statement) (seen Observation, err error) {
	if _, err := o.control(ctx, Statement{SQL: "BEGIN"}); err != nil {
		return seen, err
	}
	if seen, err = o.inTransaction(ctx, statement); err != nil {
		return seen, err
	}
	// LOCK works only in a transaction, and this one is pgdyno's doing.
	if !statement.IsWrapped && (seen.Command == "LOCK TABLE" || seen.Error != nil && refusesTransaction(seen.Error.Code)) {
		if _, err = o.control(ctx, Statement{SQL: "ROLLBACK"}); err == nil {
			seen, err = o.alone(ctx, statement)
		}
	} else {
		var commit Observation
		commit, err = o.sendControl(ctx, "COMMIT")
		seen.Tables = append(seen.Tables, commit.Tables...)
	}
	if err != nil {
		return o.afterFailure(ctx, plan{}, err)
	}
	return seen, nil
}

func (o *observer) inTransaction(ctx context.Context, statement Statement) (seen Observation, err error) {
	plan, err := o.explain(ctx, statement)
	if err == nil {
		err = o.timed(ctx, func() (err error) {
			if seen.Command, err = sendAtomically(ctx, o.session, statement.SQL); err != nil {
				return err
			}
			return o.forgetPrepared(ctx, seen.Command)
		})
	}
	if err != nil {
		return o.afterFailure(ctx, plan, err)
	}
	o.isTransactionTimed = o.isTransactionTimed || o.isTiming() && statement.IsVital
	now, err := o.look(ctx, false)
	if err != nil {
		return seen, err
	}
	return seen, o.note(ctx, now, plan, &seen)
}

// afterFailure notes the error, what the statement read before it, and what its plan would have done. The cause may
// be a row that only the twin lacks. Trouble that is not the statement's own is returned.
func (o *observer) afterFailure(ctx context.Context, plan plan, cause error) (seen Observation, err error) {
	failure, ok := errors.AsType[*pgconn.PgError](cause)
	// The twin's time limit ends only this statement.
	if refusalIn(cause) == nil && (!ok || failure.Code != pgerrcode.QueryCanceled || ctx.Err() != nil) {
		return seen, cause
	}
	seen.Error = &Error{failure.Code, failure.Message, failure.Hint, failure.Routine, failure.Position > 0, false}
	if o.session.Conn().PgConn().TxStatus() == 'E' {
		if err := exec(ctx, o.session, "ROLLBACK AND CHAIN"); err != nil {
			return seen, err
		}
	}
	if err := o.session.Conn().QueryRow(ctx, o.OwnValuesQuery).Scan(&seen.Error.CodeTakesOwnValues); err != nil {
		return seen, err
	}
	all, err := o.look(ctx, true)
	o.compare(all, plan, &seen)
	return seen, err
}

// catchUp starts a transaction's observation, since the server resets its counters between two. After a rollback,
// anything may be as it was before.
func (o *observer) catchUp(ctx context.Context, isRolledBack bool) error {
	now, err := o.look(ctx, isRolledBack)
	o.startTransaction(now)
	return err
}

// look returns the relations that the session has locked or counted before, or all.
func (o *observer) look(ctx context.Context, isAll bool) ([]relation, error) {
	rows, _ := o.session.Conn().Query(ctx, o.RelationsQuery, pgx.QueryExecModeCacheStatement, o.watched(isAll), isAll, o.isTiming())
	return pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
}

// plan is what the server would do with the tables if they had rows.
type plan struct {
	isKnown bool
	text    json.RawMessage
	tables  []plannedTable
}

type plannedTable struct {
	// OID is 0 in the row of a plan that has no table.
	OID                                                   oid
	IsSearched, IsChanged, LocksRows, Cascades, CallsCode bool
}

func (o *observer) explain(ctx context.Context, statement Statement) (p plan, err error) {
	if statement.Query == "" {
		return p, nil
	}
	err = atomically(ctx, o.session, func() (err error) {
		explained := o.session.Conn().PgConn().ExecParams(ctx, "EXPLAIN (VERBOSE, FORMAT JSON) "+statement.Query, nil, nil, nil, nil).Read()
		if explained.Err != nil {
			return explained.Err
		}
		rows, _ := o.session.Conn().Query(ctx, o.PlanQuery, pgx.QueryExecModeCacheStatement, explained.Rows[0][0], statement.Query)
		p.tables, err = pgx.CollectRows(rows, pgx.RowToStructByPos[plannedTable])
		p.isKnown, p.text = err == nil, explained.Rows[0][0]
		return err
	})
	// It has no plan after all, or is about to fail with its own words.
	if hint.Code(err) == pgerrcode.SyntaxError {
		return p, nil
	}
	return p, err
}

// note fills in an observation from the relations as the statement has left them.
func (o *observer) note(ctx context.Context, now []relation, plan plan, seen *Observation) error {
	built, created := o.compare(now, plan, seen)
	if o.isTiming() {
		return nil
	}
	// A statement may scan the partitions of a table that its transaction has locked before.
	for _, use := range seen.Tables {
		if use.RootOrigin != "" && !slices.ContainsFunc(seen.Tables, func(other *Use) bool { return other.OID == use.Root }) && seen.Command == "ALTER TABLE" {
			seen.Tables = append(seen.Tables, &Use{OID: use.Root, Root: use.Root, Name: o.known[use.Root].Name, Origin: use.RootOrigin, RootOrigin: use.RootOrigin})
		}
	}
	for _, use := range seen.Tables {
		if use.Origin == "" || seen.IsPlanned || seen.Command == "CREATE INDEX" || seen.Command == "REINDEX" {
			continue
		}
		var err error
		if use.Rules, err = o.describe(ctx, "relation", use.OID, o.DescribingRules); err != nil {
			return err
		}
	}
	if len(built) == 0 {
		return nil
	}
	rows, _ := o.session.Conn().Query(ctx, o.BuildsQuery, pgx.QueryExecModeCacheStatement, built, created, o.originalPartitioned())
	builds, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (build Build, err error) {
		err = row.Scan(&build.Table, &build.Index, &build.TableName, &build.IndexName)
		build.TableOrigin, build.IndexOrigin = o.origins[build.Table].Name, o.origins[build.Index].Name
		// REINDEX CONCURRENTLY makes another index, and gives it the old one's name.
		build.IsRebuild = seen.Command == "REINDEX" || !slices.Contains(created, build.Index)
		return build, err
	})
	for i := 0; i < len(builds) && err == nil; i++ {
		builds[i].Described, err = o.describe(ctx, "index", builds[i].Index, o.Describing)
	}
	seen.Builds = builds
	return err
}

// describe leaves the migration's settings as they are.
func (o *observer) describe(ctx context.Context, setting string, relation oid, statements string) (described json.RawMessage, err error) {
	begin, undo := "BEGIN", "ROLLBACK"
	if isInTransaction(o.session) {
		begin, undo = "SAVEPOINT pgdyno", "ROLLBACK TO pgdyno; RELEASE pgdyno"
	}
	results, err := o.session.Conn().PgConn().Exec(ctx, fmt.Sprintf("%s; SET LOCAL pgdyno.%s = '%d'; SET LOCAL pgdyno.began = '%s'; %s",
		begin, setting, relation, o.began, statements)).ReadAll()
	if err == nil {
		described = results[len(results)-1].Rows[0][0]
	}
	return described, errors.Join(err, exec(ctx, o.session, undo))
}
