package trace

import "math"

// leader is the worker number of a serial sort, and of the merge that ends a parallel one.
const leader = -1

// participant is one process's share of a sort. Its times count from its own start.
type participant struct {
	runs, tapes               int
	scanned, sorted, finished float64
	cpu                       float64
	begun, done               bool
}

// sortState follows the sort of one table. A unique index has a second sort, for dead rows, under
// the same worker numbers; it stays empty on a scratch table, and the first reading or the last wins.
type sortState struct {
	participants map[int]*participant
	blocks       int
	spareTape    bool
	validation   bool
}

func (s *sortState) participant(worker int) *participant {
	if s.participants == nil {
		s.participants = map[int]*participant{}
	}
	if s.participants[worker] == nil {
		s.participants[worker] = &participant{}
	}
	return s.participants[worker]
}

func (s *sortState) performed(worker int, done bool, elapsed float64) {
	p := s.participant(worker)
	switch {
	case done:
		p.sorted = elapsed
	case worker == leader || !p.begun:
		p.scanned, p.begun = elapsed, true
	}
}

func (s *sortState) ended(worker, blocks int, cpu, elapsed float64) {
	p := s.participant(worker)
	p.cpu, p.finished, p.done = cpu, elapsed, true
	// The leader's blocks include the workers'.
	if worker == leader {
		s.blocks += blocks
	}
}

// passes is how often a participant's runs are merged before one is left.
func (s *sortState) passes(p *participant) int {
	order := p.tapes
	if s.spareTape {
		order--
	}
	order = max(2, order)
	passes := 0
	for runs := p.runs; runs > 1; runs = (runs + order - 1) / order {
		passes++
	}
	return passes
}

func (s *sortState) addTo(total *Evidence) {
	last := s.participants[leader]
	if last == nil || !last.done {
		return
	}
	runs, passes, spilled := last.runs, max(s.passes(last), min(1, last.runs)), last.runs > 0
	cpu, scanned, handedOver := last.cpu, 0.0, 0.0
	for worker, p := range s.participants {
		if worker == leader {
			continue
		}
		// Each participant writes one run for the leader to merge, however much memory it has.
		runs, passes, spilled = runs+p.runs, max(passes, s.passes(p)+1), spilled || p.runs > 1
		cpu, scanned, handedOver = cpu+p.cpu, max(scanned, p.scanned), max(handedOver, p.sorted)
	}
	// The leader of a parallel sort waits where a serial one scans, and that time is the workers' already.
	if len(s.participants) == 1 {
		scanned, handedOver = last.scanned, last.scanned
	}

	// The leader takes part under a worker's number too.
	if !s.validation {
		raise(&total.WorkersLaunched, max(0, len(s.participants)-2))
	}
	raise(&total.MergePasses, passes)
	raise(&total.TempBlocks, s.blocks)
	total.Spilled = new(spilled || valueOf(total.Spilled))
	total.SortRuns = new(runs + valueOf(total.SortRuns))

	// Alone, a validation says nothing of where the build's time went.
	if s.validation && total.Phases == nil {
		return
	}
	phases := valueOf(total.Phases)
	if s.validation {
		phases.Validate = plus(phases.Validate, last.finished)
	} else {
		phases.Scan = plus(phases.Scan, scanned)
		phases.Sort = plus(phases.Sort, handedOver-scanned+last.sorted-last.scanned)
		phases.Write = plus(phases.Write, last.finished-last.sorted)
	}
	total.Phases, total.CPUSeconds = &phases, new(plus(valueOf(total.CPUSeconds), cpu))
}

// plus adds a duration, to the hundredths that the server prints.
func plus(sum, seconds float64) float64 { return math.Round((sum+max(0, seconds))*100) / 100 }

func valueOf[T int | bool | float64 | Phases](known *T) (value T) {
	if known != nil {
		value = *known
	}
	return value
}
