package scratch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// Mark says how far a table is loaded. It is the table's comment, and changes in the same transaction
// as its rows, so that no piece can be loaded twice. Tables outlive upgrades, so the keys stay.
type Mark struct {
	Pieces int   `json:"pieces"`
	Rows   int64 `json:"rows"`
	// Files is the sum of the leaves' file numbers, which a rewrite changes.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// SourceFiles and Snapshot are from the start of a copy in several pieces.
	SourceFiles int64  `json:"source_files,omitempty"`
	Snapshot    string `json:"snapshot,omitempty"`
	// Replayed says that a migration's statements have run on it.
	Replayed bool `json:"changed,omitempty"`
	// MostHeld is how many of its Rows may have been moved to its Held table.
	MostHeld int64 `json:"most_held,omitempty"`
	Frozen   bool  `json:"frozen,omitempty"`
}

const storage = `sum(pg_relation_filenode(member)::bigint)::bigint AS files,
       sum(pg_relation_size(member, 'main'))::bigint AS bytes`

// Marking is the statement that runs an INSERT, if one is given, and marks the table. It fills in
// Files and Bytes, and adds the inserted rows to Rows.
func (t Table) Marking(mark Mark, insert string) string {
	inserting := ""
	if insert != "" {
		inserting = "EXECUTE " + quote.Literal(insert) + "; GET DIAGNOSTICS added = ROW_COUNT;"
	}
	encoded, _ := json.Marshal(mark) // numbers and strings cannot fail
	return quote.Do(fmt.Sprintf(`
DECLARE
    scratch regclass := %s;
    mark    jsonb := %s;
    added   bigint := 0;
BEGIN
    %s
    SELECT mark || to_jsonb(measured) INTO mark
    FROM (SELECT (mark->>'rows')::bigint + added AS rows, %s FROM %s) measured;
    EXECUTE format('COMMENT ON TABLE %%s IS %%L', scratch, mark);
END`, t.literal(), quote.Literal(string(encoded)), inserting, storage, tree("scratch")))
}

// MarkIfThere marks a table that a twin has just been given, and that has no rows yet.
func (t Table) MarkIfThere(ctx context.Context, conn *pgx.Conn) (bool, error) {
	state, err := t.Survey(ctx, conn)
	if err == nil && state.Exists {
		_, err = conn.Exec(ctx, t.Marking(Mark{}, ""))
	}
	return state.Exists, err
}

// State is what a survey found.
type State struct {
	Mark   Mark
	Exists bool
	// IsIntact says that the table is as its mark describes it.
	IsIntact bool
	// HasDeadRows says that a piece was cut off.
	HasDeadRows bool
}

// Before version 15 the counters take tens of milliseconds to read.
var surveyQuery = `
SELECT concat(obj_description(scratch, 'pg_class')), ` + storage + `,
       sum(CASE WHEN current_setting('server_version_num')::int < 150000 THEN 0
                ELSE pg_stat_get_tuples_deleted(member) + pg_stat_get_tuples_updated(member) END)::bigint,
       to_regclass($2) IS NOT NULL
FROM to_regclass($1) scratch, ` + tree("scratch") + `
WHERE scratch IS NOT NULL
GROUP BY scratch`

// Survey finds out whether the table is as pgdyno left it.
func (t Table) Survey(ctx context.Context, conn *pgx.Conn) (State, error) {
	var comment string
	var files, bytes *int64 // the table may go while it is looked at
	var changedRows int64
	var hasHeld bool
	err := conn.QueryRow(ctx, surveyQuery, pgx.QueryExecModeCacheStatement, t.String(), t.Held().String()).
		Scan(&comment, &files, &bytes, &changedRows, &hasHeld)
	if errors.Is(err, pgx.ErrNoRows) {
		return State{}, nil
	} else if err != nil || files == nil || bytes == nil {
		return State{}, err
	}

	mark, isMarked := readMark(comment)
	state := State{Mark: mark, Exists: true, HasDeadRows: *bytes > mark.Bytes}
	wasChanged := changedRows > mark.MostHeld && !mark.Replayed || mark.MostHeld > 0 && !hasHeld
	if !isMarked || wasChanged || *files != mark.Files || mark.Frozen && *bytes != mark.Bytes {
		return state, nil
	}
	// TRUNCATE gives a table new files; DELETE, and a crash if it is unlogged, do not.
	hasRows := *bytes > 0
	// Planning a query computes the constant parts of the index's expressions, with this role's rights.
	if t.Owner == "" {
		// A table that inherits from this one is loaded apart.
		err = conn.QueryRow(ctx, fmt.Sprintf(`SELECT CASE relkind WHEN 'p' THEN EXISTS (SELECT FROM %s) ELSE EXISTS (SELECT FROM ONLY %[1]s) END
			FROM pg_class WHERE oid = $1::text::regclass`, t), t.String()).Scan(&hasRows)
	}
	state.IsIntact = hasRows == (mark.Rows > 0)
	return state, err
}

// readMark reports false if someone has replaced the comment.
func readMark(comment string) (mark Mark, ok bool) {
	ok = json.Unmarshal([]byte(comment), &mark) == nil
	return mark, ok
}

// IndexState is what became of a build.
type IndexState struct {
	IsValid bool
	Bytes   int64
}

var indexQuery = `
SELECT coalesce(bool_and(indisvalid), false), coalesce(sum(pg_relation_size(member, 'main')), 0)::bigint
FROM pg_index, ` + tree("indexrelid::regclass") + `
WHERE indexrelid = to_regclass($1)`

// SurveyIndex looks at the table's index, with those of its partitions.
func (t Table) SurveyIndex(ctx context.Context, conn *pgx.Conn) (index IndexState, err error) {
	err = conn.QueryRow(ctx, indexQuery, pgx.QueryExecModeCacheStatement, t.qualifiedIndex(0)).
		Scan(&index.IsValid, &index.Bytes)
	return index, err
}
