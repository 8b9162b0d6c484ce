//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const noNewIndex = "no new index"

// A joinCase has queries for some indexes on one table. Each query has the columns that give it real values.
type joinCase struct {
	table   string
	indexes []string
	queries [][2]string
}

var joinCases = []joinCase{
	{"orders", []string{"btree (o_custkey)", "btree (o_orderdate)", "btree (o_clerk, o_orderdate)"}, [][2]string{
		{`SELECT c_name, o_totalprice FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_custkey = $1`, `o_custkey FROM orders`},
		{`SELECT o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_phone = $1 ORDER BY o_orderdate DESC LIMIT 5`, `c_phone FROM customer`},
		{`SELECT n_name, sum(o_totalprice) FROM orders JOIN customer ON o_custkey = c_custkey JOIN nation ON n_nationkey = c_nationkey WHERE o_orderdate = $1 GROUP BY 1`, `o_orderdate FROM orders`},
		{`SELECT c_name FROM orders JOIN customer ON o_custkey = c_custkey WHERE o_clerk = $1 ORDER BY o_orderdate DESC LIMIT 10`, `o_clerk FROM orders`},
		{`SELECT sum(l_quantity) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = $1`, `o_custkey FROM orders`},
		{`SELECT count(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_clerk = $1 AND o_orderdate = $2`, `o_clerk, o_orderdate FROM orders`},
		{`SELECT c_mktsegment, count(*) FROM orders JOIN customer ON o_custkey = c_custkey WHERE o_orderdate BETWEEN $1 AND $2 GROUP BY 1`, `o_orderdate, o_orderdate + 24 FROM orders`},
		{`SELECT count(*) FROM customer WHERE c_nationkey = $1 AND c_acctbal > 9500 AND NOT EXISTS (SELECT FROM orders WHERE o_custkey = c_custkey)`, `c_nationkey FROM customer`},
	}},
	{"lineitem", []string{"btree (l_partkey)", "btree (l_suppkey, l_shipdate)"}, [][2]string{
		{`SELECT p_name, sum(l_quantity) FROM part JOIN lineitem ON l_partkey = p_partkey WHERE p_partkey = $1 GROUP BY 1`, `p_partkey FROM part`},
		{`SELECT sum(l_extendedprice) FROM part JOIN lineitem ON l_partkey = p_partkey WHERE p_type = $1 AND p_size = $2`, `p_type, p_size FROM part`},
		{`SELECT s_name, l_shipdate FROM supplier JOIN lineitem ON l_suppkey = s_suppkey WHERE s_suppkey = $1 ORDER BY l_shipdate DESC LIMIT 20`, `s_suppkey FROM supplier`},
		{`SELECT o_orderpriority, count(*) FROM lineitem JOIN orders ON o_orderkey = l_orderkey WHERE l_suppkey = $1 AND l_shipdate >= '1998-01-01' GROUP BY 1`, `l_suppkey FROM lineitem`},
		{`SELECT l_quantity * ps_supplycost FROM lineitem JOIN partsupp ON (ps_partkey, ps_suppkey) = (l_partkey, l_suppkey) WHERE l_partkey = $1 AND l_suppkey = $2`, `l_partkey, l_suppkey FROM lineitem`},
	}},
	{"partsupp", []string{"btree (ps_suppkey)", "btree (ps_suppkey, ps_supplycost)", "btree (ps_availqty)"}, [][2]string{
		{`SELECT p_name FROM partsupp JOIN part ON p_partkey = ps_partkey WHERE ps_suppkey = $1 ORDER BY ps_supplycost LIMIT 3`, `ps_suppkey FROM partsupp`},
		{`SELECT sum(ps_supplycost) FROM partsupp JOIN supplier ON s_suppkey = ps_suppkey WHERE s_nationkey = $1`, `s_nationkey FROM supplier`},
		{`SELECT p_name, s_name FROM partsupp JOIN part ON p_partkey = ps_partkey JOIN supplier ON s_suppkey = ps_suppkey WHERE ps_availqty < 50 AND p_brand = $1`, `p_brand FROM part`},
		{`SELECT count(*) FROM supplier JOIN partsupp ON s_suppkey = ps_suppkey WHERE s_name = $1`, `s_name FROM supplier`},
	}},
	{"customer", []string{"btree (c_phone)", "btree (c_nationkey, c_acctbal)", "btree (c_mktsegment)"}, [][2]string{
		{`SELECT c_name, n_name FROM customer JOIN nation ON n_nationkey = c_nationkey WHERE c_phone = $1`, `c_phone FROM customer`},
		{`SELECT c_name FROM customer JOIN nation ON n_nationkey = c_nationkey WHERE n_nationkey = $1 ORDER BY c_acctbal DESC LIMIT 10`, `c_nationkey FROM customer`},
		{`SELECT count(*) FROM customer JOIN nation ON n_nationkey = c_nationkey WHERE n_name = $1 AND c_mktsegment = $2`, `n_name, c_mktsegment FROM nation, customer`},
		{`SELECT c_name FROM customer JOIN supplier ON s_nationkey = c_nationkey WHERE s_suppkey = $1 AND c_acctbal > 9900`, `s_suppkey FROM supplier`},
		{`SELECT n_name FROM customer JOIN nation ON n_nationkey = c_nationkey WHERE c_phone IN ($1, $2)`, `c_phone, reverse(c_phone) FROM customer`},
	}},
}

