package jobs

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/target"
)

var (
	errLostStore = errors.New("the runner lost the store")
	errWithdrawn = errors.New("the store took the step back")
)

// failure is why a step ended early. The store decides whose fault that is: see sql/steps/failures.sql.
type failure struct {
	job          int64
	Code         string  `json:"code"`
	Message      string  `json:"message"`
	Hint         string  `json:"hint"`
	File         string  `json:"file"`
	BuildSeconds float64 `json:"build_seconds"`
}

type executor interface {
	Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error)
}

func (f *failure) tell(ctx context.Context, store executor) error {
	// Briefly, since a runner that was told to stop is waiting for this.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, err := store.Exec(ctx, `SELECT _pgdyno.fail_step($1, $2)`, f.job, f)
	return err
}

// handBack tells the store of a failure, even if stepCtx has ended.
func (st *step) handBack(stepCtx, ctx context.Context, f *failure) {
	if err := f.tell(ctx, st.pool); err != nil {
		st.untold = f
		st.end(errors.Join(errLostStore, err))
	}
	// What failed at once is likely to do so again.
	pause(stepCtx, pollInterval)
}

func isConnectionLoss(err error) bool {
	code := hint.Code(err)
	return code == "" || strings.HasPrefix(code, "57P") || code == "25P03"
}

func (st *step) describe(err, abandonedFor error) *failure {
	f := &failure{job: st.job, BuildSeconds: st.buildTime.Seconds()}
	if farewell := st.session.Farewell(); farewell != nil {
		err = farewell
	}
	pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, errLostStore) && abandonedFor == nil, errors.Is(abandonedFor, errLostStore) && !fromServer:
		f.Code, f.Message = "08003", errLostStore.Error()
	case errors.Is(abandonedFor, target.ErrSilent):
		f.Code, f.Message = "08006", abandonedFor.Error()
	case !fromServer && (abandonedFor != nil || errors.Is(err, errWithdrawn)):
		f.Code, f.Message = "DY002", "the runner was told to stop"
	case !fromServer:
		f.Code, f.Message = "08006", "the connection to the target was lost"
	case st.privateRows && mayQuoteRow(pgErr):
		f.Code, f.Message = pgErr.Code, "the server raised SQLSTATE "+pgErr.Code+", whose text is withheld because it may quote a row"
		f.Hint = "The target's log has the whole message."
	default:
		f.Code, f.Message, f.Hint, f.File = pgErr.Code, pgErr.Message, pgErr.Hint, pgErr.File
	}
	return f
}

// Errors of resources, limits, operators, locks, privileges and uniqueness name no value in their
// message. Their detail does, and is never read.
var valueFreeCodes = regexp.MustCompile(`^(08|40|53|54|57|58|55P03|42501|23505)`)

func mayQuoteRow(err *pgconn.PgError) bool {
	// A function can raise any code with any text.
	if strings.HasPrefix(err.File, "pl") {
		return true
	}
	// A position points into pgdyno's own statement, which failed before it read a row.
	return !valueFreeCodes.MatchString(err.Code) && err.Position == 0 && err.File != "mcxt.c" &&
		(err.Code != "42P01" && err.Code != "3F000" || !strings.Contains(err.Message, "pgdyno_scratch"))
}
