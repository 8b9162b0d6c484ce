package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// milliseconds rounds halves up, as the store's words do.
func milliseconds(ms float64) string { return text.Seconds(ms+1e-9) + " ms" }

// recallFigure rounds down, as the store's words do.
func recallFigure(recall float64) string { return fmt.Sprintf("%.9f", recall)[:len("0.950")] }

// contestAnswer has the first definition, the pick and those that nothing beats or, with isWhole, all of them.
func contestAnswer(sweep store.Sweep, subject store.Subject, isWhole bool) answerFor {
	a := answerFor{Title: describe(subject)}
	if subject.Verdict == "" {
		a.Facts = []fact{{"No answer", whyNoScript(sweep, subject)}}
		return a
	}
	shown := subject.Definitions
	if !isWhole && slices.ContainsFunc(shown, func(d store.Definition) bool { return d.Picked }) {
		shown = slices.DeleteFunc(slices.Clone(shown), func(d store.Definition) bool {
			return d.Label != subject.Definitions[0].Label && !d.Picked && !d.IsUnbeaten
		})
	}
	a.Table, a.Facts = new(definitionsTable(shown)), []fact{{"Index", advice(subject)}}
	if sweep.IsRehearsal() && subject.Total != nil {
		a.Facts = append(a.Facts, costs(*subject.Total, subject.IsForecast)...)
	}
	if legend := contestLegend(shown, len(subject.Definitions)); legend != "" {
		a.Facts = append(a.Facts, fact{"Legend", legend})
	}
	return a
}

func countIndexes(subject store.Subject) (count int) {
	for _, d := range subject.Definitions {
		if !d.BuildsNothing {
			count++
		}
	}
	return count
}

func contestLegend(shown []store.Definition, all int) string {
	var sentences []string
	if slices.ContainsFunc(shown, func(d store.Definition) bool { return d.IsForecast }) {
		sentences = append(sentences, "A ~ marks a forecast, and a * the time on a sample.")
		switch pick := slices.IndexFunc(shown, func(d store.Definition) bool { return d.Picked }); {
		case pick < 0:
		case !shown[pick].IsForecast:
			sentences = append(sentences, "Only those that were built on all rows could be picked.")
		case shown[pick].Search != "":
			sentences = append(sentences, "The pick goes by what a search will read on all rows, and not by those times.")
		}
	}
	if len(shown) < all {
		sentences = append(sentences, fmt.Sprintf("Shown are the first and those that nothing beats on all counts; --details has all %d rows.", all))
	}
	return strings.Join(sentences, " ")
}

// fewQueries get a column each. More share one.
const fewQueries = 3

func definitionsTable(definitions []store.Definition) table {
	t := table{Columns: []string{"size", "build"}}
	var queries int
	var hasSearch bool
	for _, d := range definitions {
		queries, hasSearch = max(queries, len(d.Queries)), hasSearch || d.Search != ""
	}
	switch {
	case hasSearch:
		t.Columns = append(t.Columns, "recall", "search", "with")
	case queries > fewQueries:
		t.Columns = append(t.Columns, "all queries")
	default:
		for number := range queries {
			t.Columns = append(t.Columns, fmt.Sprint("query ", number+1))
		}
	}
	t.Align = strings.Repeat("r", len(t.Columns))

	for _, d := range definitions {
		forecast, sampled := "", ""
		if d.IsForecast {
			forecast, sampled = "~", "*"
		}
		var cells []string
		switch {
		case d.Problem != "":
			cells = []string{"failed"}
		case d.BuildsNothing || d.Seconds == nil:
			cells = []string{text.Unknown, text.Unknown}
		default:
			cells = []string{forecast + text.Bytes(*d.IndexBytes), forecast + text.Span(*d.Seconds)}
		}
		switch {
		case d.QueryMS == nil:
		case hasSearch:
			cells = append(cells, forecast+recallFigure(*d.Recall), milliseconds(*d.QueryMS)+sampled, d.Search)
		case queries > fewQueries:
			cells = append(cells, milliseconds(*d.QueryMS)+sampled)
		default:
			for _, query := range d.Queries {
				cells = append(cells, queryCell(d, query))
			}
		}
		t.Rows = append(t.Rows, row{Label: d.Label, Picked: d.Picked, Cells: cells})
	}
	return t
}

func queryCell(d store.Definition, query store.Lookup) string {
	if !query.UsedIndex && !d.BuildsNothing {
		return "not used"
	}
	return lookupTime(query)
}

func lookupTime(l store.Lookup) string {
	time := milliseconds(l.MedianMS)
	if l.TimedOut {
		time = "over " + text.Span(l.MedianMS/1000)
	}
	if l.Share < 1 {
		time += "*"
	}
	return time
}

