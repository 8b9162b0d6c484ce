package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const notKnown = "not known"

// answer is what a report opens with.
func (w writer) answer() (blocks []block) {
	switch {
	case w.Schedule != nil && len(w.Schedule.Builds) > 0:
		return scheduleAnswer(w.Sweep)
	case len(written(w.Sweep)) > 0:
		return w.statementsAnswer()
	case w.Schedule != nil || len(w.Subjects) == 0:
		return []block{{Facts: slices.Concat([]fact{nothingToBuild(w.Sweep)}, versions(w.Sweep), catalogs(w.Sweep))}}
	case len(w.Subjects) > 1 && !hasGeneratedRows(w.Sweep) && !hasDefinitions(w.Sweep):
		return w.totalsAnswer()
	}
	for i, subject := range w.Subjects {
		own := w.subjectAnswer(subject)
		own[0].Apart = own[0].Apart || i > 0
		blocks = slices.Concat(blocks, own, w.script(subject))
	}
	return blocks
}

func summed(title string, t table, facts ...[]fact) []block {
	return []block{{Heading: title}, {Table: &t}, {Facts: slices.Concat(facts...), Apart: len(t.Rows) > 0}}
}

func (w writer) subjectAnswer(subject store.Subject) []block {
	switch {
	case len(subject.Definitions) > 0:
		return w.definitionsAnswer(subject)
	case subject.Source == "" && isWarnedOf(w.Sweep, subject.Reason):
		return []block{{Heading: headline(subject), Apart: true}}
	case subject.Source == "":
		return []block{{Heading: headline(subject), Apart: true}, {Paragraph: reason(subject)}}
	case subject.Total == nil:
		return summed(describe(subject), table{}, []fact{{"No script", whyNoScript(w.Sweep, subject)}})
	}
	return summed(describe(subject), table{}, costs(*subject.Total, subject.IsForecast), []fact{{"Settings", w.advice(subject)}})
}

func (w writer) totalsAnswer() []block {
	var totals table
	var facts []fact
	if w.Total != nil {
		totals, facts = totalsTable(w.Sweep), costs(*w.Total, isForecast(w.Sweep))
	}
	for _, subject := range w.Subjects {
		if subject.Total == nil {
			facts = append(facts, fact{"No script", subject.Name + ": " + whyNoScript(w.Sweep, subject)})
		}
	}
	title := fmt.Sprintf("%d indexes on %s", len(w.Subjects), describeRows(w.Subjects[0]))
	return append(summed(title, totals, facts, w.changedSettings()), w.script(w.Subjects...)...)
}

func nothingToBuild(sweep store.Sweep) fact {
	found := map[string]string{
		"all":      "no table of yours there has one.",
		"collated": "none depends on a collation that can change.",
		"invalid":  "none that can be rebuilt is invalid.",
	}[sweep.Which]
	switch {
	case sweep.Error != "":
		return fact{"No answer", failure(sweep)}
	case sweep.State == "done" && found != "":
		return fact{"Found", "No index to build: " + found}
	case sweep.State == "done" && len(sweep.Subjects) == 0 && sweep.Has("ddl"):
		return fact{"Takes", "No time: it has no statement, other than in a down part."}
	}
	return fact{"No answer", "The sweep is " + sweep.State + ", and has no figure for any index."}
}

func isForecast(sweep store.Sweep) bool {
	return slices.ContainsFunc(sweep.Subjects, func(s store.Subject) bool { return s.IsForecast }) ||
		slices.ContainsFunc(sweep.Statements, func(s store.Statement) bool { return s.IsForecast })
}

func (w writer) changedSettings() (facts []fact) {
	for _, subject := range w.Subjects {
		if subject.Total != nil && !subject.Total.KeepsSettings {
			facts = append(facts, fact{"Settings", subject.Name + ": " + w.advice(subject)})
		}
	}
	if w.Total != nil && w.Total.IndexBytes != nil && w.Total.KeepsSettings && len(w.Subjects) > 0 {
		facts = append(facts, fact{"Settings", "Keep your settings: no change was surely faster."})
	}
	return facts
}

// leadingLabels are those of the warnings that stand before an answer: rows that fail the build, an index that is there
// already, and what another server than the table's changes.
var leadingLabels = map[string]string{"fails": "FAILS", "index_exists": "Exists", "build_differs": "Differs"}

// differences stand before an answer. A brief report has the leading warnings in full, and not here.
func (w writer) differences() (facts []fact) {
	for _, warning := range w.Warnings {
		label := leadingLabels[warning.Code]
		if label != "" && !w.isBrief() && (warning.Code != "fails" || len(w.Statements) == 0) && (len(facts) < 5 || label == "Differs") {
			facts = append(facts, fact{label, noteOf(w.Sweep, warning).Message})
		}
	}
	if len(w.Subjects) > 0 && (w.Total != nil || !w.isBrief()) || slices.ContainsFunc(w.Statements, isTimed) {
		facts = slices.Concat(facts, speed(w.Sweep), w.realBuilds())
	}
	return facts
}

