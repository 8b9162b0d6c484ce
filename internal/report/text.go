package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	columns  = 100
	barWidth = 26
	// labelWidth is that of a fact's longest label.
	labelWidth = len("No script ")
	marksKey   = "> is the pick and = the server's current setting. "
	barsKey    = "A bar is solid up to the interval, and shaded within it. "
)

// text is the document for a terminal, without its pictures.
func (d Document) text(unfolded bool) string {
	var out strings.Builder
	afterList := false
	for _, s := range d.Sections {
		if s.Drawn || s.Folded && !unfolded {
			continue
		}
		if out.Len() > 0 && (!s.Joined || !afterList && !d.isTight) {
			out.WriteString("\n")
		}
		out.WriteString(s.text())
		afterList = len(s.Blocks[len(s.Blocks)-1].Notes) > 0 && s.Legend == ""
	}
	return out.String()
}

func (s section) text() string {
	var out strings.Builder
	margin := ""
	if !s.Bare {
		out.WriteString(s.Heading + "\n")
		margin = "  "
	}
	indent := margin
	for _, b := range s.Blocks {
		if b.Apart && out.Len() > 0 {
			out.WriteString("\n")
		}
		switch {
		case b.Heading != "":
			out.WriteString(text.Wrap(b.Heading, margin, margin+"  ", columns))
			indent = margin + "  "
		case b.Paragraph != "":
			out.WriteString(text.Wrap(b.Paragraph, indent, cmp.Or(indent, "  "), columns))
		case b.Facts != nil:
			out.WriteString(factsText(b.Facts))
			indent = margin
		case b.Command != nil:
			out.WriteString("  " + text.Pad(b.Command.Label, labelWidth, true) + text.Clean(b.Command.Words) + "\n")
		case b.Notes != nil:
			out.WriteString(list(b.Notes))
		case b.Table != nil:
			out.WriteString(b.Table.text())
		case b.Code != nil:
			out.WriteString(b.Code.indented(indent + "  "))
		}
	}
	if s.Legend != "" {
		out.WriteString("\n" + paragraph(s.Key+s.Legend))
	}
	return out.String()
}

func paragraph(words string) string { return text.Wrap(words, "", "  ", columns) }

func factsText(facts []fact) (out string) {
	for _, f := range facts {
		out += text.Wrap(f.Words, "  "+text.Pad(f.Label, labelWidth, true), strings.Repeat(" ", 2+labelWidth), columns)
	}
	return out
}

func list(notes []note) (out string) {
	for _, n := range notes {
		out += text.Wrap(n.Message+" "+n.Hint, "  - ", "    ", columns)
		if n.Query != "" {
			out += layOutSQL(n.Query, "      ")
		}
	}
	return out
}

// text fits a table that is too wide by cutting its prose, or else by numbers in place of its labels.
func (t table) text() string {
	out := t.aligned(func(r row) row { return r })
	excess := 0
	for line := range strings.SplitSeq(out, "\n") {
		excess = max(excess, text.Width(line)-columns)
	}
	if excess == 0 {
		return out
	}
	if t.OpensWithProse {
		longest := slices.MaxFunc(t.Rows, func(a, b row) int { return text.Width(a.Cells[0]) - text.Width(b.Cells[0]) }).Cells[0]
		return t.aligned(func(r row) row {
			r.Cells = append([]string{text.Shorten(r.Cells[0], max(24, text.Width(longest)-excess))}, r.Cells[1:]...)
			return r
		})
	}
	numbers, footnotes := map[string]string{}, ""
	out = t.aligned(func(r row) row {
		if numbers[r.Label] == "" {
			numbers[r.Label] = fmt.Sprintf("[%d]", len(numbers)+1)
			footnotes += text.Wrap(r.Label, "  "+numbers[r.Label]+" ", "      ", columns)
		}
		r.Label = numbers[r.Label]
		return r
	})
	return out + footnotes
}

func (t table) aligned(fitted func(row) row) string {
	t = t.withBars()
	lines := [][]string{append([]string{"", ""}, t.Columns...)}
	for _, r := range t.Rows {
		mark := ""
		if r = fitted(r); r.Picked {
			mark += ">"
		}
		if r.Current {
			mark += "="
		}
		lines = append(lines, append([]string{fmt.Sprintf("%2s", mark), r.Label}, r.Cells...))
	}
	out := "\n" + text.Table("", "rl"+t.Align, lines)
	if t.Beneath != nil {
		out += t.Beneath.aligned(fitted)
	}
	return out
}

// withBars puts a bar after each time. Bars start at zero, so that their lengths compare as the times do.
func (t table) withBars() table {
	longest := 0.0
	for _, r := range t.Rows {
		longest = max(longest, r.High)
	}
	if longest == 0 {
		return t
	}
	cells := func(seconds float64) int { return max(1, int(math.Round(seconds/longest*barWidth))) }
	afterTime := func(cells []string, cell string) []string { return slices.Insert(slices.Clone(cells), 1, cell) }
	t.Columns, t.Align, t.Rows = afterTime(t.Columns, ""), t.Align[:1]+"l"+t.Align[1:], slices.Clone(t.Rows)
	for i, r := range t.Rows {
		if r.High > 0 {
			t.Rows[i].Cells = afterTime(r.Cells, strings.Repeat("█", cells(r.Low))+strings.Repeat("░", cells(r.High)-cells(r.Low)))
		}
	}
	return t
}
