package trace_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/trace"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func parse(lines []string) trace.Evidence {
	var parser trace.Parser
	for _, line := range lines {
		parser.Line(line)
	}
	return parser.Evidence()
}

func usage(cpu, elapsed float64) string {
	return fmt.Sprintf(": CPU: user: %.2f s, system: 0.00 s, elapsed: %.2f s", cpu, elapsed)
}

var examples = map[string]struct {
	lines []string
	want  string
}{
	"no sort": {[]string{`building index "i" on table "t" serially`}, `{"lines":1,"sorts_per_table":0,"workers_requested":0}`},
	"unique, whose second sort ends first": {[]string{
		`building index "i" on table "t" serially`,
		"begin index sort: unique = t, workMem = 65536, randomAccess = f",
		"begin index sort: unique = f, workMem = 4096, randomAccess = f",
		"internal sort of worker -1 ended, 25 KB used" + usage(0.1, 0.1),
		"performsort of worker -1 starting" + usage(0.1, 0.1),
		"performsort of worker -1 done" + usage(0.3, 0.4),
		"internal sort of worker -1 ended, 9270 KB used" + usage(0.5, 0.9),
	}, `{"lines":7,"sorts_per_table":2,"workers_requested":0,"workers_launched":0,"spilled":false,"sort_runs":0,"merge_passes":0,"temp_blocks":0,` +
		`"cpu_seconds":0.5,"phases":{"scan":0.1,"sort":0.3,"write":0.5}}`},
	"a concurrent HNSW build, whose only sort is the validation": {[]string{
		`building index "i" on table "t" with request for 1 parallel workers`,
		"using 2 parallel workers",
		"hnsw graph no longer fits into maintenance_work_mem after 1341 tuples",
		"begin datum sort: workMem = 65536, randomAccess = f",
		"internal sort of worker -1 ended, 25 KB used" + usage(0.01, 0.01),
	}, `{"lines":5,"sorts_per_table":1,"workers_requested":1,"workers_launched":2,"spilled":false,"sort_runs":0,"merge_passes":0,"temp_blocks":0,"graph_full_at":1341}`},
	"a trace that was cut off": {[]string{
		`building index "i" on table "t" serially`, "worker -1 finished writing run 1 to tape 1" + usage(1, 1),
	}, `{"lines":2,"sorts_per_table":0,"workers_requested":0}`},
}

func TestExamples(t *testing.T) {
	for name, example := range examples {
		got, err := json.Marshal(parse(example.lines))
		if err != nil || string(got) != example.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, example.want)
		}
	}
}

// sortOf writes what one process says as it sorts so many runs on six tapes, in the form of 14 or of later versions.
func sortOf(worker, runs int, old bool) []string {
	tapes, firstTape := 6, 1
	if old {
		tapes, firstTape = 7, 0
	}
	lines := []string{fmt.Sprintf("worker %d switching to external sort with %d tapes", worker, tapes) + usage(0, 0)}
	for run := range runs {
		lines = append(lines, fmt.Sprintf("worker %d finished writing run %d to tape %d", worker, run+1, run%6+firstTape)+usage(0, 0))
	}
	return append(lines,
		fmt.Sprintf("performsort of worker %d starting", worker)+usage(1, 1), fmt.Sprintf("performsort of worker %d done", worker)+usage(2, 3))
}

