//go:build linux

package main

import (
	"fmt"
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
}

// It is judged on these.
var judgingTables = []benchTable{
	{name: "words", indexes: []string{
		"ON words (word)", `ON words (word COLLATE "pl-x-icu")`, "ON words (reverse(word))", "ON words (length(word))",
		"ON words USING hash (word)", "ON words USING gin (word gin_trgm_ops)",
	}},
	{name: "lines", indexes: []string{
		"ON lines (path, number)", "ON lines (line)", "ON lines (line) WHERE line LIKE '#define%'",
		"ON lines (file_id) INCLUDE (number)", "CONCURRENTLY ON lines (number)", "ON lines USING brin (file_id)",
	}},
	{name: "events", indexes: []string{
		"ON events (user_id)", "ON events (kind)", "ON events (token)", "ON events USING hash (token)",
		"ON events USING gist (place)", "ON events USING gin (payload)",
	}},
	{name: "images", indexes: []string{
		"ON images USING hnsw (pixels vector_l2_ops)", "ON images USING ivfflat (pixels vector_l2_ops) WITH (lists = 60)",
	}},
}

var coldTables = []benchTable{
	{"payments", 1 << 24, []string{"ON payments (account_id)", "ON payments (paid_at)"}},
	{name: "lines", indexes: []string{"ON lines (line)", "ON lines (file_id)"}},
}

// Each index gets these in turn, one to an iteration.
var benchSettings = [][]string{
	{"--vary", "maintenance_work_mem=64MB"},
	{"--vary", "maintenance_work_mem=2GB", "--settings", "max_parallel_maintenance_workers=0"},
	{"--vary", "maintenance_work_mem=64MB", "--settings", "max_parallel_maintenance_workers=0"},
	{"--vary", "maintenance_work_mem=2GB", "--settings", "max_parallel_maintenance_workers=1"},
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

// An outcome is a forecast beside the facts. The errors are shares of the real figure.
type outcome struct {
	isBtree, isLarge, isInRange    bool
	timeError, sizeError, upperEnd float64
}

// judge forecasts a build, and then pastes its script. prepare comes between the two.
func judge(b *testing.B, db *pgtest.DB, index string, flags []string, prepare func()) outcome {
	b.Helper()
	c := cliOn(b, db)
	c.run(with(flags, "run", "--name", "s", "--ddl", "CREATE INDEX "+index)...)
	told := func(column string) float64 { return number(b, db, `SELECT `+column+` FROM pgdyno.totals('s') LIMIT 1`) }
	forecast, low, high := told("seconds"), told("low_seconds"), told("high_seconds")
	script := c.run("report", "s", "--format", "sql")
	prepare()
	took := paste(b, db, script)
	result := outcome{
		isBtree:   !strings.Contains(index, "USING"),
		isLarge:   number(b, db, `SELECT max(table_rows) FROM pgdyno.forecast('s')`) > 0.98*(1<<24),
		isInRange: low <= took && took <= high,
		timeError: forecast/took - 1,
		sizeError: told("index_bytes")/dropIndex(b, db) - 1,
		upperEnd:  high/forecast - 1,
	}
	fmt.Printf("%s; %s: forecast %.1f s (%.1f to %.1f), took %.1f s; time %+.0f%%, size %+.0f%%\n", index,
		db.Text(`SELECT settings FROM pgdyno.forecast('s')`), forecast, low, high, took, 100*result.timeError, 100*result.sizeError)
	c.run("drop", "s")
	return result
}

// summarise prints the figures of the btrees, and those of the other methods.
func summarise(outcomes []outcome) {
	for _, family := range []string{"btree", "other methods"} {
		var errors, leans []float64
		var inRange, worstSize, upperEnd float64
		for _, one := range outcomes {
			if one.isBtree != (family == "btree") {
				continue
			}
			errors, leans = append(errors, math.Abs(one.timeError)), append(leans, one.timeError)
			worstSize = max(worstSize, math.Abs(one.sizeError))
			if one.isInRange {
				inRange++
			}
			if one.isLarge {
				upperEnd = max(upperEnd, one.upperEnd)
			}
		}
		if len(errors) > 0 {
			fmt.Printf("%s: median error %.1f%%, worst %.0f%%, lean %+.1f%%, worst size %.1f%%, in range %.0f of %d, upper end from 2^24 rows %+.0f%%\n",
				family, 100*median(errors), 100*slices.Max(errors), 100*median(leans), 100*worstSize, inRange, len(errors), 100*upperEnd)
		}
	}
}

func judgeTables(b *testing.B, tables []benchTable, flags []string, prepare func(*testing.B, *pgtest.DB)) {
	var outcomes []outcome
	for _, table := range tables {
		b.Run(table.name, func(b *testing.B) {
			db := table.load(b)
			for round := 0; b.Loop(); round++ {
				for i, index := range table.indexes {
					settings := benchSettings[(i+round)%len(benchSettings)]
					outcomes = append(outcomes, judge(b, db, index, slices.Concat(flags, settings), func() { prepare(b, db) }))
				}
			}
		})
	}
	summarise(outcomes)
}

// BenchmarkForecast judges forecasts from samples against the pasted script on the whole table.
func BenchmarkForecast(b *testing.B) {
	asItIs, warm := func(*testing.B, *pgtest.DB) {}, []string{"--sample", "1/32"}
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

// BenchmarkAuto asks with --sample auto, and then builds with each candidate on the whole table.
func BenchmarkAuto(b *testing.B) {
	const index = "CREATE INDEX ON payments (account_id)"
	db := benchTable{name: "payments", rows: 1 << 26}.load(b)
	c, m, builds := cliOn(b, db), medians{}, medians{}
	var picks []string
	for b.Loop() {
		db.Exec(`CHECKPOINT`)
		asking := seconds(func() { fmt.Print(c.run("run", "--name", "s", "--ddl", index, "--sample", "auto")) })
		picks = append(picks, db.Text(`SELECT settings FROM pgdyno.forecast('s') WHERE picked`))
		for line := range strings.Lines(db.Text(`
			SELECT settings, string_agg(format('SET %s = %L; ', key, value), ''), picked
			FROM pgdyno.forecast('s'), jsonb_each_text(settings) GROUP BY settings, picked`)) {
			fields := strings.Split(strings.TrimSpace(line), "|")
			script, isPick := fields[1]+index, fields[2] == "t"
			if isPick {
				script = c.run("report", "s", "--format", "sql")
			}
			took := paste(b, db, script)
			dropIndex(b, db)
			fmt.Printf("%s took %.1f s\n", fields[0], took)
			builds.add(fields[0], took)
			if isPick {
				m.add("auto-s", asking)
				m.add("build-s", took)
				m.add("auto/build", asking/took)
			}
		}
		c.run("drop", "s")
	}
	best := math.Inf(1)
	for _, times := range builds {
		best = min(best, median(times))
	}
	for _, pick := range picks {
		m.add("pick-slower-%", 100*(median(builds[pick])/best-1))
	}
	m.report(b)
}
