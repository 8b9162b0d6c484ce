package build

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Action is something to do before or after the build. Its kind says which fields count.
type Action struct {
	Kind       string           `json:"kind"`
	Workers    *int             `json:"workers"`
	Settings   []target.Setting `json:"settings"`
	Statements string           `json:"statements"`
}

// After "set" the session has the user's search_path, so later statements name pg_catalog.
var actions = map[string]func(*Trial, context.Context, Action) error{
	"drop_index":       (*Trial).dropIndex,
	"pin_workers":      (*Trial).pinWorkers,
	"checkpoint":       (*Trial).checkpoint,
	"evict":            (*Trial).evict,
	"time_reads":       (*Trial).timeReads,
	"count_cached":     (*Trial).countCached,
	"set":              (*Trial).set,
	"show":             (*Trial).show,
	"survey":           (*Trial).survey,
	"analyze":          (*Trial).analyze,
	"measure":          (*Trial).measure,
	"measure_and_keep": (*Trial).measureAndKeep,
}

func (t *Trial) act(ctx context.Context, list []Action) error {
	for _, action := range list {
		do, isKnown := actions[action.Kind]
		if !isKnown {
			return fmt.Errorf("there is no action %q", action.Kind)
		}
		if err := do(t, ctx, action); err != nil {
			return err
		}
	}
	return nil
}

func (t *Trial) exec(ctx context.Context, statements ...string) error {
	_, err := t.Session.Conn().Exec(ctx, strings.Join(statements, "; "))
	return err
}

// dropIndex drops what the last trial on the table built, whichever subject that was of.
func (t *Trial) dropIndex(ctx context.Context, _ Action) error {
	return t.exec(ctx, t.Table.DroppingIndex(t.HasPrivateRows))
}

// pinWorkers sets each leaf's parallel_workers to Workers, or without those to what its source has.
func (t *Trial) pinWorkers(ctx context.Context, action Action) error {
	var statements []string
	for _, leaf := range t.Table.Leaves {
		change := "RESET (parallel_workers)"
		if workers := cmp.Or(action.Workers, leaf.ParallelWorkers); workers != nil {
			change = fmt.Sprintf("SET (parallel_workers = %d)", *workers)
		}
		statements = append(statements, "ALTER TABLE "+t.Table.Member(leaf.Position)+" "+change)
	}
	return t.exec(ctx, statements...)
}

// checkpoint does nothing if the role may not.
func (t *Trial) checkpoint(ctx context.Context, _ Action) error {
	err := t.AsAdmin(ctx, func(session *target.Session) error {
		_, err := session.Conn().Exec(ctx, "CHECKPOINT")
		return err
	})
	t.report.Checkpointed, t.report.SetupSeconds = err == nil, time.Since(t.began).Seconds()
	if hint.Code(err) == pgerrcode.InsufficientPrivilege {
		return nil
	}
	return err
}

var plainName = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// set applies Settings in their order, in the words that a DBA would look for in the server's log.
func (t *Trial) set(ctx context.Context, action Action) error {
	var statements []string
	for _, setting := range action.Settings {
		name := setting.Name
		if !plainName.MatchString(name) {
			name = quote.Identifier(name)
		}
		switch {
		case setting.Value == nil:
			statements = append(statements, "RESET "+name)
		case isList(setting):
			statements = append(statements,
				fmt.Sprintf("SELECT pg_catalog.set_config(%s, %s, false)", quote.Literal(setting.Name), quote.Literal(*setting.Value)))
		default:
			statements = append(statements, "SET "+name+" = "+quote.Literal(*setting.Value))
		}
	}
	return t.exec(ctx, statements...)
}

// SET would take such a value for one element, and put it in quotes.
func isList(setting target.Setting) bool {
	return strings.ContainsAny(*setting.Value, `,"`) || setting.Name == "search_path" || setting.Name == "temp_tablespaces"
}

// show reports the values that the Settings of these names have.
func (t *Trial) show(ctx context.Context, action Action) (err error) {
	var names []string
	for _, setting := range action.Settings {
		names = append(names, setting.Name)
	}
	rows, _ := t.Session.Conn().Query(ctx,
		`SELECT name, pg_catalog.current_setting(name) FROM pg_catalog.unnest($1::pg_catalog.text[]) name`, names)
	t.report.Settings, err = pgx.CollectRows(rows, pgx.RowToStructByPos[target.Setting])
	return err
}

// survey reports what the build left.
func (t *Trial) survey(ctx context.Context, _ Action) error {
	return t.Look(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		table, err := t.Table.Survey(ctx, conn)
		if err != nil {
			return err
		}
		index, err := t.Table.SurveyIndex(ctx, conn)
		t.report.TableIsIntact, t.report.IndexIsValid, t.report.IndexBytes = table.IsIntact, index.IsValid, index.Bytes
		return err
	})
}