const lookupsLegend = "A query's time is for planning and running it, with a warm cache. A * marks the time on a sample."

// lookupTables has one for each query and one for the searches. Each has its title as its Corner.
func lookupTables(subject store.Subject) (tables []table) {
	searches := table{Corner: "Searches for the nearest neighbours", Columns: []string{"with", "recall", "on all rows", "time", "buffers"}, Align: "lrrrr"}
	for _, d := range subject.Definitions {
		for _, s := range d.Searches {
			searches.Rows = append(searches.Rows, row{Label: d.Label, Picked: s.Picked, Cells: []string{
				s.Search, recallFigure(*s.Recall), recallFigure(*s.ExpectedRecall), lookupTime(s), text.Maybe(s.Buffers, text.Count)}})
		}
		for i, query := range d.Queries {
			if i == len(tables) {
				tables = append(tables, table{Corner: fmt.Sprintf("Query %d: %s", query.QueryNumber, query.Query),
					Columns: []string{"used", "time", "buffers"}, Align: "rrr"})
			}
			tables[i].Rows = append(tables[i].Rows, row{Label: d.Label, Picked: query.Picked,
				Cells: []string{yesOrNo(query.UsedIndex), lookupTime(query), text.Maybe(query.Buffers, text.Count)}})
		}
	}
	if len(searches.Rows) > 0 {
		tables = append(tables, searches)
	}
	return tables
}

func contestText(sweep store.Sweep, details bool) []string {
	opening := recommendationHeading(sweep) + "\n" + factsText(differences(sweep))
	var tables []string
	for i, subject := range sweep.Subjects {
		if i > 0 {
			opening += "\n"
		}
		opening += contestAnswer(sweep, subject, details).body(sweep)
		if len(subject.Runbook) > 0 {
			statements := layOutSQL(script(columns-len(sqlIndent), subject), sqlIndent)
			if !details && strings.Count(statements, "\n") > screenLines(1) {
				statements = strings.TrimPrefix(wayToScript(sweep), "\n")
			}
			opening += "\n" + statements
		}
		for _, t := range lookupTables(subject) {
			tables = append(tables, paragraph(t.Corner)+layOut(t))
		}
	}
	ofRealBuild, others := groupWarnings(sweep)
	if !details {
		return append([]string{opening, ofRealBuild.text() + failedDefinitions(sweep).text() + countedFooter(sweep, others)}, tablesText(sweep, false)...)
	}
	if len(tables) > 0 {
		tables = append(tables, paragraph(lookupsLegend))
	}
	return slices.Concat([]string{opening, ofRealBuild.text(), others.text()}, tables, tablesText(sweep, true), []string{paragraph(summary(sweep))})
}

func failedDefinitions(sweep store.Sweep) warningGroup {
	group := warningGroup{heading: "Could not be built"}
	for _, subject := range sweep.Subjects {
		for _, d := range subject.Definitions {
			if d.Problem != "" && subject.Verdict != "" {
				group.notes = append(group.notes, note{Message: d.Label + ": " + d.Problem})
			}
		}
	}
	return group.first(fewNotes)
}

func contestBlocks(sweep store.Sweep) []block {
	blocks := []block{{Facts: differences(sweep)}}
	for _, subject := range sweep.Subjects {
		answer := contestAnswer(sweep, subject, true)
		blocks = append(blocks, block{Heading: answer.Title}, block{Table: answer.Table}, block{Facts: answer.Facts})
		if len(subject.Runbook) > 0 {
			blocks = append(blocks, block{Code: &code{"sql", script(0, subject)}})
		}
	}
	return blocks
}

// addContest adds the sections that follow the answer.
func (d *Document) addContest(sweep store.Sweep) {
	var recalls, sizes, lookups []block
	for _, subject := range sweep.Subjects {
		recalls, sizes = append(recalls, recallScatter(subject)...), append(sizes, sizeScatter(subject)...)
		for _, t := range lookupTables(subject) {
			lookups = append(lookups, block{Heading: t.Corner}, block{Table: &table{Columns: t.Columns, Align: t.Align, Rows: t.Rows}})
		}
	}
	d.add(section{ID: "recall", Heading: "Recall against query time", Blocks: recalls, Drawn: true}, block{Aside: recallLegend})
	d.add(section{ID: "sizes", Heading: "Size against build time", Blocks: sizes, Drawn: true})
	d.add(section{ID: "queries", Heading: "Queries", Blocks: lookups, Folded: true}, block{Aside: lookupsLegend})
}
