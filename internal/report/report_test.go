package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

func timed(label string, low, median, high float64) store.Candidate {
	return store.Candidate{Label: label, State: "active", N: 3, LowSeconds: &low, MedianSeconds: &median, HighSeconds: &high, Coverage: new(0.75), VsFastest: new(median / 6.5)}
}

func sweepOf(subject store.Subject) store.Sweep {
	return store.Sweep{Status: store.Status{Name: "s", State: "done"}, Subjects: []store.Subject{subject}}
}

func detailed(sweep store.Sweep) string { return report.Text(sweep, true) }

func TestBarsStartAtZeroAndUnknownIsNotZero(t *testing.T) {
	slow, fast := timed("1MB", 10, 12, 13), timed("64MB", 6, 6.5, 7)
	slow.Spilled, slow.SortRuns, slow.TempBytes, slow.Outliers = new(true), new(int64(1200)), new(int64(3<<29)), 1
	fast.Spilled, fast.TempBytes, fast.Baseline = new(false), new(int64(0)), true
	pgtest.Contains(t, detailed(sweepOf(store.Subject{Pick: "64MB", Candidates: []store.Candidate{slow, fast, {Label: "4GB", State: "set_aside"}}})), `
          seconds                                   interval  conf.  ratio  n
    1MB      12.0  ████████████████████░░░░░░   10.0 to 13.0    75%   1.85  3*
>=  64MB     6.50  ████████████░░               6.00 to 7.00    75%   1.00  3
    4GB         -  set aside; see the warnings

          workers  spilled   runs  passes   temp  WAL  index  CPU s
    1MB         -      yes  1,200       -  1.5GB    -      -      -
>=  64MB        -       no      -       -     0B    -      -      -
`)
}

func TestAnyWordsFitAndCarryNoControlCodes(t *testing.T) {
	nasty := "a\x1b[2J\u202eb\r" + strings.Repeat("long ", 40) + strings.Repeat("é", 150)
	huge := timed("2047GB, 1024 workers", 100000, 200000, 300000)
	huge.N, huge.Outliers, huge.GraphFullAt, huge.SortRuns, huge.CPUSeconds = 1000, 1, new(int64(1<<36)), new(int64(9999999)), new(999999.0)
	huge.TempBytes, huge.WALBytes, huge.IndexBytes = new(int64(1023<<20)), new(int64(1023<<20)), new(int64(1023<<20))
	sweep := sweepOf(store.Subject{Name: nasty, Pick: nasty, Reason: nasty, Definition: nasty, Seconds: new(1.0),
		Runbook: []store.RunbookLine{{Text: "CREATE INDEX ON t (" + strings.Repeat("a, ", 60) + "b);"}}, Candidates: []store.Candidate{timed(nasty, 1, 2, 3), huge}})
	sweep.Name, sweep.Target, sweep.Warnings = nasty, nasty, []store.Warning{{Subjects: nasty, Message: nasty, Hint: nasty}}

	for line := range strings.Lines(detailed(sweep)) {
		if text.Width(line) > 101 || strings.ContainsAny(line, "\x1b\r\u202e") {
			t.Errorf("%d columns: %q", text.Width(line), line)
		}
	}
	if status := report.Statuses([]store.Status{sweep.Status}) + report.Progress(sweep.Status); strings.ContainsAny(status, "\x1b\r") {
		t.Errorf("%q", status)
	}
}

func TestStatementsAreNeverBrokenInsideQuotesOrComments(t *testing.T) {
	words := strings.Repeat("two  blanks\tand a tab ", 6)
	for _, part := range []string{"'" + words + "\nend'", `"` + words + `"`, `E'\\''` + words + "'", "-- it's " + words + "\n"} {
		sweep := sweepOf(store.Subject{Runbook: []store.RunbookLine{{Text: "DO $$ BEGIN CREATE INDEX ON t (a) WHERE b = " + part + "; END $$;"}}})
		pgtest.Contains(t, detailed(sweep), part)
		pgtest.Contains(t, report.Of(sweep).Markdown(), part)
	}
}

