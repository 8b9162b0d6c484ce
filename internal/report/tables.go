package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// table is what all formats lay out. Each row has a label, and then the columns.
type table struct {
	Corner  string
	Columns []string
	// Align has an l or an r for each column.
	Align string
	Rows  []row
	// In text, the first column may be cut if the table OpensWithProse, and one Beneath it has the same labels.
	OpensWithProse bool
	Beneath        *table
}

type row struct {
	Label           string
	Picked, Current bool
	Cells           []string
	// Low and High are the ends of a time's interval, which text draws as a bar.
	Low, High float64
}

// Marks are the row's roles in words.
func (r row) Marks() string {
	var marks []string
	if r.Picked {
		marks = append(marks, "pick")
	}
	if r.Current {
		marks = append(marks, "current")
	}
	return strings.Join(marks, ", ")
}

// Left reports whether a column is aligned to the left.
func (t table) Left(column int) bool { return t.Align[column] == 'l' }

// timesTable leaves out the candidates that a sampled sweep only forecasts.
func timesTable(candidates []store.Candidate, pick string) table {
	t := table{Columns: []string{"seconds", "interval", "conf.", "ratio", "n"}, Align: "rrrrl"}
	base := 1.0
	if at := slices.IndexFunc(candidates, func(c store.Candidate) bool { return c.Label == pick && c.VsFastest != nil }); at >= 0 {
		base = *candidates[at].VsFastest
	}
	for _, c := range candidates {
		if c.State == "forecast" {
			continue
		}
		r := row{Label: c.Label, Picked: c.Label == pick, Current: c.Baseline, Cells: []string{text.Unknown, withoutResult(c)}}
		if c.N > 0 {
			r.Low, r.High = *cmp.Or(c.LowSeconds, c.MedianSeconds), *cmp.Or(c.HighSeconds, c.MedianSeconds)
			r.Cells = []string{text.Seconds(*c.MedianSeconds), interval(c.LowSeconds, c.HighSeconds),
				text.Maybe(c.Coverage, func(share float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*share)) }),
				ratio(c, base), strconv.FormatInt(c.N, 10) + strings.Repeat("*", int(min(1, c.Outliers)))}
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

func evidenceTable(candidates []store.Candidate, pick string) table {
	t := table{Columns: []string{"workers", "spilled", "runs", "passes", "temp", "WAL", "index", "CPU s"}, Align: "rrrrrrrr"}
	for _, c := range candidates {
		if c.N > 0 {
			t.Rows = append(t.Rows, row{Label: c.Label, Picked: c.Label == pick, Current: c.Baseline, Cells: []string{
				text.Maybe(c.WorkersLaunched, text.Count), spilled(c), text.Maybe(c.SortRuns, text.Count), text.Maybe(c.MergePasses, text.Count),
				text.Maybe(c.TempBytes, text.Bytes), text.Maybe(c.WALBytes, text.Bytes), text.Maybe(c.IndexBytes, text.Bytes), text.Maybe(c.CPUSeconds, hundredths)}})
		}
	}
	return t
}

// samplesTable is all of a subject's samples in short.
func samplesTable(subject store.Subject) table {
	t := table{Columns: []string{"rows", "seconds", "n", "workers", "spilled", "runs", "passes", "temp", "index"}, Align: "rrrrrrrrr"}
	for _, sample := range subject.Samples {
		for _, c := range sample.Candidates {
			t.Rows = append(t.Rows, row{Label: c.Label, Cells: []string{
				text.Count(sample.TableRows), text.Maybe(c.MedianSeconds, text.Seconds), text.Count(c.N), text.Maybe(c.WorkersLaunched, text.Count), spilled(c),
				text.Maybe(c.SortRuns, text.Count), text.Maybe(c.MergePasses, text.Count), text.Maybe(c.TempBytes, text.Bytes), text.Maybe(c.IndexBytes, text.Bytes)}})
		}
	}
	return t
}

func forecastTable(subject store.Subject, forecasts []store.Forecast) table {
	shortest := math.Inf(1)
	for _, f := range forecasts {
		shortest = min(shortest, *cmp.Or(f.Seconds, &shortest))
	}
	unit, size := text.Unit(shortest)
	scaled := func(seconds *float64) *float64 {
		if seconds == nil {
			return nil
		}
		return new(*seconds / size)
	}
	t := table{Columns: []string{map[string]string{"s": "seconds", "min": "minutes", "h": "hours"}[unit], "range", "measured", "workers", "passes", "temp", "WAL", "index", "fits at"}, Align: "rrrrrrrrr"}
	for _, f := range forecasts {
		current := slices.ContainsFunc(subject.Candidates, func(c store.Candidate) bool { return c.Baseline && c.Label == f.Label })
		// At the subject's own size the finalists may have overruled the forecast.
		picked := f.Picked
		if f.TableRows == subject.TableRows {
			picked = f.Label == subject.Pick
		}
		t.Rows = append(t.Rows, row{Label: f.Label, Picked: picked, Current: current, Cells: []string{
			text.Maybe(scaled(f.Seconds), text.Seconds), interval(scaled(f.LowSeconds), scaled(f.HighSeconds)), text.Maybe(scaled(f.MeasuredSeconds), text.Seconds),
			text.Maybe(f.Workers, text.Count), text.Maybe(f.MergePasses, text.Count),
			text.Maybe(f.TempBytes, text.Bytes), text.Maybe(f.WALBytes, text.Bytes), text.Maybe(f.IndexBytes, text.Bytes),
			text.Maybe(f.NoSpillKB, memory)}})
	}
	if !slices.ContainsFunc(forecasts, func(f store.Forecast) bool { return f.MeasuredSeconds != nil }) {
		t = t.without(slices.Index(t.Columns, "measured"))
	}
	return t
}

func (t table) without(column int) table {
	t.Columns, t.Align = slices.Delete(t.Columns, column, column+1), t.Align[:column]+t.Align[column+1:]
	for i, r := range t.Rows {
		t.Rows[i].Cells = slices.Delete(r.Cells, column, column+1)
	}
	return t
}

func settingsTable(sweep store.Sweep) table {
	t := table{Corner: "setting", Columns: []string{"the server's value"}, Align: "l"}
	for _, name := range slices.Sorted(maps.Keys(sweep.ServerSettings)) {
		if value := sweep.ServerSettings[name]; value != "" {
			t.Rows = append(t.Rows, row{Label: name, Cells: []string{value}})
		}
	}
	return t
}

func withoutResult(c store.Candidate) string {
	if c.State == "active" {
		return "no trial"
	}
	return spaced(c.State) + "; see the warnings"
}

func hundredths(value float64) string { return fmt.Sprintf("%.2f", value) }

func memory(kb int64) string { return text.Bytes(kb * 1024) }

func interval(low, high *float64) string {
	if low == nil || high == nil {
		return text.Unknown
	}
	return text.Seconds(*low) + " to " + text.Seconds(*high)
}

func ratio(c store.Candidate, base float64) string {
	if c.State == "failed" || c.State == "set_aside" {
		return "failed"
	}
	return text.Maybe(c.VsFastest, func(own float64) string { return hundredths(own / base) })
}

func spilled(c store.Candidate) string {
	if c.GraphFullAt != nil {
		return "at row " + text.Count(*c.GraphFullAt)
	}
	return text.Maybe(c.Spilled, yesOrNo)
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
