package report

import (
	"fmt"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// speed says in one line which server the times are for.
func speed(sweep store.Sweep) []fact {
	ratio := 1.0
	if sweep.SpeedRatio != nil {
		ratio = *sweep.SpeedRatio
	}
	var words string
	switch {
	case sweep.SourceVersion == "" && sweep.SpeedRatio == nil:
		return nil
	case sweep.SourceVersion == "":
		words = fmt.Sprintf("The times are scaled by %.2f, as earlier real builds there suggest.", ratio)
	case sweep.SpeedRatio == nil:
		words = "The times are the target's. The source's speed is not known."
	case ratio == 1:
		words = "The times are for the source, which is as fast as the target."
	default:
		words = fmt.Sprintf("The times are for the source: %.2f times the target's, by its speed and watched builds.", ratio)
	}
	return []fact{{"Measured", words}}
}

// realBuilds sets the last few that were watched against their forecasts.
func (w writer) realBuilds() (facts []fact) {
	few := 5
	if w.isBrief() {
		few = 1
	}
	for _, build := range w.RealBuilds[max(0, len(w.RealBuilds)-few):] {
		words := build.Subject + " took " + text.Maybe(build.Seconds, text.Span)
		switch {
		case build.Seconds == nil:
			words = build.Subject + " ended unseen"
		case build.IsValid != nil && !*build.IsValid:
			words = build.Subject + " failed after " + text.Span(*build.Seconds)
		}
		facts = append(facts, fact{"Real", words + waitAndForecast(build.WaitedSeconds, build.ForecastSeconds) + "."})
	}
	if more := len(w.RealBuilds) - few; more > 0 && !w.isBrief() {
		facts = append(facts, fact{"Real", fmt.Sprintf("%d more are in pgdyno.real_builds.", more)})
	}
	return facts
}

// waitAndForecast follows the time that a real statement took.
func waitAndForecast(waitedSeconds float64, forecastSeconds *float64) (words string) {
	if waitedSeconds > 0 {
		words += ", of which it waited " + text.Span(waitedSeconds)
	}
	if forecastSeconds != nil {
		words += "; the forecast was " + text.Span(*forecastSeconds)
	}
	return words
}
