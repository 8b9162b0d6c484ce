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

// migrationAnswer has a row for each statement, cut to width, and the totals.
func migrationAnswer(sweep store.Sweep, width int, listsAll bool) answerFor {
	written := slices.DeleteFunc(slices.Clone(sweep.Migration), func(s store.WrittenStatement) bool { return s.Place == "" })
	a := answerFor{Title: fmt.Sprintf("A migration of %s, with %s to rehearse",
		plural(len(written), "statement"), plural(len(sweep.Subjects), "build"))}
	if len(written) == 0 {
		return answerFor{Title: "A migration", Facts: []fact{{"Takes", "No time: it has no statement, other than in a down part."}}}
	} else if sweep.Total == nil {
		return answerFor{Title: "A migration", Facts: []fact{{"No answer", cmp.Or(failure(sweep), "It is not planned yet.")}}}
	}
	listed := sweep.Migration
	if len(listed) > mostListed && !listsAll {
		listed = slices.DeleteFunc(slices.Clone(listed), func(s store.WrittenStatement) bool {
			return s.IsLight() || s.State == "no_work"
		})
		listed = listed[:min(len(listed), 3*mostListed)]
		a.Title += ". Only what may take time is listed; --details lists all."
	}
	a.Table = new(statementsTable(listed, *sweep.Total, width))
	a.Facts = slices.Concat(withState(written, "fails", "FAILS"), migrationCosts(sweep),
		withState(written, "no_answer", "No answer"), leftOut(written), changedSettings(sweep))
	return a
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return text.Count(int64(count)) + " " + noun + "s"
}

func oneLine(statement store.WrittenStatement, width int) string {
	return text.Shorten(strings.Join(strings.Fields(statement.Text), " "), width)
}

func statementsTable(statements []store.WrittenStatement, total store.Total, width int) table {
	t := table{Columns: []string{"statement", "blocks", "time", "index"}, Align: "llrr"}
	for _, s := range statements {
		blocks := s.Blocks
		if blocks == "nothing" && s.MayScan {
			blocks = notKnown
		}
		t.Rows = append(t.Rows, row{Label: cmp.Or(s.Place, "implied"),
			Cells: []string{oneLine(s, width), blocks, timeOf(s), text.Maybe(s.IndexBytes, text.Bytes)}})
	}
	label := "Builds"
	if total.IsUnknown {
		label = "Total"
	}
	t.Rows = append(t.Rows, row{Label: label,
		Cells: []string{"", cmp.Or(total.Blocks, notKnown), totalTime(total), text.Maybe(total.IndexBytes, text.Bytes)}})
	return t
}

func timeOf(s store.WrittenStatement) string {
	switch {
	case s.State == "no_answer" || s.State == "fails":
		return strings.ToUpper(spaced(s.State))
	case s.State == "ignored" && s.Seconds != nil && !s.MayScan:
		return text.Span(*s.Seconds) + ", ignored"
	case s.State == "rehearsed" && s.Seconds != nil:
		return text.Span(*s.Seconds)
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
		return []fact{{"Takes", "No build was timed."}}
	}
	facts := costs(total, isForecast(sweep))
	facts[0].Words = "Its builds block nothing."
	if total.Blocks != "nothing" {
		facts[0].Words = fmt.Sprintf("Its builds block %s for about %s.",
			total.Blocks, text.Estimate(total.BlockingSeconds, total.BlockingLowSeconds, total.BlockingHighSeconds))
	}
	if total.BlocksBriefly != "nothing" && total.BlocksBriefly != total.Blocks {
		facts[0].Words += " Its other statements block " + total.BlocksBriefly + " while they run."
	}
	return facts
}

var takesNoTime = regexp.MustCompile(`(?i)^(begin|start|commit|end|set|reset)\b`)

// withState gives the reasons, or the server's words, for the first few statements in a state.
func withState(written []store.WrittenStatement, state, label string) (facts []fact) {
	const mostNamed = 10
	for _, s := range written {
		if s.State == state && len(facts) < mostNamed {
			facts = append(facts, fact{label, s.Place + ": " + strings.TrimSuffix(s.Note, ".") + "."})
		}
	}
	return facts
}

// observations are what a twin saw of each statement that has work or blocks others.
func observations(sweep store.Sweep) (notes []note) {
	for _, s := range sweep.Migration {
		if len(s.Work) > 0 || s.Locks != "" && s.Blocks != "nothing" {
			notes = append(notes, note{Message: fmt.Sprintf("%s: %s. Locks held: %s.", cmp.Or(s.Place, "implied"),
				cmp.Or(strings.Join(s.Work, ", "), "no work on rows"), cmp.Or(s.Locks, "none"))})
		}
	}
	return notes
}

func leftOut(written []store.WrittenStatement) (facts []fact) {
	var light int
	for _, s := range written {
		if s.IsLight() && !takesNoTime.MatchString(s.Text) {
			light++
		}
	}
	if light > 0 {
		facts = append(facts, fact{"Left out", fmt.Sprintf("pgdyno did not time %s whose work does not grow with a table.", plural(light, "statement"))})
	}
	return facts
}

// runsAsWritten reports whether the script has nothing to add to a migration.
func runsAsWritten(sweep store.Sweep) bool {
	_, isReshaped := sweep.Arguments["concurrently"]
	return sweep.Total == nil || len(sweep.Subjects) == 0 || sweep.Total.KeepsSettings && !isReshaped
}

func hasScript(sweep store.Sweep) bool {
	return !slices.ContainsFunc(sweep.Warnings, func(w store.Warning) bool { return w.Code == "no_script" })
}

func migrationText(sweep store.Sweep, details bool) string {
	longestPlace := len("implied")
	for _, s := range sweep.Migration {
		longestPlace = max(longestPlace, text.Width(s.Place))
	}
	answer := migrationAnswer(sweep, max(24, columns-48-longestPlace), details)
	out := answer.text(sweep)
	if !runsAsWritten(sweep) && hasScript(sweep) {
		out += "\n" + text.Wrap("The figures are for the migration as this script has it:", "  ", "  ", columns) + scriptCommand(sweep)
	}
	if notes := observations(sweep); details && notes != nil {
		out += "\nWork and locks\n" + list(notes)
	}
	return out
}

func migrationBlocks(sweep store.Sweep) []block {
	answer := migrationAnswer(sweep, 80, false)
	return []block{{Facts: differences(sweep)}, {Heading: answer.Title}, {Table: answer.Table}, {Facts: answer.Facts}}
}

func migrationScript(sweep store.Sweep) []block {
	var statements []string
	for _, statement := range sweep.Runbook {
		statements = append(statements, statement.Text)
	}
	all := strings.Join(statements, "\n")
	switch {
	case runsAsWritten(sweep) || !hasScript(sweep):
		return nil
	case len(all) > mostScriptSize || text.CleanLines(all) != all:
		// A page would not keep such a constant as it is.
		return []block{{Paragraph: "The figures are for the script that --format sql gives."}}
	}
	return []block{{Code: &code{"sql", all}}, {Aside: "The figures are for these statements. --format sql gives them as a script for psql."}}
}
