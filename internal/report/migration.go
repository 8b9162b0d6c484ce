package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	// A longer migration lists only the statements that matter, so that its report fits a pull request's comment.
	mostListed     = 100
	mostScriptSize = 20_000
)

// written leaves out the statements that a migration's tool adds.
func written(sweep store.Sweep) []store.Statement {
	return slices.DeleteFunc(slices.Clone(sweep.Statements), func(s store.Statement) bool { return s.Place == "" })
}

// statementsAnswer has a row for each statement, and the totals.
func (w writer) statementsAnswer() []block {
	if w.Total == nil {
		return summed("A migration", table{}, []fact{{"No answer", cmp.Or(failure(w.Sweep), "It is not planned yet.")}})
	}
	own, listed := written(w.Sweep), w.Statements
	title := "A migration of " + plural(len(own), "statement")
	if len(listed) > mostListed && w.brevity != withDetails {
		listed = slices.DeleteFunc(slices.Clone(listed), func(s store.Statement) bool { return s.IsLight() || s.State == "no_work" })
		listed = listed[:min(len(listed), 3*mostListed)]
		title += ". Only what may take time is listed; --details lists all."
	}
	return append(summed(title, statementsTable(listed, *w.Total), withState(own, "fails", "FAILS"), migrationCosts(w.Sweep),
		asWritten(w.Sweep), withState(own, "no_answer", "No answer"), leftOut(own), w.changedSettings()), w.migrationScript()...)
}

func statementsTable(statements []store.Statement, total store.Total) table {
	t := table{Columns: []string{"statement", "blocks", "time", "writes"}, Align: "llrr", OpensWithProse: true}
	for _, s := range statements {
		blocks := s.Blocks
		didNotRun := s.State == "no_answer" && s.Work == nil
		if blocks == "nothing" && (s.MayScan && !isTimed(s) || didNotRun) {
			blocks = notKnown
		}
		t.Rows = append(t.Rows, row{Label: cmp.Or(s.Place, "implied"),
			Cells: []string{text.Shorten(strings.Join(strings.Fields(s.Text), " "), 80), blocks, timeOf(s), sizeCell(s.Bytes, s.BytesAreUpperBounds)}})
	}
	if total.IndexBytes != nil && total.TableBytes != nil {
		total.IndexBytes = new(*total.IndexBytes + *total.TableBytes)
	}
	t.Rows = append(t.Rows, row{Label: "Total",
		Cells: []string{"", cmp.Or(total.Blocks, notKnown), totalTime(total), sizeCell(total.IndexBytes, total.BytesAreUpperBounds)}})
	return t
}

func isTimed(s store.Statement) bool { return s.Seconds != nil }

func timeOf(s store.Statement) string {
	switch {
	case s.State == "no_answer" || s.State == "fails":
		return strings.ToUpper(spaced(s.State))
	case s.State == "ignored" && isTimed(s) && s.Note == "":
		return text.Span(*s.Seconds) + ", ignored"
	case s.State == "rehearsed" && s.Seconds != nil:
		return text.Span(*s.Seconds)
	case s.State == "rehearsed" && s.WrittenSeconds != nil:
		return "merged"
	case s.Place == "":
		return ""
	case s.State == "rehearsed":
		return "brief"
	}
	return spaced(s.State)
}

func migrationCosts(sweep store.Sweep) []fact {
	total := *sweep.Total
	if total.IsUnknown {
		return costs(total, false)
	} else if total.IndexBytes == nil {
		return []fact{{"Takes", "A moment: none of its work grows with a table."}}
	}
	facts := costs(total, isForecast(sweep))
	facts[0].Words = blockedByMigration(sweep)
	return facts
}

