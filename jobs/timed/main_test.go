// The runner's tests of a migration on rows: its times, the rows that fail it, and its safe form.
package timed_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// shop is a source, and a store on its server.
type shop struct {
	*testing.T
	source, store *pgtest.DB
	reader        string
}

func newShop(t *testing.T, major int) shop {
	t.Helper()
	pgtest.Slow(t)
	tables, err := os.ReadFile("testdata/shop.sql")
	pgtest.Must(t, err)
	return newSource(t, major, string(tables))
}

func newSource(t *testing.T, major int, tables string) shop {
	t.Helper()
	server := pgtest.Shared(t, major)
	s := shop{T: t, source: server.Database(t), store: server.Store(t)}
	s.source.Restore("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;\n" + tables)
	s.reader = s.source.NewRole("").Conninfo()
	return s
}

// rehearse works the sweep "s", in place of any earlier one.
func (s shop) rehearse(ddl, arguments string) {
	s.Helper()
	s.store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
	Sweep(s.T, s.store, fmt.Sprintf("%ssource => %s, ddl => %s, ", arguments, quote.Literal(s.reader), quote.Literal(ddl)))
	s.store.ExpectTidy()
}

const verdicts = `SELECT line, state, note FROM pgdyno.statements('s') WHERE line IS NOT NULL AND state <> 'rehearsed'`
