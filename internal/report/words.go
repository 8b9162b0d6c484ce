// Package report draws what the store says of a sweep, in each format. It decides nothing.
package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	timesLegend = "The interval holds the true median with the stated confidence. The ratio is to the median of the pick, or of the fastest. The advice " +
		"compares within rounds, which cancels the machine's drift, and pools candidates that do the same build. A * marks outliers, which are kept."
	forecastLegend = "A forecast comes from a model fitted to the trials, and its range is meant to hold the real time nine times in ten. " +
		"\"fits at\" is the memory at which the build no longer spills, with a margin; a parallel sort writes temp files even then."
)

func spaced(name string) string { return strings.ReplaceAll(name, "_", " ") }

func plural(count int, noun string) string {
	switch {
	case count == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "x"):
		noun += "e"
	}
	return text.Count(int64(count)) + " " + noun + "s"
}

func indexes(count int) string { return plural(count, "index") }

// someOf names the first few.
func someOf(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %s more", strings.Join(names[:most], ", "), text.Count(int64(len(names)-most)))
	}
	return strings.Join(names, ", ")
}

func recommendationHeading(sweep store.Sweep) string {
	if sweep.State == "done" {
		return "Recommendation"
	}
	return "Recommendation so far (" + sweep.State + ")"
}

func failure(sweep store.Sweep) string {
	if sweep.Error == "" {
		return ""
	}
	return strings.TrimSpace("The sweep failed: " + sweep.Error + ". " + sweep.Hint)
}

func headline(subject store.Subject) string {
	if subject.Seconds == nil {
		return subject.Name + ": none"
	}
	time := "builds in " + text.Seconds(*subject.Seconds) + " s"
	// The current settings can be the pick without having been tried.
	isUntried := len(subject.Candidates) > 0 && !slices.ContainsFunc(subject.Candidates, func(c store.Candidate) bool { return c.Label == subject.Pick })
	if isUntried {
		return fmt.Sprintf("%s: keep %s (%s)", subject.Name, subject.Pick, spaced(subject.Verdict))
	} else if subject.IsForecast {
		time = "should build in about " + text.Span(*subject.Seconds)
	}
	if len(subject.Asked) > 0 {
		time += " on " + text.Count(subject.TableRows) + " rows"
	}
	return fmt.Sprintf("%s: %s %s (%s)", subject.Name, subject.Pick, time, spaced(subject.Verdict))
}

// reason says which size the answer is for, if another was asked about.
func reason(subject store.Subject) string {
	for _, f := range subject.Asked {
		if f.Picked && f.TableRows != subject.TableRows {
			return fmt.Sprintf("%s That is for the sweep's %s rows. For %s rows the forecast picks %s, which should take about %s (%s to %s).", subject.Reason,
				text.Count(subject.TableRows), text.Count(f.TableRows), f.Label, text.Span(*f.Seconds), text.Span(*f.LowSeconds), text.Span(*f.HighSeconds))
		}
	}
	return subject.Reason
}

func describe(subject store.Subject) string {
	definition := strings.TrimPrefix(subject.Definition, "USING ")
	if subject.IsUnique {
		definition = "unique " + definition
	}
	if subject.IsConcurrent {
		definition += ", concurrently,"
	}
	if len(subject.Definitions) > 0 {
		definition = plural(countIndexes(subject), "definition")
	}
	return fmt.Sprintf("%s: %s on %s", subject.Name, definition, describeRows(subject))
}

func describeRows(subject store.Subject) string {
	rows := fmt.Sprintf("%s generated rows with %s keys", text.Count(subject.TableRows), subject.Key)
	if subject.Source != "" && len(subject.Samples) > 0 && !anyTimed(subject.Candidates) {
		rows = fmt.Sprintf("about %s rows of %s", text.Count(subject.TableRows), subject.Source)
	} else if subject.Source != "" {
		rows = fmt.Sprintf("%s rows copied from %s", text.Count(subject.TableRows), subject.Source)
	}
	return fmt.Sprintf("%s (%s)", rows, text.Bytes(subject.TableBytes))
}

func describeSample(sample store.Sample) string {
	return fmt.Sprintf("%s: a sample of %s rows", sample.Subject, text.Count(sample.TableRows))
}

func anyTimed(candidates []store.Candidate) bool {
	return slices.ContainsFunc(candidates, func(c store.Candidate) bool { return c.N > 0 })
}