func TestParallelSortsInAnyInterleavingAndLanguage(t *testing.T) {
	passesFor := func(runs int) (passes int) {
		for reach := 1; reach < runs; reach *= 6 {
			passes++
		}
		return passes
	}
	rapid.Check(t, func(t *rapid.T) {
		old := rapid.Bool().Draw(t, "version 14")
		runs := rapid.SliceOfN(rapid.OneOf(rapid.Just(1), rapid.IntRange(1, 40)), 2, 5).Draw(t, "runs")
		// Neither the leader's wait for the workers nor their own slow exit adds to the build.
		waited, lingered := float64(rapid.IntRange(0, 3).Draw(t, "waited")), float64(rapid.IntRange(0, 3).Draw(t, "lingered"))
		var voices [][]string
		total, most := 0, 0
		for worker, n := range runs {
			voices = append(voices, append(sortOf(worker, n, old), fmt.Sprintf("parallel external sort of worker %d ended, 10 disk blocks used", worker)+usage(2, 3+lingered)))
			total, most = total+n, max(most, n)
		}
		lines := []string{`building index "worker 9 finished writing run 99 to tape 1" on table "t" with request for 7 parallel workers`}
		for len(voices) > 0 {
			i := rapid.IntRange(0, len(voices)-1).Draw(t, "next")
			lines = append(lines, voices[i][0], "varstr_abbrev: abbrev_distinct after 160: 164.53 (key_distinct: 154.02, norm_abbrev_card: 1.02)")
			if voices[i] = voices[i][1:]; len(voices[i]) == 0 {
				voices = append(voices[:i], voices[i+1:]...)
			}
		}
		lines = append(lines, "performsort of worker -1 starting"+usage(0, waited), "performsort of worker -1 done (except 2-way final merge)"+usage(0, waited+0.25),
			"parallel external sort of worker -1 ended, 77 disk blocks used"+usage(0.5, waited+1))
		if rapid.Bool().Draw(t, "German") {
			for i := range lines {
				lines[i] = strings.NewReplacer("user:", "Benutzer:", "elapsed:", "verstrichen:", ".", ",").Replace(lines[i])
			}
		}

		want := trace.Evidence{
			Lines: len(lines), WorkersRequested: new(7), WorkersLaunched: new(len(runs) - 1), Spilled: new(most > 1), SortRuns: &total,
			MergePasses: new(passesFor(most) + 1), TempBlocks: new(77), CPUSeconds: new(2*float64(len(runs)) + 0.5),
			Phases: &trace.Phases{Scan: 1, Sort: 2.25, Write: 0.75},
		}
		if got := parse(lines); !reflect.DeepEqual(got, want) {
			gotText, _ := json.Marshal(got)
			wantText, _ := json.Marshal(want)
			t.Fatalf("got  %s\nwant %s", gotText, wantText)
		}
	})
}

func TestPartitionsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		total, most := 0, 0
		partitions := rapid.SliceOfN(rapid.IntRange(1, 50), 1, 6).Draw(t, "runs")
		for _, runs := range partitions {
			lines = append(append(append(lines, `building index "i" on table "t" serially`), sortOf(-1, runs, false)...),
				fmt.Sprintf("external sort of worker -1 ended, %d disk blocks used", 3*runs)+usage(2, 4))
			total, most = total+runs, max(most, runs)
		}
		got := parse(lines)
		if *got.SortRuns != total || *got.TempBlocks != 3*most || !*got.Spilled || got.Phases.Sort != 2*float64(len(partitions)) {
			t.Fatalf("%d runs, %d blocks, phases %v", *got.SortRuns, *got.TempBlocks, *got.Phases)
		}
	})
}

func FuzzParser(f *testing.F) {
	for _, example := range examples {
		f.Add(strings.Join(example.lines, "\n"))
	}
	f.Add(strings.Join(append(sortOf(0, 9, true), "external sort of worker -1 ended, 5 disk blocks used"), "\n"))
	f.Fuzz(func(t *testing.T, text string) {
		evidence := parse(strings.Split(text, "\n"))
		encoded, err := json.Marshal(evidence)
		if err != nil || strings.Contains(string(encoded), ":-") {
			t.Fatalf("a figure is negative or no number: %s %v", encoded, err)
		}
		if evidence.Spilled != nil && *evidence.Spilled && (*evidence.SortRuns == 0 || *evidence.MergePasses == 0) {
			t.Fatalf("spilled without a run or a merge: %s", encoded)
		}
	})
}

// BenchmarkLongTrace reads as many lines as a sort of 2^29 rows at 1MB gives.
func BenchmarkLongTrace(b *testing.B) {
	lines := sortOf(-1, 100000, false)
	b.ReportAllocs()
	for b.Loop() {
		parse(lines)
	}
}
