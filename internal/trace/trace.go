// Package trace reads what the server says during an index build, under trace_sort and at DEBUG1.
// It takes a line at a time and keeps none, so a trace may be of any length.
package trace

import (
	"regexp"
	"strconv"
	"strings"
)

// Evidence is what a trace showed. What it did not show is nil.
type Evidence struct {
	Lines int `json:"lines"`
	// SortsPerTable is a handful, unless the index's expression sorts too.
	SortsPerTable    int      `json:"sorts_per_table"`
	WorkersRequested *int     `json:"workers_requested,omitempty"`
	WorkersLaunched  *int     `json:"workers_launched,omitempty"`
	Spilled          *bool    `json:"spilled,omitempty"`
	SortRuns         *int     `json:"sort_runs,omitempty"`
	MergePasses      *int     `json:"merge_passes,omitempty"`
	TempBlocks       *int     `json:"temp_blocks,omitempty"`
	GraphFullAt      *int     `json:"graph_full_at,omitempty"`
	CPUSeconds       *float64 `json:"cpu_seconds,omitempty"`
	Phases           *Phases  `json:"phases,omitempty"`
}

// Phases are in seconds. Scan includes writing sorted runs, and Write the final merge.
type Phases struct {
	Scan     float64 `json:"scan"`
	Sort     float64 `json:"sort"`
	Write    float64 `json:"write"`
	Validate float64 `json:"validate,omitempty"`
}

// Parser gathers the evidence of one CREATE INDEX. Its zero value is ready for use.
type Parser struct {
	total  Evidence
	tables int
	sorts  int
	sort   sortState
}

// The heads of these lines are never translated, unlike the resource usage after them.
var (
	building  = regexp.MustCompile(`(?s)^building index ".*" (?:serially|with request for (\d{1,4}) parallel workers?)$`)
	launched  = regexp.MustCompile(`^using (\d{1,4}) parallel workers`)
	graphFull = regexp.MustCompile(`^hnsw graph no longer fits into maintenance_work_mem after (\d{1,15}) tuples`)
	switching = regexp.MustCompile(`^worker (-1|\d{1,4}) switching to external sort with (\d{1,4}) tapes`)
	wroteRun  = regexp.MustCompile(`^worker (-1|\d{1,4}) finished writing run (\d{1,9}) to tape (\d{1,4})`)
	performed = regexp.MustCompile(`^performsort of worker (-1|\d{1,4}) (starting|done)`)
	ended     = regexp.MustCompile(`^(?:parallel )?(internal|external) sort of worker (-1|\d{1,4}) ended, (\d{1,15}) `)
	usage     = regexp.MustCompile(`(\d{1,9}[.,]\d\d)\D+(\d{1,9}[.,]\d\d)\D+(\d{1,9}[.,]\d\d)\D*$`)
)

// Line takes the message of one notice.
func (p *Parser) Line(line string) {
	p.total.Lines++
	if m := wroteRun.FindStringSubmatch(line); m != nil {
		worker := p.sort.participant(number(m[1]))
		worker.runs = max(worker.runs, number(m[2]))
		// Version 14 counts tapes from 0, and has one more of them than it merges.
		p.sort.spareTape = p.sort.spareTape || m[3] == "0"
	} else if m := switching.FindStringSubmatch(line); m != nil {
		worker := p.sort.participant(number(m[1]))
		if worker.tapes == 0 {
			worker.tapes = number(m[2])
		}
	} else if m := performed.FindStringSubmatch(line); m != nil {
		_, elapsed := times(line)
		p.sort.performed(number(m[1]), m[2] == "done", elapsed)
	} else if m := ended.FindStringSubmatch(line); m != nil {
		blocks := 0
		if m[1] == "external" {
			blocks = number(m[3])
		}
		cpu, elapsed := times(line)
		p.sort.ended(number(m[2]), blocks, cpu, elapsed)
	} else if m := building.FindStringSubmatch(line); m != nil {
		p.nextSort(false)
		p.tables++
		raise(&p.total.WorkersRequested, number(m[1]))
	} else if m := launched.FindStringSubmatch(line); m != nil {
		raise(&p.total.WorkersLaunched, number(m[1]))
	} else if m := graphFull.FindStringSubmatch(line); m != nil && p.total.GraphFullAt == nil {
		p.total.GraphFullAt = new(number(m[1]))
	} else if strings.HasPrefix(line, "begin ") {
		p.sorts++
		// A concurrent build ends by sorting the index's row pointers.
		if strings.HasPrefix(line, "begin datum sort") {
			p.nextSort(true)
		}
	}
}

// Evidence returns what the lines so far have shown. Partitions are built in turn, so their runs and
// times add up, while workers, passes and temporary space are the most that one of them had.
func (p *Parser) Evidence() Evidence {
	p.nextSort(false)
	p.total.SortsPerTable = p.sorts / max(1, p.tables)
	return p.total
}

func (p *Parser) nextSort(validation bool) {
	p.sort.addTo(&p.total)
	p.sort = sortState{validation: validation}
}

// times reads the usage at a line's end by position: its words and its decimal mark are translated.
func times(line string) (cpu, elapsed float64) {
	m := usage.FindStringSubmatch(line)
	if m == nil {
		return 0, 0
	}
	seconds := func(text string) float64 {
		value, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		return value
	}
	return seconds(m[1]) + seconds(m[2]), seconds(m[3])
}

// number reads digits that a pattern has matched; none are 0.
func number(digits string) int {
	value, _ := strconv.Atoi(digits)
	return value
}

func raise(most **int, value int) {
	if *most == nil || value > **most {
		*most = &value
	}
}
