package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

const (
	mismatchHeading = "Indexes with a version mismatch"
	roughHeading    = "Not rehearsed, and in the plan with a rough figure"
	// Without --details, a list has so many notes, and each of them so many names.
	fewNotes, fewNames = 5, 8
)

// scheduleText opens with a summary that fits a screen, however many indexes there are.
func scheduleText(sweep store.Sweep, details bool) []string {
	s, mostNames := *sweep.Schedule, fewNames
	if details {
		mostNames = math.MaxInt
	}
	opening := scheduleAnswer(sweep).text(sweep)
	if len(s.Builds) > 0 {
		opening += "\n" + sqlIndent + strings.ReplaceAll(text.CleanLines(commandsToRun(sweep)), "\n", "\n"+sqlIndent) + "\n"
	}
	ofRealBuild, others := groupWarnings(sweep)
	lists := []warningGroup{{mismatchHeading, mismatches(sweep, mostNames)}, {roughHeading, whyRough(s, mostNames)}, ofRealBuild}
	if !details {
		rest := ""
		for _, group := range lists {
			rest += group.first(fewNotes).text()
		}
		return []string{opening, rest + countedFooter(sweep, others)}
	}

	sections := []string{opening}
	for _, group := range append(lists, others) {
		sections = append(sections, group.text())
	}
	if len(s.Builds) > 0 {
		sections = append(sections, "Schedule\n"+layOut(buildsTable(s.Builds))+"\n"+paragraph(scheduleLegend))
	}
	if len(s.Blocked) > 0 {
		sections = append(sections, "Blocked tables\n"+layOut(blockedTable(s.Blocked)))
	}
	if names := namesOfKind(sweep, "catalog"); names != nil {
		sections = append(sections, "System catalogs\n"+text.Wrap(strings.Join(names, ", "), "  ", "  ", columns))
	}
	return slices.Concat(sections, tablesText(sweep, details), []string{paragraph(summary(sweep))})
}

func (g warningGroup) first(count int) warningGroup {
	if len(g.notes) > count {
		g.notes = append(g.notes[:count:count], note{Message: fmt.Sprintf("%d more are in --details.", len(g.notes)-count)})
	}
	return g
}

func scheduleBlocks(sweep store.Sweep) []block {
	answer := scheduleAnswer(sweep)
	blocks := []block{{Facts: differences(sweep)}, {Heading: answer.Title}, {Table: answer.Table}, {Facts: answer.Facts}}
	if len(sweep.Schedule.Builds) > 0 {
		blocks = append(blocks, block{Code: &code{"sh", commandsToRun(sweep)}})
	}
	return blocks
}

// addSchedule adds the sections that follow the answer.
func (d *Document) addSchedule(sweep store.Sweep) {
	s := *sweep.Schedule
	if len(s.Builds) > 0 {
		d.add(section{ID: "lanes", Heading: "Lanes", Blocks: []block{{Lanes: lanesOf(s)}}, Drawn: true}, block{Aside: lanesLegend})
	}
	d.add(section{ID: "mismatches", Heading: mismatchHeading, Blocks: notesOf(mismatches(sweep, math.MaxInt))})
	d.add(section{ID: "rough", Heading: roughHeading, Blocks: notesOf(whyRough(s, math.MaxInt))})
	if len(s.Builds) > 0 {
		d.add(section{ID: "schedule", Heading: "Schedule", Blocks: []block{{Table: new(buildsTable(s.Builds))}}, Folded: true}, block{Aside: scheduleLegend})
	}
	if len(s.Blocked) > 0 {
		d.add(section{ID: "blocked", Heading: "Blocked tables", Blocks: []block{{Table: new(blockedTable(s.Blocked))}}, Folded: true})
	}
	if names := namesOfKind(sweep, "catalog"); names != nil {
		d.add(section{ID: "catalogs", Heading: "System catalogs", Blocks: []block{{Paragraph: strings.Join(names, ", ")}}, Folded: true})
	}
}