// verdicts are those of --fail-over. A long list is cut, so that it fits a pull request's comment.
func verdicts(sweep store.Sweep) (facts []fact) {
	const mostOfAKind = 20
	counts := map[string]int{}
	for _, verdict := range sweep.Gate {
		if counts[verdict.Measure]++; counts[verdict.Measure] > mostOfAKind {
			continue
		}
		switch {
		case verdict.Measure == "ignored":
			facts = append(facts, fact{"Ignored", verdict.Message})
		case verdict.Measure == "unchecked":
			facts = append(facts, fact{"Unchecked", verdict.Message})
		case verdict.Measure == "script":
			facts = append(facts, fact{"Script", verdict.Message})
		case verdict.Passes:
			facts = append(facts, fact{"Passes", verdict.Message})
		case verdict.IsReason():
			facts = append(facts, fact{"Fails", verdict.Message})
		}
	}
	if more := counts["answer"] - mostOfAKind; more > 0 {
		facts = append(facts, fact{"Fails", fmt.Sprintf("There is no answer for %d more.", more)})
	}
	if more := counts["ignored"] - mostOfAKind; more > 0 {
		facts = append(facts, fact{"Ignored", fmt.Sprintf("The gate leaves out %d more.", more)})
	}
	return facts
}

func costs(total store.Total, isForecast bool) []fact {
	if total.IsUnknown {
		return []fact{{"Takes", "Not known, since a part of the work was not timed."}}
	} else if total.IndexBytes == nil && total.Seconds == 0 {
		return []fact{{"Takes", "No time: the index is there already, so the script builds nothing."}}
	}
	takes := "About " + text.Estimate(total.Seconds, total.LowSeconds, total.HighSeconds) + ", as measured on a copy."
	if isForecast {
		takes = "About " + text.Estimate(total.Seconds, total.LowSeconds, total.HighSeconds) + ", as forecast from samples."
	}
	return []fact{{"Blocks", blocking(total)}, {"Takes", takes}, {"Disk", disk(total)}}
}

func blocking(total store.Total) string {
	switch {
	case total.Blocks != "nothing" && total.HasConcurrentForm:
		return "It blocks " + total.Blocks + " while it builds. With --concurrently it would not."
	case total.Blocks != "nothing":
		return "It blocks " + total.Blocks + " while it builds, and has no concurrent form."
	case total.BlocksBriefly != "nothing":
		return "It blocks nothing while it builds. Its short steps for the partitions block " + total.BlocksBriefly + " for a moment."
	}
	return "It blocks nothing: reads and writes go on."
}

func disk(total store.Total) string {
	bytes := func(value *int64) string {
		if value == nil {
			return notKnown
		}
		return text.Bytes(*value)
	}
	var table string
	if total.TableBytes != nil {
		table = "table " + bytes(total.TableBytes) + ", "
	}
	peak, index, wal := bytes(total.PeakBytes), bytes(total.IndexBytes), bytes(total.WALBytes)
	if total.BytesAreUpperBounds {
		peak, index, wal = "Up to about "+peak, "up to "+index, "up to "+wal
	}
	return fmt.Sprintf("%s at the peak. It writes: %sindex %s, temp files %s, WAL %s.", peak, table, index, bytes(total.TempBytes), wal)
}

func (w writer) advice(subject store.Subject) string {
	// The rest of a reason is about the other settings, which matter less to one who has named none and is to change none.
	isEnough := w.isBrief() && !w.Has("vary") && !w.Confirm && subject.Total.KeepsSettings
	if isEnough && w.brevity == withoutHints {
		return "Keep your settings."
	} else if isEnough || w.brevity == withoutHints {
		subject.Reason = strings.TrimSpace(strings.SplitAfter(subject.Reason, ". ")[0])
	}
	if isEnough {
		return reason(subject)
	}
	return reason(subject) + " Verdict: " + spaced(subject.Verdict) + "."
}

// whyNoScript does not repeat what a warning says.
func whyNoScript(sweep store.Sweep, subject store.Subject) string {
	if subject.Seconds != nil || isWarnedOf(sweep, subject.Reason) {
		return "See the warnings."
	}
	if sweep.Error != "" {
		return failure(sweep)
	}
	return subject.Reason
}

func isWarnedOf(sweep store.Sweep, message string) bool {
	return slices.ContainsFunc(sweep.Warnings, func(w store.Warning) bool { return w.Message == message })
}

func totalTime(total store.Total) string {
	if total.IsUnknown {
		return notKnown
	}
	return text.Span(total.Seconds)
}

func sizeCell(bytes *int64, isUpperBound bool) string {
	if bytes != nil && isUpperBound {
		return "up to " + text.Bytes(*bytes)
	}
	return text.Maybe(bytes, text.Bytes)
}

func totalsTable(sweep store.Sweep) table {
	t := table{Columns: []string{"blocks", "time", "index", "temp", "WAL", "settings"}, Align: "lrrrrl"}
	add := func(label string, total store.Total, settings string) {
		t.Rows = append(t.Rows, row{Label: label, Cells: []string{total.Blocks, totalTime(total),
			sizeCell(total.IndexBytes, total.BytesAreUpperBounds), text.Maybe(total.TempBytes, text.Bytes),
			sizeCell(total.WALBytes, total.BytesAreUpperBounds), settings}})
	}
	for _, subject := range sweep.Subjects {
		if subject.Total != nil && subject.Total.KeepsSettings {
			add(subject.Name, *subject.Total, "keep")
		} else if subject.Total != nil {
			add(subject.Name, *subject.Total, subject.Pick)
		}
	}
	add("Total", *sweep.Total, "")
	return t
}
