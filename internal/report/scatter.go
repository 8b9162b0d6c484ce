package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const recallLegend = "A shape is one value of the search setting. " +
	"A dashed line is from a sample: its recall is the forecast for all rows, but its time is the sample's, which is shorter."

// spot is a point of a scatter, in the units of its axes.
type spot struct {
	title    string
	x, y     float64
	isPicked bool
}

// trace is the spots of one definition.
type trace struct {
	definition store.Definition
	spots      []spot
}

func recallScatter(subject store.Subject) []block {
	var traces []trace
	for _, d := range subject.Definitions {
		t := trace{definition: d}
		for _, s := range d.Searches {
			title := fmt.Sprintf("%s, %s: %s in %s", d.Label, s.Search, text.Recall(*s.ExpectedRecall), lookupTime(s))
			t.spots = append(t.spots, spot{title, s.MedianMS, *s.ExpectedRecall, s.Picked})
		}
		if len(t.spots) > 0 {
			traces = append(traces, t)
		}
	}
	return scatters(plot{Title: subject.Name, XName: "query time in ms", YName: "recall"}, traces, recallAxis)
}

func sizeScatter(subject store.Subject) []block {
	var traces []trace
	for _, d := range subject.Definitions {
		if d.Seconds != nil && !d.BuildsNothing {
			title := fmt.Sprintf("%s: %s in %s", d.Label, text.Bytes(*d.IndexBytes), text.Span(*d.Seconds))
			traces = append(traces, trace{d, []spot{{title, *d.Seconds, float64(*d.IndexBytes) / (1 << 20), d.Picked}}})
		}
	}
	return scatters(plot{Title: subject.Name, XName: "build time in seconds", YName: "MB"}, traces,
		func(_, most float64) (func(float64) float64, []tick) { return timeAxis(most) })
}

// recallAxis ends at 1, and starts just below the least.
func recallAxis(least, _ float64) (place func(recall float64) float64, ticks []tick) {
	step, steps := evenSteps(max(0.004, 1-least))
	place = func(recall float64) float64 { return hundredth(100 * (1 - recall) / (steps * step)) }
	for i := 0.0; i <= steps; i++ {
		ticks = append(ticks, tick{place(1 - i*step), tickLabel(1-i*step, step)})
	}
	return place, ticks
}

// scatters has as many pictures as it takes to give each trace a shape of its own, all with the same axes.
func scatters(frame plot, traces []trace, yAxis func(least, most float64) (func(float64) float64, []tick)) (blocks []block) {
	mostX, leastY, mostY := 0.001, math.Inf(1), 0.001
	for _, t := range traces {
		for _, s := range t.spots {
			mostX, leastY, mostY = max(mostX, s.x), min(leastY, s.y), max(mostY, s.y)
		}
	}
	fromRight, xTicks := timeAxis(mostX)
	for _, t := range xTicks {
		frame.XTicks = append(frame.XTicks, tick{hundredth(100 - t.At), t.Label})
	}
	y, yTicks := yAxis(leastY, mostY)
	frame.YTicks, frame.Description, frame.IsScatter = yTicks, frame.YName+" against "+frame.XName, true

	for some := range slices.Chunk(traces, len(shapes)) {
		p := frame
		for i, t := range some {
			s := series{Name: t.definition.Label, Shape: shapes[i], Style: i}
			for j, at := range t.spots {
				s.Points = append(s.Points, point{Subject: t.definition.Subject, Label: t.definition.Label, Title: at.title,
					X: hundredth(100 - fromRight(at.x)), Y: y(at.y), Forecast: t.definition.IsForecast, Picked: at.isPicked})
				if j > 0 {
					s.Points[j].From = new(s.Points[j-1])
				}
			}
			p.Series = append(p.Series, s)
		}
		blocks = append(blocks, block{Plot: &p})
	}
	return blocks
}