// realTimes has, for each query and each index, the mean time over 12 sets of values in each of three rounds.
func (c joinCase) realTimes(b *testing.B, db *pgtest.DB) map[string]map[string][]float64 {
	for _, index := range c.indexes {
		db.Exec(fmt.Sprintf(`CREATE INDEX "%s" ON %s USING %[1]s`, index, c.table))
	}
	times := map[string]map[string][]float64{}
	for _, query := range c.queries {
		times[query[0]] = map[string][]float64{}
		statements := db.Column(`SELECT format(regexp_replace($1, '\$(\d)', '%\1$L', 'g'), VARIADIC ARRAY(SELECT value FROM json_each_text(to_json(drawn))))
			FROM (SELECT `+query[1]+` ORDER BY random() LIMIT 12) drawn`, query[0])
		for range 3 {
			for _, index := range append([]string{noNewIndex}, c.indexes...) {
				times[query[0]][index] = append(times[query[0]][index], explained(b, db, index, c.indexes, statements...))
			}
		}
	}
	for _, index := range c.indexes {
		db.Exec(fmt.Sprintf(`DROP INDEX "%s"`, index))
	}
	return times
}

// BenchmarkJoins counts the pairs of definitions that pgdyno ranks otherwise than the real database does, of those that
// differ there by 30%.
func BenchmarkJoins(b *testing.B) {
	server := pgtest.Start(b, pgtest.Default, pgtest.Settings{"shared_buffers": "2GB"})
	db, store := server.Database(b), server.Store(b)
	paste(b, db, "", "--file", "wholesale.sql")
	pairs, wrong := 0.0, map[string]float64{"100%": 0, "1/8": 0}
	for b.Loop() {
		for _, c := range joinCases {
			flags := []string{"run", "--source", db.Conninfo(), "--ddl", "CREATE INDEX ON " + c.table + " USING " + c.indexes[0]}
			for _, index := range c.indexes[1:] {
				flags = append(flags, "--alternative", index)
			}
			for _, query := range c.queries {
				flags = append(flags, "--query", query[0])
			}
			for sample := range wrong {
				fmt.Print(cliOn(b, store).run(with(flags, "--name", sample, "--sample", sample)...))
			}
			for query, rounds := range c.realTimes(b, db) {
				for slow := range rounds {
					for quick := range rounds {
						ratio := medianRatio(rounds[slow], rounds[quick])
						if ratio < 1.3 {
							continue
						}
						pairs++
						for sample := range wrong {
							told := number(b, store, `SELECT max(median_ms) FILTER (WHERE candidate = $3) / max(median_ms) FILTER (WHERE candidate = $4)
								FROM pgdyno.queries WHERE sweep = $1 AND query = $2`, sample, query, slow, quick)
							if told <= 1 {
								wrong[sample]++
								fmt.Printf("WRONG on %s: %s: %s takes %.2f times as long as %s, told %.2f\n", sample, query, slow, ratio, quick, told)
							}
						}
					}
				}
			}
			store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		}
	}
	b.ReportMetric(pairs, "pairs")
	b.ReportMetric(wrong["100%"], "wrong-on-all")
	b.ReportMetric(wrong["1/8"], "wrong-on-an-eighth")
}

