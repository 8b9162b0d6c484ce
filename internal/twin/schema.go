package twin

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Order says what a twin is to have.
type Order struct {
	// Locales are options of CREATE DATABASE. The first that the target has is taken.
	Locales []string `json:"locales"`
	// SchemaQuery is for the source, and gives each Object: see sql/twin/schema.sql.
	SchemaQuery string `json:"schema_query"`
	// SearchPath is for the bodies of functions, which an index, a constraint or a generated column may call or inline.
	SearchPath string `json:"search_path"`

	// mayRepeat says that an object which is there already is the very one.
	mayRepeat bool
}

// Object is one of the source's, or a part of one.
type Object struct {
	Kind     string  `json:"kind"`
	Identity string  `json:"identity"`
	Name     string  `json:"name"`
	Table    *string `json:"table_name"`
	// Statement makes it. Without one, no twin can have it.
	Statement *string `json:"-"`
	// Stage orders the objects. A partition, for one, must be attached before its parent has indexes.
	Stage int `json:"-"`
	// IsForAdmin marks an extension that is safe, though only a privileged role may create it.
	IsForAdmin bool    `json:"-"`
	Problem    *string `json:"problem" db:"-"`
	Code       string  `json:"code" db:"-"`
}

// Make makes the twin anew, with no rows. It returns the objects that it could not be given.
func (t Twin) Make(ctx context.Context, source *target.Session, order Order) (missing []Object, err error) {
	return t.give(ctx, source, order, func() error { return t.create(ctx, order.Locales) })
}

// Complete gives a twin more objects, once it has its rows. It may have some of them from an earlier try. Those that it
// returns have no Problem, since that may quote a row.
func (t Twin) Complete(ctx context.Context, source *target.Session, order Order) (missing []Object, err error) {
	order.mayRepeat = true
	missing, err = t.give(ctx, source, order, func() error { return nil })
	for i := range missing {
		missing[i].Problem = nil
	}
	return missing, target.OnPrivateRows(err)
}

// A second primary key is an invalid definition.
func isDuplicate(code string) bool {
	return code == pgerrcode.DuplicateTable || code == pgerrcode.DuplicateObject || code == pgerrcode.InvalidTableDefinition
}

func (t Twin) give(ctx context.Context, source *target.Session, order Order, first func() error) (missing []Object, err error) {
	var objects []Object
	t.Admin.AwaitUnless(source, func() { objects, err = readSchema(ctx, source, order.SchemaQuery) })
	if err != nil {
		return nil, source.Blame(err)
	}
	source.StandByUnless(ctx, t.Admin, func() {
		if err = first(); err == nil {
			err = t.Visit(ctx, nil, func(session *target.Session) (err error) {
				missing, err = t.restore(ctx, session, objects, order)
				return err
			})
		}
	})
	return missing, err
}

func readSchema(ctx context.Context, source *target.Session, query string) ([]Object, error) {
	if _, err := source.Conn().Exec(ctx, source.PassingBytes()+"; SET jit = off"); err != nil {
		return nil, err
	}
	rows, _ := source.Conn().Query(ctx, query)
	objects, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Object])
	if err == nil {
		_, err = source.Conn().Exec(ctx, "SET client_encoding = UTF8")
	}
	return objects, err
}

// The role comes first and goes last, so its comment says whose a twin is. The member is named: the keyword
// CURRENT_USER crashes a server that has supautils before 3.2.3.
const makingRole = `
BEGIN
    CREATE ROLE %[1]s LOGIN;
    EXECUTE format('COMMENT ON ROLE %[1]s IS %%L', 'Owns a twin that pgdyno made from database ' || current_database());
    IF NOT current_setting('is_superuser')::boolean THEN
        EXECUTE format('GRANT %[1]s TO %%I', current_user);
    END IF;
    IF NOT pg_has_role('%[1]s', 'USAGE') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('role "%%s" inherits no rights, so it could not drop a twin', current_user),
            HINT = format('Run: ALTER ROLE %%I INHERIT;', current_user);
    END IF;
END`

func (t Twin) create(ctx context.Context, locales []string) error {
	if err := t.Drop(ctx); err != nil {
		return err
	}
	conn := t.Admin.Conn()
	_, err := conn.Exec(ctx, quote.Do(fmt.Sprintf(makingRole, t.Name)))
	if err != nil {
		return err
	}
	for _, locale := range locales {
		_, err = conn.Exec(ctx, fmt.Sprintf("CREATE DATABASE %[1]s OWNER %[1]s TEMPLATE template0 %s", t.Name, locale))
		if refusalIn(err) == nil {
			break
		}
	}
	if err == nil {
		_, err = conn.Exec(ctx, "REVOKE ALL ON DATABASE "+t.Name+" FROM PUBLIC")
	}
	return err
}

// restore tries an object again for as long as others succeed, so it needs to know of no dependency. It does so
// before it goes on to the next stage.
func (t Twin) restore(ctx context.Context, session *target.Session, objects []Object, order Order) (missing []Object, err error) {
	settings := session.PassingBytes() + "; SET check_function_bodies = off; SET synchronous_commit = off; SET client_min_messages = error"
	if order.SearchPath != "" {
		settings += "; SELECT set_config('search_path', " + quote.Literal("pg_catalog, "+order.SearchPath) + ", false)"
	}
	err = exec(ctx, session, settings)
	for len(objects) > 0 && err == nil {
		end := sort.Search(len(objects), func(i int) bool { return objects[i].Stage > objects[0].Stage })
		missing, objects = append(missing, objects[:end]...), objects[end:]
		for tried := 0; len(missing) != tried && err == nil; {
			tried = len(missing)
			missing, err = t.restoreEach(ctx, session, missing, order.mayRepeat)
		}
		// Extensions come first. After them the twin has the source's code, which a script could be made to call.
		for i := range missing {
			if missing[i].IsForAdmin {
				missing[i].Statement = nil
			}
		}
	}
	return missing, err
}

func (t Twin) restoreEach(ctx context.Context, session *target.Session, objects []Object, mayRepeat bool) (missing []Object, err error) {
	for _, object := range objects {
		if object.Statement != nil {
			err := t.restoreOne(ctx, session, object)
			refusal := refusalIn(err)
			if err == nil || mayRepeat && isDuplicate(hint.Code(err)) {
				continue
			} else if refusal == nil {
				return nil, err
			}
			object.Problem, object.Code = &refusal.Message, refusal.Code
		}
		missing = append(missing, object)
	}
	return missing, nil
}

func (t Twin) restoreOne(ctx context.Context, session *target.Session, object Object) error {
	run := func(session *target.Session) error { return exec(ctx, session, *object.Statement) }
	if object.IsForAdmin {
		return t.AsAdmin(ctx, session, run)
	}
	return run(session)
}

// refusalIn returns the error if the server refused a statement for what it says, and nil after trouble of its own.
func refusalIn(err error) *pgconn.PgError {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || refusal.SeverityUnlocalized != "ERROR" ||
		pgerrcode.IsInsufficientResources(refusal.Code) || refusal.Code == pgerrcode.QueryCanceled {
		return nil
	}
	return refusal
}
