//go:build linux

package main

import (
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/cache"
	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A benchTable is made by the file of its name in testdata/tables, which may take a number of rows.
type benchTable struct {
	name    string
	rows    int
	indexes []string // what follows CREATE INDEX
}

// The model was tuned on these.
var tuningTables = []benchTable{
	{"orders", 3_200_000, []string{
		"ON orders (customer_id)", "ON orders (basket_id)", "ON orders (product_id)", "ON orders (status)",
		"ON orders (placed_at)", "ON orders (total)", "ON orders (coupon_id, customer_id)",
		`ON orders (email COLLATE "en-x-icu")`, "ON orders (invoice_url)", "ON orders (lower(email))",
		"ON orders (placed_at) WHERE status <> 'shipped'", "ON orders (customer_id) INCLUDE (total, placed_at)",
		"CONCURRENTLY ON orders (customer_id, placed_at)", "ON orders USING hash (invoice_url)",
		"ON orders USING brin (placed_at)", "ON orders USING gist (ships_to)", "ON orders USING spgist (ships_to)",
		"ON orders USING gin (details)", "ON orders USING gin (email gin_trgm_ops)",
	}},
	{"products", 100_000, []string{
		"ON products USING hnsw (embedding vector_l2_ops)",
		"ON products USING ivfflat (embedding vector_l2_ops) WITH (lists = 200)",
	}},
	{name: "words", indexes: []string{
		"ON words (word)", `ON words (word COLLATE "pl-x-icu")`, "ON words (reverse(word))", "ON words (length(word))",
		"ON words USING hash (word)", "ON words USING gin (word gin_trgm_ops)", "ON words USING spgist (word)",
	}},
	{name: "lines", indexes: []string{
		"ON lines (path, number)", "ON lines (line)", "ON lines (line) WHERE line LIKE '#define%'",
		"ON lines (file_id) INCLUDE (number)", "CONCURRENTLY ON lines (number)", "ON lines USING brin (file_id)",
	}},
	{name: "events", indexes: []string{
		"ON events (user_id)", "ON events (kind)", "ON events (token)", "ON events USING hash (token)",
		"ON events USING gist (place)", "ON events USING gin (payload)",
	}},
	{name: "stays", indexes: []string{
		"ON stays USING gist (nights)", "ON stays USING gist (prices)", "ON stays USING gist (hotel)", "ON stays USING gist (address inet_ops)",
		"ON stays USING spgist (nights)", "ON stays USING spgist (hotel)", "ON stays USING spgist (address)", "ON stays USING spgist (page)",
		"ON stays USING spgist (map_view)",
	}},
	{name: "passages", indexes: []string{
		"ON passages USING hnsw (meaning vector_cosine_ops)", "ON passages USING hnsw (noise vector_l2_ops)",
		"ON passages USING hnsw (meaning vector_l2_ops) WITH (m = 8, ef_construction = 32)",
	}},
	{name: "images", indexes: []string{
		"ON images USING hnsw (pixels vector_l2_ops)", "ON images USING ivfflat (pixels vector_l2_ops) WITH (lists = 60)",
	}},
}

// It is judged on these.
var judgingTables = []benchTable{
	{name: "trips", indexes: []string{
		"ON trips (driver_id)", "ON trips (rider)", "ON trips (started_at)", "ON trips (receipt)", "ON trips (city, started_at)",
		"ON trips (fare) WHERE fare > 20", "CONCURRENTLY ON trips (driver_id, started_at)", "ON trips USING hash (rider)",
		"ON trips USING hash (id)", "ON trips USING brin (started_at)", "ON trips USING brin (rider uuid_bloom_ops)", "ON trips USING gin (zones)",
	}},
	{name: "definitions", indexes: []string{
		`ON definitions (line COLLATE "en-x-icu")`, "ON definitions USING gin (line gin_trgm_ops)",
		"ON definitions USING gin (to_tsvector('simple', line))", "ON definitions USING gist (place)", "ON definitions USING gist (period)",
		"ON definitions USING spgist (place)", "ON definitions USING spgist (line)",
	}},
	{name: "voices", indexes: []string{
		"ON voices USING hnsw (print vector_l2_ops)", "ON voices USING hnsw (print vector_cosine_ops) WITH (m = 8, ef_construction = 40)",
		"ON voices USING ivfflat (print vector_l2_ops) WITH (lists = 280)", "ON voices USING ivfflat (print vector_ip_ops) WITH (lists = 600)",
	}},
}

var coldTables = []benchTable{
	{"payments", 1 << 24, []string{"ON payments (account_id)", "ON payments (paid_at)"}},
	{name: "lines", indexes: []string{"ON lines (line)", "ON lines (file_id)"}},
}

// load gives a store, on a server of its own, that has the table. The machine's cache must hold 16GB.
func (table benchTable) load(b *testing.B) *pgtest.DB {
	b.Helper()
	db := pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on", "effective_cache_size": "16GB"}).Store(b)
	paste(b, db, "", "--set", fmt.Sprint("rows=", table.rows), "--file", table.name+".sql")
	return db
}

// paste gives psql a script, after a checkpoint, and returns the seconds that it took.
func paste(b *testing.B, db *pgtest.DB, script string, flags ...string) float64 {
	b.Helper()
	db.Exec(`CHECKPOINT`)
	psql := exec.CommandContext(b.Context(), db.Server.Binaries.Program("psql"), with(flags, "-X", "--set", "ON_ERROR_STOP=1", db.Conninfo())...)
	psql.Dir, psql.Stdin = "testdata/tables", strings.NewReader(script)
	return seconds(func() {
		if output, err := psql.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	})
}

// dropIndex drops the one index that a script built, and returns its size.
func dropIndex(b *testing.B, db *pgtest.DB) float64 {
	b.Helper()
	const indexes = `FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('i', 'I')`
	bytes := number(b, db, `SELECT sum(pg_relation_size(oid)) `+indexes)
	db.Exec(db.Text(`SELECT format('DROP INDEX %I', relname) ` + indexes + ` AND NOT relispartition`))
	return bytes
}

// An outcome is a forecast beside the facts.
type outcome struct {
	index, script          string
	told, low, high, bytes float64
	took                   []float64
	realBytes              float64
}

func (o outcome) method() string {
	_, method, _ := strings.Cut(o.index, "USING ")
	return strings.Fields(method + " btree")[0]
}

func (o outcome) timeError() float64 { return o.told/median(o.took) - 1 }

func forecast(b *testing.B, db *pgtest.DB, index string, flags []string) outcome {
	b.Helper()
	c := cliOn(b, db)
	db.Exec(`CHECKPOINT`)
	c.run(with(flags, "run", "--name", "s", "--ddl", "CREATE INDEX "+index)...)
	defer c.run("drop", "s")
	told := func(column string) float64 { return number(b, db, `SELECT `+column+` FROM pgdyno.totals('s') LIMIT 1`) }
	return outcome{index: index, script: c.run("report", "s", "--format", "sql"),
		told: told("seconds"), low: told("low_seconds"), high: told("high_seconds"), bytes: told("index_bytes")}
}

// summarise prints the figures of each method.
func summarise(outcomes []outcome) {
	byMethod := map[string][]outcome{}
	for _, one := range outcomes {
		byMethod[one.method()] = append(byMethod[one.method()], one)
	}
	for _, method := range slices.Sorted(maps.Keys(byMethod)) {
		var errors, leans []float64
		var inRange, worstSize, upperEnd float64
		for _, one := range byMethod[method] {
			errors, leans = append(errors, math.Abs(one.timeError())), append(leans, one.timeError())
			worstSize, upperEnd = max(worstSize, math.Abs(one.bytes/one.realBytes-1)), max(upperEnd, one.high/one.told-1)
			if took := median(one.took); one.low <= took && took <= one.high {
				inRange++
			}
		}
		fmt.Printf("%s: median error %.0f%%, lean %+.0f%%, worst size %.0f%%, in range %.0f of %d, highest upper end %+.0f%%\n",
			method, 100*median(errors), 100*median(leans), 100*worstSize, inRange, len(errors), 100*upperEnd)
	}
}

// judgeTables forecasts a table's indexes, and then pastes their scripts in turns, a round to an iteration.
func judgeTables(b *testing.B, tables []benchTable, flags []string, prepare func(*testing.B, *pgtest.DB)) {
	var all []outcome
	for _, table := range tables {
		b.Run(table.name, func(b *testing.B) {
			db := table.load(b)
			var outcomes []outcome
			for _, index := range table.indexes {
				outcomes = append(outcomes, forecast(b, db, index, flags))
			}
			for b.Loop() {
				for i, one := range outcomes {
					prepare(b, db)
					outcomes[i].took = append(one.took, paste(b, db, one.script))
					outcomes[i].realBytes = dropIndex(b, db)
				}
			}
			for _, one := range outcomes {
				fmt.Printf("%s: told %.1f s (%.1f to %.1f), took %.1f s; time %+.0f%%, size %+.0f%%\n",
					one.index, one.told, one.low, one.high, one.took, 100*one.timeError(), 100*(one.bytes/one.realBytes-1))
			}
			all = append(all, outcomes...)
		})
	}
	summarise(all)
}

// BenchmarkForecast judges forecasts from samples against the pasted script on the whole table.
func BenchmarkForecast(b *testing.B) {
	asItIs, warm := func(*testing.B, *pgtest.DB) {}, []string{"--sample", "auto"}
	b.Run("tuned", func(b *testing.B) { judgeTables(b, tuningTables, warm, asItIs) })
	b.Run("judged", func(b *testing.B) { judgeTables(b, judgingTables, warm, asItIs) })
	b.Run("cold", func(b *testing.B) { judgeTables(b, coldTables, []string{"--sample", "1/16", "--cache", "cold"}, cool) })
}

// cool empties shared buffers by a restart, which is not pgdyno's way, and takes the tables out of the system's cache.
func cool(b *testing.B, db *pgtest.DB) {
	b.Helper()
	files := db.Text(`
		SELECT concat(current_setting('data_directory'), '/', pg_relation_filepath(oid), '.' || nullif(segment, 0))
		FROM pg_class, generate_series(0, (pg_relation_size(oid) - 1) >> 30) segment
		WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'`)
	db.Close()
	db.Server.Restart(b, "fast")
	stayed, err := cache.Evict(strings.Split(files, "\n"))
	if err != nil || stayed > 0 {
		b.Fatalf("%d bytes stayed in the cache: %v", stayed, err)
	}
}

// BenchmarkAsking sets the time from the command to the report against that of the real build.
func BenchmarkAsking(b *testing.B) {
	for _, power := range []int{25, 27} {
		b.Run(fmt.Sprint("2^", power), func(b *testing.B) {
			db := benchTable{name: "payments", rows: 1 << power}.load(b)
			c, m := cliOn(b, db), medians{}
			for b.Loop() {
				db.Exec(`CHECKPOINT`)
				asking := seconds(func() {
					c.run("run", "--name", "s", "--ddl", "CREATE INDEX ON payments (account_id)", "--sample", "auto")
				})
				took := paste(b, db, c.run("report", "s", "--format", "sql"))
				m.add("asking-s", asking)
				m.add("build-s", took)
				m.add("told-s", number(b, db, `SELECT seconds FROM pgdyno.recommend('s')`))
				m.add("asking/build", asking/took)
				dropIndex(b, db)
				c.run("drop", "s")
			}
			m.report(b)
		})
	}
}