const visits = `
	DROP TABLE IF EXISTS visits;
	CREATE TABLE visits (id bigserial PRIMARY KEY, visitor int, seen timestamptz, tags int[], page text) WITH (fillfactor = 90, autovacuum_enabled = off);
	INSERT INTO visits (visitor, seen, tags, page)
	SELECT random() * 50000, now(), ARRAY[random() * 100, random() * 1000, random() * 5000], md5(n::text) FROM generate_series(1, 300000) n`

const (
	visiting     = `INSERT INTO visits (visitor, seen, tags, page) VALUES ($1, now(), $2, $3)`
	visitingLive = "\\set v random(0, 50000)\n\\set a random(0, 100)\n\\set b random(0, 1000)\n\\set c random(0, 5000)\n" +
		`INSERT INTO visits (visitor, seen, tags, page) VALUES (:v, now(), ARRAY[:a::int, :b::int, :c::int], '0123456789abcdef0123456789abcdef')`
)

var writeCases = []struct{ name, index, query, script string }{
	{"btree", "btree (visitor)", visiting, visitingLive},
	{"gin", "gin (tags)", visiting, visitingLive},
	{"hot", "btree (seen)", `UPDATE visits SET seen = now() WHERE id = $1`, "\\set id random(1, 300000)\nUPDATE visits SET seen = now() WHERE id = :id"},
}

