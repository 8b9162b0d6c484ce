package jobs

import (
	"context"
	"errors"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

var (
	errLostStore = errors.New("the runner lost the store")
	errInStore   = errors.New("the store raised an error")
	errWithdrawn = errors.New("the store took the step back")
)

// origin is where an error came from.
type origin string

const (
	fromStore  origin = "store"
	fromSource origin = "source"
	fromTarget origin = "target"
)

func originOf(err error) origin {
	switch {
	case errors.Is(err, errLostStore), errors.Is(err, errInStore):
		return fromStore
	case target.IsOnSource(err):
		return fromSource
	}
	return fromTarget
}

// failure is why a step ended early. The store decides what follows: see sql/steps/failures.sql.
type failure struct {
	job          int64
	Origin       origin              `json:"origin"`
	Code         string              `json:"code"`
	Message      string              `json:"message"`
	Hint         string              `json:"hint,omitempty"`
	File         string              `json:"file"`
	BuildSeconds float64             `json:"build_seconds"`
	Watched      target.Observations `json:"watched"`
}

type executor interface {
	Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error)
}

func (f *failure) tell(ctx context.Context, store executor) error {
	// Briefly, since a runner that was told to stop is waiting for this.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, err := store.Exec(ctx, `SELECT _pgdyno.fail_step($1, jsonb_populate_record(NULL::_pgdyno.failure, $2))`, f.job, f)
	return err
}

// handBack tells the store of a failure, even if stepCtx has ended.
func (st *step) handBack(stepCtx, ctx context.Context, f *failure) {
	if err := f.tell(ctx, st.pool); err != nil {
		st.untold = f
		st.end(errors.Join(errLostStore, err))
	}
	// What failed at once is likely to do so again.
	if f.Origin == fromSource && f.Code == "08001" {
		pause(stepCtx, 2*time.Second)
	}
	pause(stepCtx, pollInterval)
}

func isConnectionLoss(err error) bool {
	code := hint.Code(err)
	return code == "" || strings.HasPrefix(code, "57P") || code == "25P03"
}

func (st *step) describe(err, abandonedFor error) *failure {
	f := &failure{job: st.job, BuildSeconds: st.built.RunnerSeconds, Watched: st.built.Watched}
	if farewell := st.session.Farewell(); farewell != nil {
		err = farewell
	}
	f.Origin = originOf(err)
	pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, errLostStore) && abandonedFor == nil, errors.Is(abandonedFor, errLostStore) && !fromServer:
		f.Origin, f.Code, f.Message = fromStore, "08003", errLostStore.Error()
	case errors.Is(abandonedFor, target.ErrSilent):
		f.Origin, f.Code, f.Message = fromTarget, "08006", abandonedFor.Error()
	case !fromServer && (abandonedFor != nil || errors.Is(err, errWithdrawn)):
		f.Origin, f.Code, f.Message = fromTarget, "DY002", "the runner was told to stop"
	case connect.IsUnreachable(err):
		f.Code = "08001"
		f.Message, f.Hint = hint.Split(err)
	case !fromServer && f.Origin == fromSource:
		f.Code, f.Message = "08006", "the connection to the source was lost"
	case !fromServer:
		f.Code, f.Message = "08006", "the connection to the target was lost"
	case (pgErr.Code == "42P01" || pgErr.Code == "3F000") && strings.Contains(pgErr.Message, scratch.Schema):
		f.Code, f.Message = pgErr.Code, "a table in pgdyno_scratch is gone"
	case errors.Is(err, target.ErrPrivateRows) && mayQuoteRow(pgErr):
		f.Code = pgErr.Code
		f.Message = "the server raised " + condition(pgErr.Code) + ", whose text is withheld because it may quote a row"
		f.Hint = "The server's log has the whole message."
	default:
		f.Code, f.Message, f.Hint, f.File = pgErr.Code, pgErr.Message, pgErr.Hint, pgErr.File
	}
	return f
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// condition gives a code the name that it has in PostgreSQL's manual: SQLSTATE 22012 (division_by_zero).
func condition(code string) string {
	name := strings.ToLower(wordStart.ReplaceAllString(pgerrcode.Name(code), "${1}_$2"))
	if name == "" {
		return "SQLSTATE " + code
	}
	return "SQLSTATE " + code + " (" + name + ")"
}

// The server's source files whose messages name no value. Their details may, and are never read. A
// SQLSTATE would not tell: a function can raise any, and the types' input functions use many.
var valueFreeFiles = regexp.MustCompile(`^(` +
	`postgres|standby|parallel|lock|proc|deadlock|aclchk|rls|` + // cancels, workers, locks and privileges
	`mcxt|aset|dsa|dsm\w*|fd|md|buffile|logtape|xlog|` + // memory and files
	`tuplesort\w*|execIndexing|indextuple|nbt\w+|gin\w+|gist\w*|spg\w+|hash(|insert|page|ovfl)|brin\w*|ivf\w+|hnsw\w*` + // index builds
	`)\.c$`)

func mayQuoteRow(err *pgconn.PgError) bool {
	// A position points into pgdyno's own statement, which failed before it read a row.
	inOwnStatement := err.Position > 0 && err.Where == "" ||
		err.InternalPosition > 0 && strings.HasPrefix(err.InternalQuery, "INSERT INTO "+scratch.InSchema(""))
	// An extension's file may come with its folder.
	return !inOwnStatement && !valueFreeFiles.MatchString(path.Base(err.File))
}