func TestProgressShowsTheStepThePhaseAndTheTimeLeft(t *testing.T) {
	status := store.Status{Name: "s", State: "running", Step: "random, round 2: 1GB", Phase: "scanning table 40%",
		TrialsDone: 9, TrialsPlanned: new(int64(70)), TimeLeft: new(90 * time.Minute), Adaptive: true}
	if got := report.Progress(status); got != "s [9/≤70] random, round 2: 1GB, scanning table 40%; up to 1h30m0s left" {
		t.Error(got)
	}
}

func TestAForecastIsNotCalledAMeasurement(t *testing.T) {
	for forecast, want := range map[bool]string{true: "1GB should build in about 90.0 min", false: "1GB builds in 5400 s"} {
		pgtest.Contains(t, detailed(sweepOf(store.Subject{Pick: "1GB", Seconds: new(5400.0), IsForecast: forecast})), want)
	}
}

func TestOneIndexFitsFourteenLinesAndNamesEachWarning(t *testing.T) {
	total := store.Total{Blocks: "writes", BlocksBriefly: "nothing", Seconds: 60, LowSeconds: 50, HighSeconds: 70, IndexBytes: new(int64(1e9)), KeepsSettings: true}
	sweep := sweepOf(store.Subject{Name: "t_idx", Source: "public.t", Total: &total, Runbook: []store.RunbookLine{
		{Text: "SET lock_timeout = '2s';", ShortForm: "SET lock_timeout = '2s';"}, {Text: "CREATE INDEX ON t (a);", ShortForm: "CREATE INDEX ON t (a);"}}})
	sweep.Total, sweep.SourceVersion, sweep.SpeedRatio = &total, "18.1", new(2.0)
	sweep.RealBuilds = []store.RealBuild{{Subject: "t_idx", Seconds: new(55.0)}, {Subject: "t_idx", Seconds: new(58.0)}}
	for _, code := range []string{"first", "second", "third", "fourth", "fifth"} {
		sweep.Warnings = append(sweep.Warnings, store.Warning{Code: code, IsOfRealBuild: true,
			Message: "The " + code + strings.Repeat(" danger", 20), Hint: "Take care."})
		got := report.Text(sweep, false)
		if strings.Count(got, "\n") > 14 {
			t.Errorf("over 14 lines:\n%s", got)
		}
		pgtest.Contains(t, got, "CREATE INDEX ON t (a);", "t_idx took 58")
		for _, warning := range sweep.Warnings {
			pgtest.Contains(t, got, warning.Code)
		}
	}
}

func TestTheClassicReportKeepsItsLayout(t *testing.T) {
	sweep := sweepOf(store.Subject{Name: "sorted", Definition: "USING btree (id)", Key: "int4", TableRows: 1000, TableBytes: 8192,
		Pick: "64MB", Seconds: new(6.5), Verdict: "clear", Reason: "Use 64MB.", Runbook: []store.RunbookLine{{Text: "CREATE INDEX ON t (id);"}},
		Candidates: []store.Candidate{timed("1MB", 10, 12, 13), timed("64MB", 6, 6.5, 7)}})
	sweep.Target, sweep.Warnings = "store", []store.Warning{{Message: "It is cached", Hint: "Use more rows."}}
	pgtest.ExpectSameLines(t, "the report", `Recommendation

  sorted: 64MB builds in 6.50 s (clear)
    Use 64MB.

      CREATE INDEX ON t (id);

sorted: btree (id) on 1,000 generated rows with int4 keys (8kB)

          seconds                                  interval  conf.  ratio  n
    1MB      12.0  ████████████████████░░░░░░  10.0 to 13.0    75%   1.85  3
 >  64MB     6.50  ████████████░░              6.00 to 7.00    75%   1.00  3

> is the pick and = the server's current setting. A bar is solid up to the interval, and shaded
  within it. The interval holds the true median with the stated confidence. The ratio is to the
  median of the pick, or of the fastest. The advice compares within rounds, which cancels the
  machine's drift, and pools candidates that do the same build. A * marks outliers, which are kept.

Warnings
  - It is cached. Use more rows.

Sweep s: done after 0s; seed: 0. Target store.
`, report.Text(sweep, false))
}