// realWrites gives the time and the WAL of pgbench with an index over those without. The two tables are fresh and warmed
// up, and then take turns, since one run differs from the next by more than an index adds.
func realWrites(b *testing.B, server *pgtest.Server, script, index string) (slowdown, walRatio float64) {
	file := filepath.Join(b.TempDir(), "script")
	pgtest.Must(b, os.WriteFile(file, []byte(script+";\n"), 0o600))
	pgbench := func(db *pgtest.DB, runs string) {
		command := exec.CommandContext(b.Context(), server.Binaries.Program("pgbench"), "-n", "-M", "prepared", "-t", runs, "-f", file, db.Conninfo())
		if output, err := command.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	catchUp := func(db *pgtest.DB) {
		db.Exec(`SELECT gin_clean_pending_list(indexname::regclass) FROM pg_indexes WHERE indexdef LIKE '%USING gin%'`)
	}
	indexed, bare := server.Database(b), server.Database(b)
	both := []*pgtest.DB{indexed, bare}
	indexed.Exec(visits + `; CREATE INDEX ON visits USING ` + index)
	bare.Exec(visits)
	for _, db := range both {
		db.Exec(`VACUUM ANALYZE visits`)
	}
	bare.Exec(`CHECKPOINT`)
	for _, db := range both {
		pgbench(db, "60000")
		catchUp(db)
	}
	took, wal := map[*pgtest.DB]float64{}, map[*pgtest.DB]float64{}
	measure := func(db *pgtest.DB, work func()) {
		before := db.Text(`SELECT pg_current_wal_insert_lsn()`)
		took[db] += seconds(work)
		wal[db] += number(b, db, `SELECT pg_current_wal_insert_lsn() - $1::pg_lsn`, before)
	}
	inTurn(both, func(db *pgtest.DB) float64 {
		measure(db, func() { pgbench(db, "4000") })
		return took[db]
	})
	measure(indexed, func() { catchUp(indexed) })
	return took[indexed] / took[bare], wal[indexed] / wal[bare]
}

// BenchmarkWrites sets what an index adds to a write against pgbench on the real table, between two checkpoints.
func BenchmarkWrites(b *testing.B) {
	server := pgtest.Start(b, pgtest.Default, pgtest.Settings{
		"fsync": "on", "full_page_writes": "on", "synchronous_commit": "off", "max_wal_size": "8GB", "checkpoint_timeout": "1h"})
	db, store := server.Database(b), server.Store(b)
	for _, c := range writeCases {
		b.Run(c.name, func(b *testing.B) {
			figures := medians{}
			for b.Loop() {
				slowdown, walRatio := realWrites(b, server, c.script, c.index)
				figures.add("real-slowdown", slowdown)
				figures.add("real-WAL", walRatio)

				db.Exec(visits + `; ANALYZE visits`)
				cliOn(b, store).run("run", "--name", "s", "--source", db.Conninfo(), "--ddl", "CREATE INDEX ON visits USING "+c.index, "--query", c.query)
				for unit, column := range map[string]string{"told-slowdown": "median_ms", "told-WAL": "wal_bytes"} {
					figures.add(unit, number(b, store, fmt.Sprintf(
						`SELECT max(%s::float8) FILTER (WHERE picked) / max(%[1]s) FILTER (WHERE NOT picked) FROM pgdyno.queries`, column)))
				}
				cliOn(b, store).run("drop", "s")
			}
			figures.report(b)
		})
	}
}

var settingsLine = regexp.MustCompile(`SET LOCAL \w+\.\w+ = .*;`)

// BenchmarkFilteredRecall follows the advice on the whole table, for 500 vectors that are in no table.
func BenchmarkFilteredRecall(b *testing.B) {
	server := pgtest.Start(b, 18, pgtest.Settings{"shared_buffers": "2GB", "maintenance_work_mem": "1GB"})
	db, store := server.Database(b), server.Store(b)
	paste(b, db, "", "--file", "../vectors/products.sql")
	db.Exec(`CREATE TABLE stock AS SELECT id, abs(hashint4(id)) % 100 AS shop, embedding FROM items; ANALYZE stock`)
	worst := map[string]float64{}
	for b.Loop() {
		for _, kept := range []int{50, 10, 1} {
			for _, limit := range []int{10, 50} {
				query := fmt.Sprintf(`SELECT id FROM stock WHERE shop < %d ORDER BY embedding <#> $1 LIMIT %d`, kept, limit)
				found := `ARRAY(` + strings.Replace(query, "$1", "asked.embedding", 1) + `)`
				db.Exec(`DROP TABLE IF EXISTS exact; CREATE TABLE exact AS SELECT embedding, ` + found + ` AS ids FROM questions asked`)
				for _, sample := range []string{"100%", "1/4"} {
					cliOn(b, store).run("run", "--name", "s", "--source", db.Conninfo(), "--sample", sample, "--recall", "0.95", "--query", query,
						"--ddl", "CREATE INDEX ON stock USING hnsw (embedding vector_ip_ops)", "--vary", "m=16",
						"--alternative", "ivfflat (embedding vector_ip_ops) WITH (lists = 256)")
					if clause := store.Text(`SELECT definition FROM pgdyno.recommend('s')`); clause != "" {
						db.Exec(`CREATE INDEX advised ON stock ` + clause)
					}
					reason := store.Text(`SELECT reason FROM pgdyno.recommend('s')`)
					recall := number(b, db, settingsLine.FindString(strings.SplitAfter(reason, "; it ")[0])+fmt.Sprintf(`
						SELECT avg((SELECT count(*) FROM unnest(%s) id WHERE id = ANY (ids)) / %d.0) FROM exact asked`, found, limit))
					fmt.Printf("%d%%, LIMIT %d, on %s: recall %.3f. %s\n", kept, limit, sample, recall, reason)
					if least, ok := worst[sample]; !ok || recall < least {
						worst[sample] = recall
					}
					db.Exec(`DROP INDEX IF EXISTS advised`)
					cliOn(b, store).run("drop", "s")
				}
			}
		}
	}
	b.ReportMetric(worst["100%"], "worst-from-all")
	b.ReportMetric(worst["1/4"], "worst-from-a-quarter")
}
