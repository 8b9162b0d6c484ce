package watch

import (
	"cmp"
	"slices"
	"strings"
)

// estimator tells a build's end from its progress. The stage at hand goes on at its recent rate. Those to come take their
// share of the time, at the pace that the build has had so far. A forecast counts as a little of such evidence.
type estimator struct {
	method   string
	forecast *Line

	shares shares
	at     stage
	// marks are the readings of this stage, about a second apart, and the last one.
	marks []mark
	// origin is where the build was first known to be.
	origin *mark
	// partitions is the share of them that is done, and partition the share that one has.
	partitions, partition float64
}

// mark has the seconds of work so far, and the shares that were done then: of the stage, which is negative if the server
// does not count, and of the whole build.
type mark struct{ work, ofStage, ofBuild float64 }

const (
	// forecastWeight is the share of a build that must be seen to count as much as its forecast.
	forecastWeight = 0.05
	// A build that has done so little work was seen from its start.
	justBegun = 2.0
)

func (e *estimator) note(now reading, work float64) {
	at, done := stageOf(now)
	// Workers are launched only after the first phases.
	if e.shares == nil || e.at <= scanning && at <= scanning {
		e.shares = sharesFor(e.forecast, e.method, now)
	}
	e.partitions, e.partition = 0, 1
	if now.PartitionsTotal > 1 && !strings.HasSuffix(now.Command, "CONCURRENTLY") {
		e.partitions, e.partition = float64(now.PartitionsDone)/float64(now.PartitionsTotal), 1/float64(now.PartitionsTotal)
	}
	if at != e.at || len(e.marks) > 0 && (done < 0) != (e.marks[0].ofStage < 0) {
		e.at, e.marks = at, nil
	}
	latest := mark{work, done, e.partitions + e.partition*(e.shares.between(preparing, at)+e.shares[at]*e.timeShare(max(0, done)))}
	if count := len(e.marks); count > 1 && e.marks[count-1].work-e.marks[count-2].work < 1 {
		e.marks = e.marks[:count-1]
	}
	e.marks = append(e.marks, latest)
	if e.origin == nil && work < justBegun {
		e.origin = &mark{}
	} else if e.origin == nil && done >= 0 {
		e.origin = &latest
	}
}

// timeShare is the share of the stage's time that goes to a share of its rows.
func (e *estimator) timeShare(rows float64) float64 {
	if e.at != scanning || e.forecast == nil || e.forecast.RowsBefore == nil {
		return rows
	}
	rowsBefore, timeBefore := *e.forecast.RowsBefore, *e.forecast.TimeBefore
	if rows < rowsBefore {
		return rows / rowsBefore * timeBefore
	}
	return timeBefore + (rows-rowsBefore)/(1-rowsBefore)*(1-timeBefore)
}

// pace is the time of the whole build, by what was seen up to a mark. It is 0 if too little was.
func (e *estimator) pace(until mark) float64 {
	var seconds, share float64
	if e.origin != nil {
		seconds, share = until.work-e.origin.work, until.ofBuild-e.origin.ofBuild
	}
	if e.forecast != nil && e.forecast.Seconds != nil {
		return (seconds + forecastWeight**e.forecast.Seconds) / (share + forecastWeight)
	} else if seconds < justBegun || share <= 0 {
		return 0
	}
	return seconds / share
}

// recentPace is that of the stage alone, over the last half of what was seen of it. That spans a sort's pauses, and
// forgets a graph's quick start.
func (e *estimator) recentPace() (pace, seen float64) {
	last := e.marks[len(e.marks)-1]
	half, _ := slices.BinarySearchFunc(e.marks, (e.marks[0].work+last.work)/2, func(m mark, work float64) int { return cmp.Compare(m.work, work) })
	for _, from := range []mark{e.marks[max(0, half-1)], e.marks[0]} {
		if last.ofBuild > from.ofBuild {
			return (last.work - from.work) / (last.ofBuild - from.ofBuild), e.timeShare(last.ofStage) - e.timeShare(e.marks[0].ofStage)
		}
	}
	return 0, 0
}

func (e *estimator) timeLeft(work float64) (left *span, note string) {
	const (
		// The factors by which a time may be off: at a rate that is seen, and by shares that a sweep has or has not measured.
		rateDoubt, measuredDoubt, usualDoubt = 1.25, 1.5, 3.0
		// A stage that outlasts its share is taken to have so much of its time again to go.
		overrun = 0.25
		// By so much a graph is slower once it has outgrown its memory.
		cliff = 10
	)
	first, last := e.marks[0], e.marks[len(e.marks)-1]
	doubt, own := usualDoubt, e.shares[e.at]*e.partition
	if e.forecast != nil {
		doubt = measuredDoubt
	}
	pace, stageDoubt := e.pace(first), doubt
	var stageLeft float64
	if last.ofStage < 0 {
		stageLeft = max(own*pace-(work-first.work), overrun*(work-first.work))
	} else {
		pace = e.pace(last)
		recent, seen := e.recentPace()
		weight := seen / (seen + forecastWeight)
		stageLeft = own * (1 - e.timeShare(last.ofStage)) * (weight*recent + (1-weight)*pace)
		stageDoubt = weight*rateDoubt + (1-weight)*doubt
	}
	if pace == 0 {
		if last.ofStage < 0 && work >= justBegun {
			note = "The server counts nothing in this phase, so the time left is known only in the next."
		}
		return nil, note
	}
	later := pace * (e.partition*e.shares.between(e.at+1, finishing) + max(0, 1-e.partitions-e.partition))
	left = &span{stageLeft + later, stageLeft/stageDoubt + later/doubt, stageLeft*stageDoubt + later*doubt}
	switch {
	case e.forecast != nil:
	case e.method == "hnsw" && e.at == scanning && !e.hasSlowed():
		left.high *= cliff
		note = "If the graph has yet to outgrow maintenance_work_mem, it will get much slower. Only a sweep can tell."
	case mayInsert(e.method) && e.at == scanning:
		left.low = stageLeft / stageDoubt
		note = "It ends with the scan, unless it sorts. Only a sweep can tell."
	case later > 0.1*left.seconds:
		note = "The phases to come are a guess, by their usual shares."
	}
	return left, note
}

// hasSlowed says that the stage is well below its earlier rate.
func (e *estimator) hasSlowed() bool {
	recent, _ := e.recentPace()
	last := e.marks[len(e.marks)-1]
	return recent > 1.3*last.work/last.ofBuild
}
