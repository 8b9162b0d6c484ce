package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const comparisonLegend = "The ratio is B's time over A's. The sweeps did not share rounds, so B counts as faster or slower only if the intervals lie " +
	"further apart than the tolerance, after three trials or more. A ~ marks a forecast."

// OfComparison is the document for two sweeps.
func OfComparison(c store.Comparison) Document {
	d := Document{Title: "pgdyno: " + c.A.Name + " and " + c.B.Name}
	var differences []note
	same := func(value string) string { return value }
	for _, in := range c.Differences {
		differences = append(differences, note{Message: fmt.Sprintf("%s: %s in A, %s in B", in.What, text.Maybe(in.AValue, same), text.Maybe(in.BValue, same))})
	}
	d.add(section{ID: "recommendation", Heading: "Recommendations"}, block{Notes: picks(c)})
	d.add(section{ID: "differences", Heading: "What differs"}, block{Paragraph: describeSides(c)}, block{Notes: differences})
	d.add(section{ID: "chart", Heading: "Time against memory", Legend: plotLegend, Drawn: true}, plots(append(sweepLines(c.A, "A"), sweepLines(c.B, "B")...))...)
	d.add(section{ID: "times", Heading: "Times", Legend: comparisonLegend, Bare: true}, pairTables(c.Pairs)...)
	d.add(section{ID: "warnings", Heading: "Warnings"}, block{Notes: bothWarnings(c)})
	d.add(section{ID: "server", Heading: "Servers", Folded: true}, block{Notes: []note{{Message: summary(c.A)}, {Message: summary(c.B)}}})
	return d
}

// ComparisonText is that document for a terminal.
func ComparisonText(c store.Comparison, details bool) string { return OfComparison(c).text(details) }

// pairTables has a table for each subject.
func pairTables(pairs []store.Pair) (blocks []block) {
	side := func(seconds *float64, forecast bool) string {
		if forecast {
			return "~" + text.Maybe(seconds, text.Seconds)
		}
		return text.Maybe(seconds, text.Seconds)
	}
	var t *table
	for i, p := range pairs {
		if i == 0 || pairs[i-1].Subject != p.Subject {
			t = &table{Columns: []string{"A seconds", "interval", "B seconds", "interval", "ratio", "B is", "A size", "B size"}, Align: "rrrrrlrr"}
			blocks = append(blocks, block{Heading: p.Subject, Apart: true}, block{Table: t})
		}
		t.Rows = append(t.Rows, row{Label: p.Label, Cells: []string{
			side(p.ASeconds, p.AIsForecast), interval(p.ALowSeconds, p.AHighSeconds), side(p.BSeconds, p.BIsForecast), interval(p.BLowSeconds, p.BHighSeconds),
			text.Maybe(p.Ratio, hundredths), strings.Replace(p.Verdict, "no_difference", "the same", 1),
			text.Maybe(p.AIndexBytes, text.Bytes), text.Maybe(p.BIndexBytes, text.Bytes)}})
	}
	return blocks
}

func describeSides(c store.Comparison) string {
	side := func(letter string, sweep store.Sweep) string {
		words := fmt.Sprintf("%s is %s", letter, sweep.Name)
		if sweep.ServerVersion != "" {
			words += " on PostgreSQL " + sweep.ServerVersion
		}
		if sweep.State != "done" {
			words += " (" + sweep.State + ")"
		}
		return words + "."
	}
	words := side("A", c.A) + " " + side("B", c.B)
	if len(c.Differences) == 0 {
		return words + " Their servers and data are alike, as far as SQL can see."
	}
	return words + " Apart from hardware, which SQL cannot see, they differ in:"
}

func picks(c store.Comparison) (notes []note) {
	for i, sweep := range []store.Sweep{c.A, c.B} {
		for _, subject := range sweep.Subjects {
			notes = append(notes, note{Message: "AB"[i:i+1] + ", " + headline(subject)})
		}
	}
	return notes
}

func bothWarnings(c store.Comparison) (notes []note) {
	a, b := warnings(c.A), warnings(c.B)
	for _, n := range a {
		if !slices.Contains(b, n) {
			n.Message = "A: " + n.Message
		}
		notes = append(notes, n)
	}
	for _, n := range b {
		if !slices.Contains(a, n) {
			n.Message = "B: " + n.Message
			notes = append(notes, n)
		}
	}
	return notes
}