func blockedByMigration(sweep store.Sweep) string {
	var tables []string
	for _, blocked := range sweep.Blocked {
		words := fmt.Sprintf("%s of %s for %s", blocked.Blocks, blocked.TableName, knownSpan(blocked.Seconds))
		if reads := blocked.ReadSeconds; reads != nil && blocked.Seconds != nil && *reads > 0 && *reads < *blocked.Seconds {
			words = fmt.Sprintf("writes of %s for %s (and its reads for %s)", blocked.TableName, text.Span(*blocked.Seconds), text.Span(*reads))
		}
		tables = append(tables, words)
	}
	words := "It blocks nothing for long."
	if len(tables) > 0 {
		words = "It blocks " + someOf(tables, 3) + "."
	}
	var lockedRows int64
	var uncounted []string
	for _, s := range sweep.Statements {
		if s.LockedRows != nil {
			lockedRows += *s.LockedRows
		} else if s.IsForecast && slices.Contains(s.Work, "rows") {
			uncounted = append(uncounted, s.Place)
		}
	}
	if lockedRows > 0 {
		words += " It locks about " + text.Count(lockedRows) + " rows until their commit."
	}
	if len(uncounted) > 0 {
		words += " The sample is too small to count the rows locked by " + someOf(uncounted, 3) + "."
	}
	if brief := sweep.Total.BlocksBriefly; brief != "nothing" && brief != sweep.Total.Blocks {
		words += " Its other steps block " + brief + " for a moment."
	}
	return words
}

// asWritten is what the file would block without the safe form. A build then has no time, having been timed concurrently.
func asWritten(sweep store.Sweep) []fact {
	var seconds float64
	var blocks, builds string
	for _, s := range sweep.Statements {
		if s.WrittenBlocks == "nothing" || !isTimed(s) && s.WrittenSeconds == nil {
			continue
		}
		if blocks != "reads and writes" {
			blocks = s.WrittenBlocks
		}
		if s.WrittenSeconds == nil {
			seconds, builds = seconds+*s.Seconds, ", or less, since a plain build is quicker than a concurrent one"
		} else {
			seconds += *s.WrittenSeconds
		}
	}
	if !sweep.Has("concurrently") || blocks == "" || sweep.Total.IsUnknown {
		return nil
	}
	return []fact{{"Before", fmt.Sprintf("As it is written, the file blocks %s for about %s%s.", blocks, text.Span(seconds), builds)}}
}

var takesNoTime = regexp.MustCompile(`(?i)^(begin|start|commit|end|set|reset)\b`)

// withState gives the reasons, or the server's words, for the first few statements in a state.
func withState(statements []store.Statement, state, label string) (facts []fact) {
	const mostNamed = 10
	for _, s := range statements {
		if s.State == state && len(facts) < mostNamed {
			facts = append(facts, fact{label, s.Place + ": " + strings.TrimSuffix(s.Note, ".") + "."})
		}
	}
	return facts
}

// observations are what a twin saw of each statement that has work or blocks others.
func (w writer) observations() (notes []note) {
	for _, s := range w.Statements {
		if len(notes) == mostListed && w.brevity != withDetails {
			return append(notes, note{Message: "The others are in --details."})
		}
		if len(s.Work) == 0 && (s.Locks == "" || s.Blocks == "nothing") {
			continue
		}
		words := cmp.Or(s.Place, "implied") + ": " + cmp.Or(strings.Join(s.Work, ", "), "no work on rows") + "."
		if s.LockedRows != nil && *s.LockedRows > 0 {
			words += " Rows locked: " + text.Count(*s.LockedRows) + "."
		}
		if s.Locks != "" {
			words += " Locks held: " + s.Locks + "."
		}
		notes = append(notes, note{Message: words})
	}
	return notes
}

func leftOut(statements []store.Statement) (facts []fact) {
	var light int
	for _, s := range statements {
		if s.IsLight() && !takesNoTime.MatchString(s.Text) {
			light++
		}
	}
	if light > 0 {
		facts = append(facts, fact{"Left out", fmt.Sprintf("pgdyno did not time %s whose work does not grow with a table.", plural(light, "statement"))})
	}
	return facts
}

// migrationScript is nothing if the script has nothing to add to the migration.
func (w writer) migrationScript() []block {
	if w.Total.IndexBytes == nil || w.Total.KeepsSettings && !w.Has("concurrently") ||
		slices.ContainsFunc(w.Warnings, func(warning store.Warning) bool { return warning.Code == "no_script" }) {
		return nil
	}
	script := code{Language: "sql"}
	for _, line := range w.Runbook {
		script.Statements = append(script.Statements, line.Text)
	}
	// A page would not keep a constant with control codes as it is.
	if all := script.Text(); w.brevity != forPage || len(all) > mostScriptSize || text.CleanLines(all) != all {
		return w.wayToScript("The figures are for the migration as this script has it:")
	}
	return []block{{Code: &script}, {Aside: "The figures are for these statements. --format sql gives them as a script for psql."}}
}
