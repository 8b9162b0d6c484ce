package report

import (
	"fmt"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const lanesLegend = "A lane is one job, and a bar one build. Dark bars decide the end, and a dashed edge marks a rough figure."

// laneChart has its places in percent of the time axis.
type laneChart struct {
	Unit  string
	Ticks []tick
	Lanes []lane
}

type lane struct {
	Number int
	Bars   []laneBar
}

type laneBar struct {
	Subject, Title      string
	Left, Width         float64
	IsDecisive, IsRough bool
}

// HasRoom reports whether some letters of its name would fit.
func (b laneBar) HasRoom() bool { return b.Width >= 4 }

func lanesOf(s *store.Schedule) *laneChart {
	if s == nil || len(s.Builds) == 0 {
		return nil
	}
	unit, size := text.Unit(s.Chosen.Seconds)
	fromTop, ticks := timeAxis(max(0.001, s.Chosen.Seconds) / size)
	place := func(seconds float64) float64 { return hundredth(100 - fromTop(seconds/size)) }
	chart := &laneChart{Unit: unit}
	for _, t := range ticks {
		chart.Ticks = append(chart.Ticks, tick{hundredth(100 - t.At), t.Label})
	}
	for _, b := range s.Builds {
		for len(chart.Lanes) < b.Lane {
			chart.Lanes = append(chart.Lanes, lane{Number: len(chart.Lanes) + 1})
		}
		own := &chart.Lanes[b.Lane-1]
		own.Bars = append(own.Bars, laneBar{
			Subject:    b.Subject,
			Title:      fmt.Sprintf("%s: from %s to %s (%s)", b.Subject, text.Span(b.StartsAtSeconds), text.Span(b.EndsAtSeconds), b.Basis),
			Left:       place(b.StartsAtSeconds),
			Width:      hundredth(place(b.EndsAtSeconds) - place(b.StartsAtSeconds)),
			IsDecisive: b.IsDecisive,
			IsRough:    b.Basis == "rough",
		})
	}
	return chart
}
