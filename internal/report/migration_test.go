package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
)

func unwrapped(words string) string { return strings.Join(strings.Fields(words), " ") }

func migrationOf(statements ...store.Statement) store.Sweep {
	for i := range statements {
		statements[i].Place = fmt.Sprint("line ", i+1)
	}
	return store.Sweep{Status: store.Status{Name: "m", State: "done"}, Statements: statements,
		Total: &store.Total{IsUnknown: true, Blocks: "reads and writes"}}
}

var (
	light   = store.Statement{Text: "ALTER TABLE t ADD b int", State: "rehearsed", Blocks: "reads and writes", Locks: "public.t: AccessExclusiveLock"}
	grant   = store.Statement{Text: "GRANT SELECT ON t TO PUBLIC", State: "not_rehearsed", Blocks: "nothing"}
	build   = store.Statement{Text: "CREATE INDEX ON t (a)", State: "rehearsed", Blocks: "writes", Seconds: new(12.0), Work: []string{"build"}}
	rewrite = store.Statement{Text: "ALTER TABLE t ALTER a TYPE bigint USING a::text::numeric::bigint + 1000", State: "no_answer",
		Blocks: "reads and writes", Note: "it rewrites a table", Work: []string{"rewrite"}, Locks: light.Locks}
	misspelt = store.Statement{Text: "DROP TABLE tt", State: "fails", Blocks: "nothing", Note: `table "tt" does not exist`}
)

func TestEachStateOfAStatementReadsDifferently(t *testing.T) {
	sweep := migrationOf(light, grant, build, rewrite, misspelt)
	pgtest.ExpectSameLines(t, "the report", `Recommendation
  A migration of 5 statements

            statement                                        blocks                     time  writes
    line 1  ALTER TABLE t ADD b int                          reads and writes          brief       -
    line 2  GRANT SELECT ON t TO PUBLIC                      nothing           not rehearsed       -
    line 3  CREATE INDEX ON t (a)                            writes                   12.0 s       -
    line 4  ALTER TABLE t ALTER a TYPE bigint USING a::tex…  reads and writes      NO ANSWER       -
    line 5  DROP TABLE tt                                    nothing                   FAILS       -
    Total                                                    reads and writes      not known       -

  FAILS     line 5: table "tt" does not exist.
  Takes     Not known, since a part of the work was not timed.
  No answer line 4: it rewrites a table.
  Left out  pgdyno did not time 2 statements whose work does not grow with a table.

Sweep m: done after 0s; seed: 0. --details has more.
`, report.Text(sweep, false))
	pgtest.Contains(t, detailed(sweep), `Work and locks
  - line 1: no work on rows. Locks held: public.t: AccessExclusiveLock.
  - line 3: build.
  - line 4: rewrite. Locks held: public.t: AccessExclusiveLock.
`)
	pgtest.Contains(t, unwrapped(report.Preflight(sweep)), "1 statement FAILED. Not run: 1 other statement.")
}

func TestASizeThatIsOnlyBoundedSaysSo(t *testing.T) {
	exact, bounded := build, build
	exact.Bytes, bounded.Bytes, bounded.BytesAreUpperBounds = new(int64(1<<20)), new(int64(2<<20)), true
	sweep := migrationOf(exact, bounded)
	sweep.Total.IndexBytes, sweep.Total.BytesAreUpperBounds = new(int64(3<<20)), true
	pgtest.Contains(t, unwrapped(report.Text(sweep, false)), "12.0 s 1MB line 2", "12.0 s up to 2MB Total", "not known up to 3MB")
}

func TestLockedRowsThatWereNotCountedAreNotTakenForNone(t *testing.T) {
	counted := store.Statement{Text: "UPDATE t SET a = 1", State: "rehearsed", Blocks: "writes", Seconds: new(1.0), Work: []string{"rows"}, IsForecast: true}
	uncounted := counted
	counted.LockedRows = new(int64(500))
	sweep := migrationOf(counted, uncounted)
	sweep.Total = &store.Total{Blocks: "writes", BlocksBriefly: "nothing", Seconds: 2, IndexBytes: new(int64(0))}
	pgtest.Contains(t, unwrapped(report.Text(sweep, false)),
		"It locks about 500 rows until their commit. The sample is too small to count the rows locked by line 2.")
}

func TestALongMigrationListsWhatMatters(t *testing.T) {
	var statements []store.Statement
	for range 400 {
		statements = append(statements, light, grant)
	}
	sweep := migrationOf(append(statements, build, misspelt)...)
	short := report.Text(sweep, false)
	if listed := strings.Count(short, "\n    line "); listed != 2 {
		t.Errorf("%d statements are listed in:\n%s", listed, short)
	}
	pgtest.Contains(t, short, "line 801", "line 802", "did not time 800 statements")
	pgtest.Contains(t, detailed(sweep), "line 800  GRANT")
}

func TestAMigrationsMarkdownHasItsVerdictBeforeTheFirstFold(t *testing.T) {
	var statements []store.Statement
	for range 40 {
		statements = append(statements, light, build, rewrite, misspelt)
	}
	sweep := migrationOf(statements...)
	sweep.Warnings = slices.Repeat([]store.Warning{{Code: "rows_unchecked", Message: "The rows could not be checked."}}, 20)
	open, folded, _ := strings.Cut(report.Of(sweep).Markdown(), "<details>")
	if lines := strings.Count(open, "\n"); lines > 25 {
		t.Errorf("%d lines are not folded:\n%s", lines, open)
	}
	pgtest.Contains(t, open, "It will fail.", "| line 4 ")
	pgtest.Contains(t, folded, "| line 160 ")
}

func TestThePlanNamesATableOnceWithAllThatLeavesIt(t *testing.T) {
	none := new(int64(0))
	sweep := store.Sweep{Status: store.Status{Target: "mine", TrialsPlanned: none}, SourceName: "theirs", HasTwins: true,
		DiskTableBytes: none, DiskIndexBytes: none, DiskTempBytes: none, DiskWALBytes: none, TotalWALBytes: none,
		Subjects: []store.Subject{
			{Source: "a", CopiedColumns: []string{"x"}, Samples: []store.Sample{{TableRows: 10}}},
			{Source: "b", CopiedColumns: []string{"z"}, Samples: []store.Sample{{TableRows: 10}, {TableRows: 20}}},
			{Source: "a", CopiedColumns: []string{"y", "x"}},
		}}
	pgtest.Contains(t, unwrapped(report.Preflight(sweep)), "On the source: "+
		"- All rows of a leave it for the target mine, with the values of x, y. Of other columns only the width does. "+
		"- About 20 rows of b leave it for the target mine, with the values of z. Of other columns only the width does. "+
		"- The definitions of", "puts those rows into a twin")
}
