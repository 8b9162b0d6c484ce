package report

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// definitionsAnswer has all the definitions or, in short, the first, the pick and those that nothing beats.
func (w writer) definitionsAnswer(subject store.Subject) []block {
	if subject.Verdict == "" {
		return summed(describe(subject), table{}, []fact{{"No answer", whyNoScript(w.Sweep, subject)}})
	}
	shown := subject.Definitions
	if w.isShort() && slices.ContainsFunc(shown, func(d store.Definition) bool { return d.Picked }) {
		shown = slices.DeleteFunc(slices.Clone(shown), func(d store.Definition) bool {
			return d.Label != subject.Definitions[0].Label && !d.Picked && !d.IsUnbeaten
		})
	}
	facts := []fact{{"Index", w.advice(subject)}}
	if subject.Source != "" && subject.Total != nil {
		facts = append(facts, costs(*subject.Total, subject.IsForecast)...)
	}
	if legend := definitionsLegend(shown, len(subject.Definitions)); legend != "" {
		facts = append(facts, fact{"Legend", legend})
	}
	return summed(describe(subject), definitionsTable(shown), facts)
}

func countIndexes(subject store.Subject) (count int) {
	for _, d := range subject.Definitions {
		if !d.BuildsNothing {
			count++
		}
	}
	return count
}

func definitionsLegend(shown []store.Definition, all int) string {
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
		queries, hasSearch = max(queries, len(d.Queries)), hasSearch || d.Recall != nil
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
			cells = append(cells, searchCells(d, forecast, sampled)...)
		case queries > fewQueries:
			cells = append(cells, text.Milliseconds(*d.QueryMS)+sampled)
		default:
			for _, query := range d.Queries {
				cells = append(cells, queryCell(d, query))
			}
		}
		t.Rows = append(t.Rows, row{Label: d.Label, Picked: d.Picked, Cells: cells})
	}
	return t
}

func searchCells(d store.Definition, forecast, sampled string) []string {
	if !d.BuildsNothing && !slices.ContainsFunc(d.Searches, func(s store.Lookup) bool { return s.UsedIndex }) {
		return []string{text.Unknown, "not used"}
	}
	return []string{forecast + text.Recall(*d.Recall), text.Milliseconds(*d.QueryMS) + sampled, briefSearch(d.Search)}
}

// briefSearch has an iterative scan by its value alone, to fit a table.
func briefSearch(search string) string {
	return cmp.Or(iterativeScan.ReplaceAllString(search, ""), "exact")
}

var iterativeScan = regexp.MustCompile(`\w+\.iterative_scan = `)

// An index costs a write whether or not its plan uses it. Only a read has buffers.
func queryCell(d store.Definition, query store.Lookup) string {
	if !query.UsedIndex && !d.BuildsNothing && query.Buffers != nil {
		return "not used"
	}
	return lookupTime(query)
}

func lookupTime(l store.Lookup) string {
	time := text.Milliseconds(l.MedianMS)
	if l.TimedOut {
		time = "over " + text.Span(l.MedianMS/1000)
	}
	if l.Share < 1 {
		time += "*"
	}
	return time
}

const lookupsLegend = "A query's time is for planning and running it, with a warm cache. A write's figures are for one run. A * marks the time on a sample."

// lookupTables has one for each query and one for the searches.
func lookupTables(subject store.Subject) (blocks []block) {
	searches := table{Columns: []string{"with", "recall", "on all rows", "time", "buffers"}, Align: "lrrrr"}
	var queries []*table
	for _, d := range subject.Definitions {
		for _, s := range d.Searches {
			if !s.UsedIndex && !d.BuildsNothing {
				s.Search = "not used"
			}
			searches.Rows = append(searches.Rows, row{Label: d.Label, Picked: s.Picked, Cells: []string{
				briefSearch(s.Search), text.Recall(*s.Recall), text.Recall(*s.ExpectedRecall), lookupTime(s), text.Maybe(s.Buffers, text.Count)}})
		}
		for i, query := range d.Queries {
			if i == len(queries) {
				queries = append(queries, &table{Columns: []string{"used", "time", "rows", "buffers", "WAL", "HOT", "other indexes"}, Align: "rrrrrrl"})
				blocks = append(blocks, block{Heading: fmt.Sprintf("Query %d: %s", query.QueryNumber, query.Query), Apart: true}, block{Table: queries[i]})
			}
			queries[i].Rows = append(queries[i].Rows, row{Label: d.Label, Picked: query.Picked,
				Cells: []string{yesOrNo(query.UsedIndex), lookupTime(query),
					text.Maybe(query.RowsReturned, func(rows float64) string { return text.Count(int64(math.Round(rows))) }),
					text.Maybe(query.Buffers, text.Count), text.Maybe(query.WALBytes, text.Bytes),
					text.Maybe(query.HotShare, func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }),
					strings.Join(query.PresentIndexes, ", ")}})
		}
	}
	return append(blocks, titled("Searches for the nearest neighbours", searches)...)
}

func failedDefinitions(sweep store.Sweep) (notes []note) {
	for _, subject := range sweep.Subjects {
		for _, d := range subject.Definitions {
			if d.Problem != "" && subject.Verdict != "" {
				notes = append(notes, note{Message: d.Label + ": " + d.Problem})
			}
		}
	}
	return notes
}
