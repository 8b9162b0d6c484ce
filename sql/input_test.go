package sql_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestBadInputIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 'taken'); SELECT pgdyno.add_target('far', 'host=/nowhere');
		CREATE TABLE bare AS SELECT 1 AS id; CREATE TABLE hollow (id int PRIMARY KEY); CREATE VIEW sight AS TABLE bare`)
	for arguments, words := range map[string][]string{
		`name => 'taken'`:          {`"taken" is in use`, "another name"},
		`name => ''`:               {"cannot be the name", "1 to 200"},
		`name => E'a\033[2J'`:      {`a\u001b[2J`, "control characters"},
		`preset => 'modern'`:       {`"modern"`, "classic"},
		`rows => 0`:                {"rows is 0", "1 to 68719476736"},
		`rows => 68719476737`:      {"rows is 68719476737", "1 to 68719476736"},
		`rows => 3000000000`:       {"3000000000", "int8"},
		`ordering => '{shuffled}'`: {`"shuffled"`, "nearly_sorted"},
		`ordering => '{}'`:         {"empty"},
		`key => 'int4); DROP'`:     {`"int4); DROP"`, "uuid"},
		`key => 'vector(0)'`:       {`"vector(0)"`, "16000"},
		`key => 'vector(3)'`:       {"pgvector", "CREATE EXTENSION"},
		`rounds => 1001`:           {"rounds is 1001", "1 to 1000"},
		`tolerance => 0`:           {"tolerance is 0", "above 0"},
		`tolerance => 'NaN'`:       {"tolerance is NaN"},
		`budget => '-1h'`:          {"budget is -01:00:00"},
		`disk_limit => 'lots'`:     {`"lots"`, "50GB"},
		`target => 'nowhere'`:      {`no target "nowhere"`},

		`rows => 10, distinct_keys => 11`:                    {"distinct_keys is 11", "1 to 10"},
		`definition => 'btree (id); DROP TABLE bare'`:        {"second statement: DROP TABLE bare"},
		`definition => 'btree (id) /* ; */ WHERE name = '''`: {"never closed"},
		`definition => 'btree (nope)'`:                       {"btree (nope)", `column "nope" does not exist`, "id (int4)"},
		`definition => 'ctree (id)'`:                         {`access method "ctree" does not exist`},
		`definition => 'CREATE INDEX ON t (id)'`:             {"belongs in ddl"},

		`vary => '[1]'`:                                       {"JSON object", "maintenance_work_mem"},
		`vary => '{"work_mem": []}'`:                          {"no usable value for work_mem"},
		`vary => '{"work_mem": [null]}'`:                      {"no usable value for work_mem"},
		`vary => '{"maintenence_work_mem": ["1MB"]}'`:         {`"maintenence_work_mem"`, "Did you mean maintenance_work_mem?"},
		`vary => '{"my.typo": [1]}'`:                          {`"my.typo"`, "extension"},
		`vary => '{"maintenance_work_mem": ["3TB"]}'`:         {"3TB is out of range", "2147483647kB"},
		`vary => '{"maintenance_work_mem": ["1MB''; --"]}'`:   {`"1MB'; --"`, "64MB"},
		`vary => '{"max_parallel_maintenance_workers": 1.5}'`: {`"1.5"`, "whole number"},
		`vary => '{"shared_buffers": ["1GB"]}'`:               {"shared_buffers", "restart"},
		`vary => '{"max_wal_size": ["1GB"]}'`:                 {"max_wal_size", "within a session"},
		`vary => '{"statement_timeout": [1]}'`:                {"sets itself", "trial_timeout"},
		`vary => '{"jit": ["maybe"]}'`:                        {`"maybe"`, "on, off"},
		`vary => '{"default_tablespace": ["ssd"]}'`:           {`"ssd"`, "default_tablespace"},
		`settings => '{"work_mem": ["1MB", "2MB"]}'`:          {"several values", "vary"},

		`vary => '{"work_mem": 64}', settings => '{"Work_Mem": 64}'`:                                         {"work_mem is both"},
		`vary => jsonb_build_object('work_mem', ARRAY(SELECT generate_series(1000, 2000)))`:                  {"1001 candidates", "limit is 1000"},
		`rows => 400000, key => 'text', settings => '{"maintenance_work_mem": "4MB"}', disk_limit => '30MB'`: {"table 26MB + index", "+ temp files 19.8MB + WAL", "disk_limit is 30MB"},

		`target => 'far', vary => '{"maintenence_work_mem": 1}'`: {"Did you mean maintenance_work_mem?"},
		`target => 'far', vary => '{"shared_buffers": 1}'`:       {"restart"},
		`target => 'postgres://me:secret@far/db'`:                {"never stores"},
		`target => 'host=far password = secret'`:                 {"never stores"},

		`index => 'bare'`:                    {"public.bare is not an index", "indexes_of"},
		`index => 'Nope; DROP'`:              {"there is no index Nope; DROP"},
		`indexes_of => '"BARE"'`:             {"Did you mean public.bare?"},
		`indexes_of => 'bare'`:               {"has no indexes", "ddl"},
		`indexes_of => 'sight'`:              {"not a permanent table"},
		`indexes_of => 'hollow'`:             {"has no rows"},
		`index => 'a', ddl => 'b'`:           {"exclude each other"},
		`index => 'hollow_pkey', rows => 10`: {"copies a table"},
		`ddl => 'drop_table :bare'`:          {"no statement of SQL"},
	} {
		db.Refuses("SELECT pgdyno.sweep("+arguments+")", words...)
	}
	db.Expect("taken|1|2|1", `SELECT string_agg(name, ','), (SELECT count(*) FROM _pgdyno_river.river_job),
		(SELECT count(*) FROM pgdyno.targets), (TABLE bare) FROM pgdyno.sweeps`)
}

func TestTheRangeIsTheServers(t *testing.T) {
	t.Parallel()
	const call = `SELECT pgdyno.sweep(name => 's', vary => '{"maintenance_work_mem": ["64kB"]}')`
	pgtest.Shared(t, 14).Store(t).Refuses(call, "64kB is out of range", "1MB to 2147483647kB")
	pgtest.Shared(t, 18).Store(t).Expect("s", call)
}

func TestAnExtensionsSettingsCanBeVaried(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 18).Store(t)
	db.Extension("vector")
	db.Close() // a new session has not loaded the library
	db.Expect("s", `SELECT pgdyno.sweep(name => 's', vary => '{"hnsw.ef_search": [10, 20]}')`)
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 's', rows => 10, ordering => '{" Nearly-Sorted", nearly_sorted}', key => 'BIGINT',
		vary => '{" Maintenance_Work_Mem": ["32 MB", "32mb", "32M", "1GiB", "1.5GB", 1024, "1048576B", " 2_048 kB"]}',
		settings => '{"jit": false, "random_page_cost": 1.10, "vacuum_cost_delay": "0.5"}')`)
	db.Expect("nearly_sorted|1MB 1024, 2MB 2048, 32MB 32768, 1GB 1048576, 1536MB 1572864",
		`SELECT subject, string_agg(candidate || ' ' || memory_kb, ', ' ORDER BY position) FROM pgdyno.candidates GROUP BY 1`)
	db.Expect(`{"jit": "off", "random_page_cost": "1.1", "vacuum_cost_delay": "500us"}`, `SELECT settings FROM pgdyno.sweeps`)

	for _, count := range []string{"5M", "5m", "5_000_000", "5,000,000", "5e6", " 5000k ", "0.005B"} {
		db.Expect("5000000", `SELECT _pgdyno.read_count('rows', $1)`, count)
	}
	db.Expect("536870912", `SELECT _pgdyno.read_count('rows', '2^29')`)
	for _, count := range []string{"1.5", "5.000", "1,5M", "5MB", "many", ""} {
		db.Refuses(`SELECT _pgdyno.read_count('rows', '`+count+`')`, `"`+count+`"`, "5_000_000")
	}
	db.Refuses(`SELECT _pgdyno.read_count('rows', '2^99')`, "out of range")
}

func TestARolledBackSweepLeavesNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`BEGIN; SET LOCAL search_path = public, pg_catalog; SELECT pgdyno.sweep(settings => '{"default_text_search_config": "simple"}')`)
	db.Expect("queued|no runner|0|70", `SELECT state, waiting_for, trials_done, trials_planned FROM pgdyno.sweeps`)
	// Nor does asking the server change the caller's session.
	db.Expect("public, pg_catalog|0|pg_catalog.english", `SELECT current_setting('search_path'), current_setting('lock_timeout'), current_setting('default_text_search_config')`)
	db.Exec(`ROLLBACK`)
	db.Expect("0|0", `SELECT (SELECT count(*) FROM pgdyno.sweeps), (SELECT count(*) FROM _pgdyno_river.river_job)`)
	db.ExpectTidy()
}

func TestAnOpenTransactionHoldsUpNoOtherSweep(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`BEGIN; SELECT pgdyno.sweep()`)
	other := db.As(db.User)
	other.Expect("second", `SET lock_timeout = '5s'; SELECT pgdyno.sweep(name => 'second')`)
	db.Exec(`COMMIT`)
	db.Expect("1", `SELECT count(*) FROM _pgdyno.step`)
}

func TestTheClassicPreset(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 'whole', preset => 'classic'),
		pgdyno.sweep(name => 'changed', preset => 'classic', rows => 10, ordering => '{random}', vary => '{"max_parallel_maintenance_workers": [0, 2]}')`)
	db.Expect("sorted|536870912|22 GB\nrandom|536870912|22 GB",
		`SELECT subject, table_rows, pg_size_pretty(heap_bytes) FROM pgdyno.subjects WHERE sweep = 'whole' ORDER BY position`)
	db.Expect("changed|64MB, 0 workers; 64MB, 2 workers|0\nwhole|1MB; 32MB; 128MB; 512MB; 1GB; 2GB; 4GB|0", `
		SELECT sweep, string_agg(candidate, '; ' ORDER BY position), min(settings->>'max_parallel_maintenance_workers')
		FROM pgdyno.candidates WHERE subject = 'random' GROUP BY 1 ORDER BY 1`)
}

func TestChosenCandidatesStayWithinTheServersMemory(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	const most = `SELECT max(memory_kb) / 1024, count(*) FILTER (WHERE baseline AND settings = '{"maintenance_work_mem": "64MB"}'),
		string_agg(DISTINCT settings->>'max_parallel_maintenance_workers', ',') FROM pgdyno.candidates WHERE sweep = $1`
	db.Exec(`SELECT pgdyno.sweep(name => 'unknown', rows => 500000000, ordering => '{random}')`)
	db.Expect("128|1|0,1,2", most, "unknown")
	db.Expect("t", `SELECT hint LIKE '%--vary maintenance_work_mem=128MB,__GB' FROM pgdyno.warnings WHERE code = 'memory_capped'`)

	db.Exec("ALTER DATABASE " + db.Name + " SET effective_cache_size = '12GB'")
	db.Close()
	db.Exec(`SELECT pgdyno.sweep(name => 'told', rows => 500000000, ordering => '{random}'),
		pgdyno.sweep(name => 'hash', rows => 500000000, ordering => '{random}', definition => 'hash (id)')`)
	db.Expect("3072|1|0,1,2", most, "told")
	db.Expect("3072|1|", most, "hash")
}

func TestFixedSettingsShapeTheChosenCandidates(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(`SELECT pgdyno.sweep(name => 'memory', ordering => '{random}', settings => '{"maintenance_work_mem": "1MB"}'),
		pgdyno.sweep(name => 'workers', ordering => '{random}', settings => '{"max_parallel_maintenance_workers": 2}')`)
	db.Expect("0", `SELECT count(*) FROM pgdyno.candidates WHERE sweep = 'memory' AND (baseline OR chosen_for LIKE '%current%')`)
	db.Expect("t", `SELECT memory_kb > 1.4 * needed_kb FROM pgdyno.candidates JOIN pgdyno.subjects USING (sweep) WHERE sweep = 'workers' AND chosen_for = 'no spill'`)
}
