// The runner's tests of what a twin tells of a migration's statements.
package observed_test

import (
	"fmt"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// newSource makes a database with tables that any role may read.
func newSource(t *testing.T, major int, tables string) *pgtest.DB {
	t.Helper()
	source := pgtest.Shared(t, major).Database(t)
	source.Exec("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; " + tables)
	return source
}

func arguments(source *pgtest.DB, ddl string) string {
	return fmt.Sprintf("%ssource => %s, ddl => %s, ", OneValue, quote.Literal(source.NewRole("").Conninfo()), quote.Literal(ddl))
}

// plan returns a store in which the sweep "s" has been planned, and has built nothing.
func plan(t *testing.T, source *pgtest.DB, ddl string) *pgtest.DB {
	t.Helper()
	store := source.Server.Store(t)
	Plan(t, store, arguments(source, ddl))
	store.Expect("", `SELECT error FROM pgdyno.sweeps`)
	return store
}
