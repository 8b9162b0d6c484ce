package report

import (
	"cmp"
	"slices"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const phasesLegend = "Each bar is the median time. For a sort, scan includes writing sorted runs, and write includes the final merge; " +
	"the server gives them to a hundredth of a second."

// phaseChart has a bar for each candidate, in parts that are numbered as its Names are.
type phaseChart struct {
	Names []string
	Bars  []phaseBar
}

type phaseBar struct {
	Label, Seconds string
	Picked         bool
	Parts          []phasePart
}

type phasePart struct {
	Style int
	// Width is in percent of the longest bar.
	Width float64
	Title string
}

// sortPhases come first and in this order. Other builds have the server's names for theirs.
var sortPhases = []string{"scan", "sort", "write", "validate"}

// phasesOf returns nil if no candidate has phases.
func phasesOf(candidates []store.Candidate, pick string) *phaseChart {
	chart, longest := &phaseChart{}, 0.0
	for _, c := range candidates {
		for name := range c.Phases {
			chart.Names, longest = append(chart.Names, name), max(longest, *c.MedianSeconds)
		}
	}
	if len(chart.Names) == 0 {
		return nil
	}
	rank := func(name string) uint { return uint(slices.Index(sortPhases, name)) }
	slices.SortFunc(chart.Names, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	chart.Names = append(slices.Compact(chart.Names), "other")

	for _, c := range candidates {
		if c.Phases == nil {
			continue
		}
		bar, left := phaseBar{Label: c.Label, Seconds: text.Seconds(*c.MedianSeconds), Picked: c.Label == pick}, *c.MedianSeconds
		for i, name := range chart.Names {
			// Rounded phases can add up to more than the whole.
			seconds := min(left, c.Phases[name])
			if i == len(chart.Names)-1 {
				seconds = left
			}
			if left -= seconds; seconds > 0 {
				bar.Parts = append(bar.Parts, phasePart{chart.Style(i), hundredth(100 * seconds / longest), name + ": " + text.Seconds(seconds) + " s"})
			}
		}
		chart.Bars = append(chart.Bars, bar)
	}
	return chart
}

// Style is the pattern of the i-th name. The last name, for the time in no phase, always has the same one.
func (c phaseChart) Style(i int) int {
	const patterns = 5
	if i == len(c.Names)-1 {
		return patterns
	}
	return i % patterns
}