// forecastsOf returns the subject's forecasts that have something to show: for its full size, and for the one asked about.
func forecastsOf(subject store.Subject) (all [][]store.Forecast) {
	if slices.ContainsFunc(subject.Forecasts, func(f store.Forecast) bool { return f.Seconds != nil }) {
		all = append(all, subject.Forecasts)
	}
	if len(subject.Asked) > 0 && (len(all) == 0 || subject.Asked[0].TableRows != subject.TableRows) {
		all = append(all, subject.Asked)
	}
	return all
}

func describeForecast(subject store.Subject, forecasts []store.Forecast) string {
	if len(subject.Samples) > 0 && forecasts[0].TableRows == subject.TableRows {
		return "Forecast for " + describe(subject)
	}
	return fmt.Sprintf("Forecast for %s at %s rows", subject.Name, text.Count(forecasts[0].TableRows))
}

// caveats has each sentence once, with the candidates that it is about unless that is all of them.
func caveats(forecasts []store.Forecast) (notes []note) {
	var sentences []string
	labels := map[string][]string{}
	for _, f := range forecasts {
		for sentence := range strings.SplitAfterSeq(f.Caveat, ". ") {
			if sentence = strings.TrimSpace(sentence); sentence == "" {
				continue
			}
			if labels[sentence] == nil {
				sentences = append(sentences, sentence)
			}
			labels[sentence] = append(labels[sentence], f.Label)
		}
	}
	for _, sentence := range sentences {
		if len(labels[sentence]) < len(forecasts) {
			sentence = strings.Join(labels[sentence], "; ") + ": " + sentence
		}
		notes = append(notes, note{Message: sentence})
	}
	return notes
}

func outcome(sweep store.Sweep) string {
	trials := ""
	if sweep.TrialsDone > 0 { // a migration may be timed without a single build
		trials = fmt.Sprintf(" trials: %d;", sweep.TrialsDone)
	}
	return fmt.Sprintf("Sweep %s: %s after %s;%s seed: %d.", sweep.Name, sweep.State, text.Duration(sweep.Spent), trials, sweep.Seed)
}

func summary(sweep store.Sweep) string {
	return outcome(sweep) + sampleNote(sweep) + " " + server(sweep) + leftOnTarget(sweep)
}

const autoNote = "--sample auto is the default for a table over 1GB; --sample 100% builds on all rows"

func isAuto(sweep store.Sweep) bool {
	return strings.EqualFold(string(sweep.Arguments["sample"]), `"auto"`)
}

// sampleNote tells of the samples of a user's table, which may have been taken unasked.
func sampleNote(sweep store.Sweep) string {
	if !hasGeneratedRows(sweep) && isAuto(sweep) && isForecast(sweep) {
		return " It built on samples (" + autoNote + ")."
	}
	return ""
}

func leftOnTarget(sweep store.Sweep) string {
	var kept []string
	for _, subject := range sweep.Subjects {
		kept = append(kept, subject.ScratchTable)
		for _, sample := range subject.Samples {
			kept = append(kept, sample.ScratchTable)
		}
	}
	slices.Sort(kept)
	if kept = slices.DeleteFunc(slices.Compact(kept), func(name string) bool { return name == "" }); len(kept) > 0 && sweep.AtRest() {
		return " Still on the target: " + strings.Join(kept, ", ") + "."
	}
	return ""
}

func server(sweep store.Sweep) string {
	if sweep.ServerVersion == "" {
		return "Target " + sweep.Target + "."
	}
	var settings []string
	for _, name := range []string{"maintenance_work_mem", "max_parallel_maintenance_workers", "shared_buffers", "max_wal_size", "wal_level", "fsync"} {
		settings = append(settings, name+"="+sweep.ServerSettings[name])
	}
	words := fmt.Sprintf("Target %s: PostgreSQL %s with %s.", sweep.Target, sweep.ServerVersion, strings.Join(settings, ", "))
	if sweep.SourceVersion != "" {
		words += fmt.Sprintf(" Source %s: PostgreSQL %s.", sweep.SourceName, sweep.SourceVersion)
	}
	if sweep.IsCold {
		words += " Builds are cold: they read the table from the disk."
	}
	var fixed []string
	for _, name := range slices.Sorted(maps.Keys(sweep.Fixed)) {
		fixed = append(fixed, name+"="+sweep.Fixed[name])
	}
	if len(fixed) > 0 {
		words += " Set for every trial: " + strings.Join(fixed, ", ") + "."
	}
	return words
}
