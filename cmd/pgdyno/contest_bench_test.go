//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

type vectorSet struct {
	name, class, operator, method, setting string
	grid                                   []string
}

var graphs = []string{
	"m=8, ef_construction=32", "m=8, ef_construction=64", "m=8, ef_construction=128",
	"m=12, ef_construction=32", "m=12, ef_construction=64", "m=12, ef_construction=128",
	"m=16, ef_construction=32", "m=16, ef_construction=64", "m=16, ef_construction=128",
	"m=32, ef_construction=64", "m=32, ef_construction=128",
}

var lists = []string{"lists=64", "lists=128", "lists=256", "lists=512", "lists=1024", "lists=2048"}

var vectorSets = []vectorSet{
	{"images", "vector_l2_ops", "<->", "hnsw", "hnsw.ef_search", graphs},
	{"topics", "halfvec_cosine_ops", "<=>", "hnsw", "hnsw.ef_search", graphs},
	{"topics", "halfvec_cosine_ops", "<=>", "ivfflat", "ivfflat.probes", lists},
	{"products", "vector_ip_ops", "<#>", "hnsw", "hnsw.ef_search", graphs},
	{"products", "vector_ip_ops", "<#>", "ivfflat", "ivfflat.probes", lists},
}

var recalls = []float64{0.9, 0.95, 0.99}

// A search is an index on the whole table, by its options, with a value of the search setting.
type search struct {
	options string
	value   int
}

func (set vectorSet) try(b *testing.B, db *pgtest.DB, s search, column string) float64 {
	return number(b, db, fmt.Sprintf(`SELECT %s FROM search('"%s"', '%s', %d)`, column, s.options, set.setting, s.value))
}

// buildGrid returns, for each recall, each index's first search that reaches it. Its steps are as fine as pgdyno's.
func (set vectorSet) buildGrid(b *testing.B, db *pgtest.DB) map[float64][]search {
	paste(b, db, "", "--set", "operator="+set.operator, "--file", "../vectors/grid.sql")
	reaching := map[float64][]search{}
	for _, options := range set.grid {
		db.Exec(fmt.Sprintf(`SET maintenance_work_mem = '2GB'; SET min_parallel_table_scan_size = 0;
			CREATE INDEX "%[1]s" ON items USING %[2]s (embedding %[3]s) WITH (%[1]s)`, options, set.method, set.class))
		left, value := recalls, map[string]int{"hnsw": 10, "ivfflat": 1}[set.method]
		for ; len(left) > 0 && value <= 400; value += max(1, value/8) {
			for recall := set.try(b, db, search{options, value}, "recall"); len(left) > 0 && recall >= left[0]; left = left[1:] {
				reaching[left[0]] = append(reaching[left[0]], search{options, value})
			}
		}
	}
	return reaching
}

// inTurn gives each rival's time in each of some shuffled rounds. A round is short, so a slow spell meets all alike.
func inTurn[Rival comparable](rivals []Rival, timeOf func(Rival) float64) map[Rival][]float64 {
	order, times := rand.New(rand.NewPCG(1, 2)), map[Rival][]float64{}
	for range 15 {
		for _, i := range order.Perm(len(rivals)) {
			times[rivals[i]] = append(times[rivals[i]], timeOf(rivals[i]))
		}
	}
	return times
}

// medianRatio compares two rivals round by round.
func medianRatio(over, under []float64) float64 {
	var ratios []float64
	for round := range over {
		ratios = append(ratios, over[round]/under[round])
	}
	return median(ratios)
}

// BenchmarkRecall sets the choice on an eighth of the rows against a grid on all of them, for queries that are in no table.
func BenchmarkRecall(b *testing.B) {
	for _, set := range vectorSets {
		b.Run(set.name+"-"+set.method, func(b *testing.B) {
			server := pgtest.Start(b, 18, pgtest.Settings{"fsync": "on", "shared_buffers": "4GB", "effective_cache_size": "16GB", "work_mem": "512MB"})
			db, store := server.Database(b), server.Store(b)
			paste(b, db, "", "--file", "../vectors/"+set.name+".sql")
			var reaching map[float64][]search
			gridSeconds := seconds(func() { reaching = set.buildGrid(b, db) })
			for b.Loop() {
				for _, recall := range recalls {
					asking := seconds(func() {
						fmt.Print(cliOn(b, store).run("run", "--name", "s", "--target", db.Conninfo(), "--sample", "1/8", "--recall", fmt.Sprint(recall),
							"--ddl", fmt.Sprintf("CREATE INDEX ON items USING %s (embedding %s)", set.method, set.class), "--details"))
					})
					pick := search{store.Text(`SELECT candidate FROM pgdyno.recommend('s')`),
						int(number(b, store, `SELECT search_settings->>$1 FROM pgdyno.definitions('s') WHERE picked`, set.setting))}
					rivals := reaching[recall]
					if !slices.Contains(rivals, pick) {
						rivals = append([]search{pick}, rivals...)
					}
					times := inTurn(rivals, func(s search) float64 { return set.try(b, db, s, "ms") })
					best := reaching[recall][0]
					for _, s := range reaching[recall] {
						fmt.Printf("%v takes %.3f ms\n", s, median(times[s]))
						if medianRatio(times[pick], times[s]) > medianRatio(times[pick], times[best]) {
							best = s
						}
					}
					fmt.Printf("%.2f: %v in %.0f s, %.1f times sooner; forecast %s, recall %.3f; %+.0f%% of the time of %v\n",
						recall, pick, asking, gridSeconds/asking, store.Text(`SELECT round(recall::numeric, 3) FROM pgdyno.definitions('s') WHERE picked`),
						set.try(b, db, pick, "recall"), 100*(medianRatio(times[pick], times[best])-1), best)
					cliOn(b, store).run("drop", "s")
				}
			}
			b.ReportMetric(gridSeconds, "grid-s")
		})
	}
}

