package elsewhere_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// The two names of the first rows differ only in such a byte.
const strayBytes = `
	CREATE TABLE app.guest AS SELECT n AS id, CASE n WHEN 1 THEN E'caf\xe9' WHEN 2 THEN E'caf\xe8' ELSE 'né ' || n END::varchar(8) AS name
	FROM generate_series(1, 2000) n;
	CREATE UNIQUE INDEX by_name ON app.guest (name); CREATE INDEX "é" ON app.guest (id) WHERE name <> 'né €𝄞';
	CREATE INDEX partial ON app.guest (id) WHERE name = E'caf\xe9';
	DO E'BEGIN CREATE INDEX "index\xe9" ON app.guest (id);
		CREATE TABLE app."table\xe9" AS TABLE app.guest; CREATE INDEX of_table ON app."table\xe9" (id);
		CREATE TABLE app.odd AS SELECT id, 1 AS "column\xe9" FROM app.guest; CREATE INDEX beside_column ON app.odd (id); END'`

func TestBytesThatAreNoUTF8StopOnlyWhatTheyName(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Shared(t, pgtest.Default)
	p := pairOf(pgtest.Store(t), server.DatabaseWith(t, "ENCODING SQL_ASCII"), strayBytes)
	source := "source => " + quote.Literal(p.reader.Conninfo()) + ", "
	const cause = "has bytes that are no UTF-8, as the encoding SQL_ASCII allows"

	for _, servers := range []string{
		source,
		source + "target => " + quote.Literal(server.DatabaseWith(t, "ENCODING SQL_ASCII").Conninfo()) + ", ",
		"target => " + quote.Literal(p.source.Conninfo()) + ", ",
	} {
		Sweep(t, p.store, OneValue+servers+`indexes_of => 'app.guest', `)
		p.store.Expect("done|2|2|", SweepState)
		p.store.Expect("by_name|2000\né|2000", `SELECT subject, table_rows FROM pgdyno.results ORDER BY 1`)
		p.store.Expect("index\uFFFD\npartial", `SELECT subject FROM pgdyno.warnings WHERE code = 'not_rehearsed' AND message ~ $1 ORDER BY 1`, cause)
		p.store.Expect("", Warning, "copy_differs")
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}

	Sweep(t, p.store, source+`indexes_of => 'app.*', `)
	p.store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	p.store.Expect("index\uFFFD\nof_table", `SELECT name FROM _pgdyno.listed_index WHERE problem ~ $1 ORDER BY 1`, cause)

	for _, index := range []string{"app.partial", "app.beside_column"} {
		Sweep(t, p.store, source+`name => '`+index+`', index => '`+index+`', `)
		pgtest.Contains(t, p.store.Text(`SELECT state, error FROM pgdyno.sweeps WHERE name = $1`, index), "failed|", cause)
	}
}
