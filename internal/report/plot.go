package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pgdyno/pgdyno/internal/text"
)

const plotLegend = "A dot is a trial, a shape the median and a band its interval. Dashes are a forecast with its range. " +
	"Lines that share a memory value are set a little apart."

// Places are in percent of the drawing area, so that it can have any size while its text keeps one.
type plot struct {
	Title, Description string
	XName, YName       string
	// IsScatter says that both axes are linear.
	IsScatter      bool
	XTicks, YTicks []tick
	Series         []series
}

type tick struct {
	At    float64
	Label string
}

type series struct {
	Name, Shape string
	Style       int
	Points      []point
}

type point struct {
	Subject, Label, Title    string
	X, Y, Low, High          float64
	Ranged, Forecast, Picked bool
	// From is the point before it on the line.
	From *point
	Dots []dot
}

type dot struct {
	Attempt int64
	Y       float64
	Title   string
}

// shapes tell lines apart where colours cannot: a circle, a square, two triangles, a diamond and a cross.
var shapes = []string{"M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0", "M-5.5-5.5h11v11h-11z", "M0-7.5 7 5H-7z", "M0-7.5 7.5 0 0 7.5-7.5 0z", "M0 7.5 7-5H-7z", "M-6-6 6 6M6-6-6 6"}

func hundredth(value float64) float64 { return math.Round(value*100) / 100 }

func newPlot(lines []line) *plot {
	least, most, longest := math.Inf(1), 0.0, 0.0
	title, names := names(lines)
	for _, l := range lines {
		least, most = min(least, float64(l.marks[0].memoryKB)), max(most, float64(l.marks[len(l.marks)-1].memoryKB))
		longest = max(longest, l.longest())
	}
	x, xTicks := memoryAxis(least, most)
	y, yTicks := timeAxis(longest)
	p := &plot{Title: title, Description: "Seconds against maintenance_work_mem for " + strings.Join(names, "; "),
		XName: "maintenance_work_mem (log scale)", YName: "seconds", XTicks: xTicks, YTicks: yTicks}
	apart := min(1, 3/float64(len(lines)))
	if least == most {
		apart = 80 / float64(len(lines))
	}

	for i, l := range lines {
		s := series{Name: names[i], Shape: shapes[i], Style: i}
		for j, m := range l.marks {
			at := point{Subject: m.subject, Label: m.label, Title: fmt.Sprintf("%s, %s: %s s", m.subject, m.label, text.Seconds(m.seconds)),
				X: hundredth(x(float64(m.memoryKB)) + apart*(float64(i)-float64(len(lines)-1)/2)), Y: y(m.seconds), Forecast: m.forecast, Picked: m.picked}
			if m.low != nil {
				at.Ranged, at.Low, at.High = true, y(*m.low), y(*m.high)
				at.Title += " (" + interval(m.low, m.high) + ")"
			}
			if j > 0 {
				at.From = new(s.Points[j-1])
			}
			for _, trial := range m.trials {
				title := fmt.Sprintf("%s, round %d: %s s", m.label, trial.Round, text.Seconds(trial.Seconds))
				if trial.Outlier {
					title += ", an outlier"
				}
				at.Dots = append(at.Dots, dot{trial.Attempt, y(trial.Seconds), title})
			}
			s.Points = append(s.Points, at)
		}
		p.Series = append(p.Series, s)
	}
	return p
}

// memoryAxis is logarithmic, with at most seven powers of two as its ticks.
func memoryAxis(leastKB, mostKB float64) (place func(kb float64) float64, ticks []tick) {
	first, last := math.Floor(math.Log2(leastKB)), math.Ceil(math.Log2(mostKB))
	place = func(kb float64) float64 { return hundredth(6 + 88*(math.Log2(kb)-first)/(last-first)) }
	if leastKB == mostKB {
		return func(float64) float64 { return 50 }, []tick{{50, memory(int64(leastKB))}}
	}
	for power := first; power <= last; power += math.Ceil((last - first) / 6) {
		kb := math.Exp2(power)
		ticks = append(ticks, tick{place(kb), memory(int64(kb))})
	}
	return place, ticks
}

// evenSteps are about five that together reach a little past most.
func evenSteps(most float64) (step, steps float64) {
	step = math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if most/step > 6 {
			step *= factor
		}
	}
	return step, math.Ceil(1.04 * most / step)
}

func tickLabel(value, step float64) string {
	return strconv.FormatFloat(value, 'f', max(0, int(-math.Floor(math.Log10(step)+1e-9))), 64)
}

// timeAxis starts at zero, so that a small difference looks small.
func timeAxis(longest float64) (place func(seconds float64) float64, ticks []tick) {
	step, steps := evenSteps(longest)
	place = func(seconds float64) float64 { return hundredth(100 - 100*seconds/(steps*step)) }
	for i := 0.0; i <= steps; i++ {
		ticks = append(ticks, tick{place(i * step), tickLabel(i*step, step)})
	}
	return place, ticks
}