// explained is the mean time of some statements by EXPLAIN (ANALYZE), with all indexes but one dropped for the moment.
func explained(b *testing.B, db *pgtest.DB, index string, indexes []string, statements ...string) (mean float64) {
	db.Exec(`BEGIN`)
	defer db.Exec(`ROLLBACK`)
	for _, other := range indexes {
		if other != index {
			db.Exec(fmt.Sprintf(`DROP INDEX "%s"`, other))
		}
	}
	db.Exec(`EXPLAIN ` + statements[0]) // reads the catalog again
	for _, statement := range statements {
		mean += number(b, db, `SELECT (plan->>'Planning Time')::float8 + (plan->>'Execution Time')::float8
			FROM jsonb_array_elements($1::jsonb) plan`, db.Text(`EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) `+statement)) / float64(len(statements))
	}
	return mean
}

// BenchmarkRanking counts the pairs of indexes that pgdyno ranks otherwise than EXPLAIN (ANALYZE) does on the real
// table, of those that differ there by a fifth.
func BenchmarkRanking(b *testing.B) {
	db := durableStore(b)
	db.Exec(`SELECT setseed(0.19); CREATE TABLE orders AS
		SELECT id, timestamptz '2024-01-01 UTC' + id * interval '30 s' AS placed, (random() * 1e4)::int AS amount,
		       random() < 0.02 AS is_open, md5(id::text) AS note
		FROM generate_series(1, 2000000) id`)
	db.Exec(`VACUUM ANALYZE orders`)
	indexes := []string{"btree (placed)", "btree (placed) WHERE is_open", "btree (placed) INCLUDE (amount)", "brin (placed)"}
	queries := []string{
		`SELECT count(*) FROM orders WHERE placed > '2025-11-20'`,
		`SELECT sum(amount) FROM orders WHERE placed BETWEEN '2024-06-01' AND '2024-07-01'`,
		`SELECT * FROM orders WHERE is_open AND placed BETWEEN '2024-06-01' AND '2024-09-01'`,
		`SELECT * FROM orders ORDER BY placed DESC LIMIT 20`,
	}
	flags := []string{"run", "--name", "s", "--ddl", "CREATE INDEX ON orders USING " + indexes[0]}
	for _, index := range indexes[1:] {
		flags = append(flags, "--alternative", index)
	}
	for _, query := range queries {
		flags = append(flags, "--query", query)
	}
	var pairs, wrong float64
	for b.Loop() {
		fmt.Print(cliOn(b, db).run(append(flags, "--details")...))
		for _, index := range indexes {
			db.Exec(fmt.Sprintf(`CREATE INDEX "%[1]s" ON orders USING %[1]s`, index))
		}
		for _, query := range queries {
			rounds := inTurn(indexes, func(index string) float64 { return explained(b, db, index, indexes, query, query, query) })
			told := map[string]float64{}
			for _, index := range indexes {
				told[index] = number(b, db, `SELECT median_ms FROM pgdyno.queries WHERE query = $1 AND candidate = $2`, query, index)
			}
			for _, quick := range indexes {
				for _, slow := range indexes {
					if ratio := medianRatio(rounds[slow], rounds[quick]); ratio >= 1.2 {
						pairs++
						fmt.Printf("%s: %s takes %.2f times as long as %s, told %.2f\n", query, slow, ratio, quick, told[slow]/told[quick])
						if told[slow] <= told[quick] {
							wrong++
						}
					}
				}
			}
		}
		for _, index := range indexes {
			db.Exec(fmt.Sprintf(`DROP INDEX "%s"`, index))
		}
		cliOn(b, db).run("drop", "s")
	}
	b.ReportMetric(pairs, "pairs")
	b.ReportMetric(wrong, "wrong")
}
