package watch

import (
	"maps"
	"strings"
)

// A stage is a phase of a build under one name, whatever the method and the version call it. They come in this order.
type stage int

const (
	preparing stage = iota
	scanning
	sorting
	writing
	scanningIndex
	sortingIndex
	validating
	finishing
)

// shares divide a build's time among its stages.
type shares map[stage]float64

// stageNamed takes a phase of the progress view, or of a trial's trace.
func stageNamed(phase string) stage {
	switch strings.TrimPrefix(phase, "building index: ") {
	case "scan", "scanning table", "assigning tuples", "building index", "seq scanning heap":
		return scanning
	case "sort", "sorting live tuples", "sorting dead tuples", "sorting tuples (workers)", "merging tuples (workers)", "sorting tuples":
		return sorting
	case "write", "loading tuples in tree", "loading tuples", "merging tuples":
		return writing
	case "waiting for writers before validation", "index validation: scanning index":
		return scanningIndex
	case "index validation: sorting tuples":
		return sortingIndex
	case "validate", "index validation: scanning table":
		return validating
	case "waiting for old snapshots", "waiting for readers before marking dead", "waiting for readers before dropping":
		return finishing
	}
	return preparing
}

// stageOf says where a build is, and what share of that stage is done. That is negative where the server does not count.
func stageOf(now reading) (at stage, done float64) {
	at = stageNamed(now.Phase)
	// A graph loads its tuples during the scan.
	if at == writing && now.TuplesTotal == 0 && strings.HasSuffix(now.Phase, "loading tuples") {
		at = scanning
	}
	switch {
	case strings.HasPrefix(now.Phase, "waiting"):
	case at == scanning && now.BlocksTotal > 0 && now.BlocksDone >= now.BlocksTotal:
		// Some methods name no phase after the scan.
		return sorting, -1
	case (at == scanning || at == scanningIndex || at == validating) && now.BlocksTotal > 0:
		return at, min(1, float64(now.BlocksDone)/float64(now.BlocksTotal))
	case at == writing && now.TuplesTotal > 0:
		return at, min(1, float64(now.TuplesDone)/float64(now.TuplesTotal))
	}
	return at, -1
}

// usualShares are for where no sweep has measured them. They are round medians of builds that spill, on the tables that
// BenchmarkForecast is tuned on. Among those, the phases after the scan took up to three times more or less.
func usualShares(method string, isParallel bool) shares {
	switch {
	case method == "btree" && isParallel:
		return shares{scanning: 0.52, sorting: 0.18, writing: 0.3}
	case method == "btree":
		return shares{scanning: 0.7, sorting: 0.02, writing: 0.28}
	case method == "gin" && isParallel:
		return shares{scanning: 0.88, sorting: 0.02, writing: 0.1}
	case method == "ivfflat":
		return shares{preparing: 0.4, scanning: 0.45, writing: 0.15}
	case mayInsert(method):
		return shares{scanning: 0.4, sorting: 0.6}
	}
	return shares{scanning: 0.97, sorting: 0.03}
}

// mayInsert says that the method either sorts, or does all its work during the scan.
func mayInsert(method string) bool { return method == "gist" || method == "hash" }

// usualValidation is the share of a concurrent build's time that checks the index against the table.
func usualValidation(method string) float64 {
	if method == "btree" {
		return 0.27
	}
	return 0.05
}

// withValidation divides that share of the time among the stages of a concurrent build's second scan.
func (s shares) withValidation(share float64) shares {
	all := shares{scanningIndex: 0.45 * share, sortingIndex: 0.02 * share, validating: 0.53 * share}
	for at, own := range s {
		if at < scanningIndex {
			all[at] = own * (1 - share) / s.between(preparing, scanningIndex)
		}
	}
	return all
}

// between is the sum from one stage up to another.
func (s shares) between(from, until stage) (sum float64) {
	for at := from; at < until; at++ {
		sum += s[at]
	}
	return sum
}

// sharesFor are those that a sweep has measured, as far as it has.
func sharesFor(forecast *Line, method string, first reading) shares {
	measured := shares{}
	if forecast != nil {
		for _, phase := range forecast.Phases {
			measured[stageNamed(phase.Phase)] += phase.Share
		}
	}
	validation := measured.between(scanningIndex, finishing)
	switch method {
	case "btree", "gin", "ivfflat":
	case "hnsw":
		measured[scanning], measured[writing] = measured[scanning]+measured[writing], 0
	default:
		// The server shows nothing of what these do after the scan.
		measured[sorting], measured[writing] = measured[sorting]+measured[writing], 0
	}
	if measured[scanning] == 0 {
		maps.Copy(measured, usualShares(method, first.Workers > 0))
	}
	if !strings.HasSuffix(first.Command, "CONCURRENTLY") {
		validation = 0
	} else if validation == 0 {
		validation = usualValidation(method)
	}
	return measured.withValidation(validation)
}
