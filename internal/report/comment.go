package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// With these, 25 lines of Markdown stand before the first fold.
const (
	mostRowsInComment  = 6
	mostFactsInComment = 6
)

// comment is a migration's page, as it is read in a pull request: the verdict and what matters, with all else folded.
func (w writer) comment(d Document) Document {
	whole := w.whole(d)
	own := written(w.Sweep)
	var t table
	if heaviest := whatMatters(own); len(heaviest) > 0 {
		t = statementsTable(heaviest, *w.Total)
	}
	facts := slices.Concat(firstOf(withState(own, "fails", "FAILS"), 2), firstOf(withState(own, "no_answer", "No answer"), 2),
		migrationCosts(w.Sweep), asWritten(w.Sweep), w.cautions())
	d.add(section{ID: "verdict", Heading: "Verdict"}, block{Paragraph: w.verdict()}, block{Table: &t}, block{Facts: firstOf(facts, mostFactsInComment)})
	for _, s := range whole.Sections {
		if s.Folded = true; s.ID == "recommendation" {
			s.Heading = "All statements"
		}
		d.Sections = append(d.Sections, s)
	}
	return d
}

func firstOf[T any](items []T, most int) []T { return items[:min(len(items), most)] }

// whatMatters is the statements that fail or have no answer, and then the longest, in their own order.
func whatMatters(statements []store.Statement) (chosen []store.Statement) {
	weight := func(s store.Statement) float64 {
		switch {
		case s.State == "fails":
			return 2e12
		case s.State == "no_answer":
			return 1e12
		case isTimed(s):
			return *s.Seconds
		}
		return -1
	}
	var places []int
	for place, s := range statements {
		if weight(s) >= 0 {
			places = append(places, place)
		}
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(weight(statements[b]), weight(statements[a])) })
	for _, place := range slices.Sorted(slices.Values(firstOf(places, mostRowsInComment))) {
		chosen = append(chosen, statements[place])
	}
	return chosen
}

func (w writer) verdict() string {
	counts := map[string]int{}
	for _, s := range written(w.Sweep) {
		counts[s.State]++
	}
	var over []string
	passes := len(w.Gate) > 0
	for _, verdict := range w.Gate {
		if passes = passes && verdict.Passes; !verdict.Passes && verdict.UpperEnd != nil {
			over = append(over, verdict.Message)
		}
	}
	var words string
	switch {
	case w.State != "done":
		words = strings.TrimSpace("There is no answer, since the sweep is " + w.State + ". " + failure(w.Sweep))
	case counts["fails"] > 0:
		words = "It will fail."
	case len(over) > 0:
		words = "It does not pass the gate. " + strings.Join(over, " ")
	case counts["no_answer"] > 0:
		words = "There is no answer for " + plural(counts["no_answer"], "statement") + "."
	case passes:
		words = "It passes the gate."
	case len(w.Gate) > 0:
		words = "It does not pass the gate. " + w.Gate[slices.IndexFunc(w.Gate, func(v store.Verdict) bool { return v.Measure == "answer" || v == w.Gate[len(w.Gate)-1] })].Message
	case w.Total.IsUnknown:
		words = "Its time is not known."
	case w.Total.IndexBytes == nil:
		words = "It takes a moment."
	default:
		words = "It takes about " + text.Span(w.Total.Seconds) + "."
	}
	if counts["ignored"] > 0 {
		words += fmt.Sprintf(" The gate leaves out %s.", plural(counts["ignored"], "statement"))
	}
	if slices.ContainsFunc(w.Gate, func(v store.Verdict) bool { return v.Measure == "script" }) {
		words += " That is for the script of --format sql, and not for the file as it is written."
	}
	return words
}

// cautions are the warnings that a reviewer would act on.
func (w writer) cautions() (facts []fact) {
	for _, warning := range w.Warnings {
		if warning.Code == "no_lock_timeout" || strings.HasSuffix(warning.Code, "_unchecked") {
			facts = append(facts, fact{"Caution", warning.Message})
		}
	}
	return append(facts, w.differences()...)
}
