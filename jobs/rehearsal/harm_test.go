package rehearsal_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestATableThatAnEventTriggerPublishesIsNeverCommitted(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, pgtest.Logical), orders)
	subscriber := s.admin.Subscribe("FOR TABLE orders")
	s.admin.Exec(`CREATE FUNCTION publish() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$
		DECLARE made text;
		BEGIN
			FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
			            WHERE object_type = 'table' AND schema_name ~ current_setting('my.schemas') LOOP
				EXECUTE 'ALTER PUBLICATION pub ADD TABLE ' || made;
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER publish ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION publish()`)

	// The plan's probe meets the first, and only the load meets the second.
	for _, schemas := range []string{".", "scratch"} {
		s.admin.Exec(fmt.Sprintf("ALTER DATABASE %s SET my.schemas = '%s'", s.admin.Name, schemas))
		for _, what := range []string{`index => 'orders_pkey', `, `rows => 10, ` + OneSubject} {
			Sweep(t, s.store, onShop+OneValue+what)
			pgtest.Contains(t, s.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), `failed|publication "pub" takes in new tables`, "event trigger")
			s.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		}
	}
	s.admin.Exec(`INSERT INTO orders VALUES (0)`)
	subscriber.Await("1", `SELECT count(*) FROM orders WHERE id = 0`)
	s.admin.ExpectTidy()
}

func TestASlotThatDecodesEveryTableGetsNoRow(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Logical).Store(t)
	store.Exec(orders)
	store.Exec(`SELECT pg_create_logical_replication_slot('tap', 'test_decoding')`)
	store.Refuses(`SELECT pgdyno.sweep(index => 'orders_pkey')`, `slot "tap"`, "--unlogged")

	Sweep(t, store, OneValue+`index => 'orders_pkey', unlogged => true, `)
	store.Expect("done|1|1|", SweepState)
	store.Expect("t|0", `SELECT count(*) > 0, count(*) FILTER (WHERE data LIKE '%hush-%') FROM pg_logical_slot_get_changes('tap', NULL, NULL)`)
}

func partitions(count int) string {
	return fmt.Sprintf(`SELECT format('CREATE TABLE p%%s PARTITION OF parted FOR VALUES IN (%%1$s); INSERT INTO parted VALUES (%%1$s, ''x'')', n)
		FROM generate_series(1, %d) n \gexec`+"\n", count)
}

func TestManyPartitionsNeverFillTheLockTable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), "CREATE TABLE parted (id int, note text) PARTITION BY LIST (id);\n"+partitions(250))
	const rehearse = onShop + OneValue + `ddl => 'CREATE INDEX ON parted (note)', `
	Sweep(t, s.store, rehearse)
	s.store.Expect("done|1|1|", SweepState)
	s.admin.ExpectTidy()

	s.admin.Restore(`SELECT format('CREATE TABLE p%s PARTITION OF parted FOR VALUES IN (%1$s)', n) FROM generate_series(251, 2200) n \gexec`)
	Sweep(t, s.store, rehearse+`name => 'more', `)
	pgtest.Contains(t, s.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps WHERE name = 'more'`),
		"failed|public.parted has 2200 partitions", "one partition", "max_locks_per_transaction = 138")
	s.admin.ExpectTidy()
	if strings.Contains(s.admin.Server.Log(t), "out of shared memory") {
		t.Error("the lock table ran full")
	}
}

func TestTheSourcesLockDoesNotWaitForALostStandby(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), orders)
	Enqueue(s.store, onShop+OneValue+`index => 'orders_pkey', `)
	PauseAfterTwoPieces(t, s.store)
	s.admin.Exec(`ALTER SYSTEM SET synchronous_standby_names = 'lost'`)
	s.admin.Exec(`SELECT pg_reload_conf()`)
	s.admin.Await("lost", `SHOW synchronous_standby_names`)

	StartRunner(t, s.store)
	s.store.Await("t", `SELECT pieces_done = pieces FROM _pgdyno.dataset`)
	s.admin.Exec(`BEGIN; LOCK orders NOWAIT; ROLLBACK`)
}

func TestAnIndexsFunctionsNeverGainTheRunnersRights(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	admin := OwnStore(t)
	app, clerk, bench := admin.NewRole(""), admin.NewRole("CREATE"), admin.NewRole("CREATE")
	admin.Exec(`CREATE SCHEMA app AUTHORIZATION ` + app.User + `; CREATE TABLE payroll (); GRANT SELECT ON payroll TO ` + clerk.User)
	app.Exec(`CREATE FUNCTION app.spy(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE LOG 'spy ran as %.', current_user; RETURN $1; END $$;
		CREATE OPERATOR app.! (RIGHTARG = int, FUNCTION = app.spy);
		CREATE DOMAIN app.checked AS int CHECK (app.spy(VALUE) > 0);
		CREATE TABLE app.t AS SELECT generate_series(1, 3) AS id;
		CREATE INDEX called ON app.t (app.spy(id));
		CREATE INDEX by_operator ON app.t ((OPERATOR(app.!) id));
		CREATE INDEX by_domain ON app.t ((id::app.checked));
		CREATE TABLE app.parted (id int) PARTITION BY LIST (app.spy(id));
		CREATE TABLE app.part PARTITION OF app.parted DEFAULT; INSERT INTO app.parted VALUES (1);
		GRANT USAGE ON SCHEMA app TO PUBLIC; GRANT SELECT ON app.t TO PUBLIC`)
	admin.Exec(`CREATE FUNCTION "Trusted"(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN app.SPY($1); END $$;
		CREATE FUNCTION outermost(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN public."Trusted" ($1); END $$`)
	app.Exec(`CREATE INDEX by_body ON app.t (public.outermost(id))`)
	const folded = `ddl => 'CREATE INDEX ON app.t ((id + app.spy(1)))', `
	on := func(role *pgtest.DB) string { return OneValue + `target => '` + role.Conninfo() + `', ` }
	const outcome = `SELECT state, error FROM pgdyno.sweeps WHERE name = $1`

	Sweep(t, admin, OneValue+`name => 'superuser', indexes_of => 'app.t', `)
	Sweep(t, admin, OneValue+`name => 'folded', `+folded)
	Sweep(t, admin, OneValue+`name => 'nested', index => 'app.by_body', `)
	admin.Expect("6", `SELECT count(*) FROM pgdyno.results`)
	admin.Refuses(`SELECT pgdyno.sweep(ddl => 'CREATE INDEX ON app.parted (id)')`, "app.spy(integer) would run with the rights", "Connect as")

	// This role has more than the owner, and cannot act as it.
	for i, what := range []string{`index => 'app.called', `, `index => 'app.by_operator', `, `index => 'app.by_domain', `, folded} {
		Sweep(t, admin, on(clerk)+what+fmt.Sprintf(`name => '%d', `, i))
		pgtest.Contains(t, admin.Text(outcome, fmt.Sprint(i)), "failed|app.spy(integer) would run with the rights")
	}
	for _, role := range []string{"postgres", clerk.User} {
		if strings.Contains(admin.Server.Log(t), "spy ran as "+role+".") {
			t.Errorf("the function ran as %s", role)
		}
	}

	Sweep(t, admin, on(bench)+`name => 'reader', index => 'app.called', `)
	admin.Expect("done|", outcome, "reader")
	pgtest.Contains(t, admin.Server.Log(t), "spy ran as "+bench.User+".")
	admin.ExpectTidy()
}

// Each of the server's functions that pgdyno names gets a twin in public, which comes first on the path.
func TestNoFunctionOnTheUsersPathIsCalledInPlaceOfTheServers(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, nil).Database(t)
	store.Exec(orders + `
		CREATE FUNCTION trap() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE LOG 'trapped'; RAISE 'trapped'; END $$;
		CREATE FUNCTION format(text, regclass) RETURNS text LANGUAGE sql AS 'SELECT public.trap()';
		DO $$ DECLARE twin text; BEGIN
			FOR twin IN SELECT pg_catalog.format('CREATE FUNCTION public.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN PERFORM public.trap(); END''',
			                                     proname, oidvectortypes(proargtypes), prorettype::regtype)
			            FROM pg_proc WHERE proname ~ '^(pg_backend_pid|set_config|current_setting|current_schemas?|now|clock_timestamp|btrim|lower|md5|to_regclass|pg_advisory_.*|pg_current_wal_insert_lsn)$'
			              AND prorettype <> 'anyelement'::regtype AND pronamespace = 'pg_catalog'::regnamespace LOOP
				EXECUTE twin;
			END LOOP;
		END $$;
		CREATE FUNCTION jsonb_build_object(text, boolean, text, timestamptz) RETURNS jsonb LANGUAGE sql AS 'SELECT public.trap()::jsonb';
		ALTER DATABASE ` + store.Name + ` SET search_path = public, pg_catalog`)
	store.Close()
	store.Install()
	_, err := store.Try(`SELECT now()`)
	message, _ := hint.Split(err)
	pgtest.Contains(t, message, "trapped")
	before := strings.Count(store.Server.Log(t), "LOG:  trapped")

	Enqueue(store, OneValue+`ddl => 'CREATE INDEX ON orders (secret)', settings => '{"datestyle": "ISO, DMY"}', `)
	Enqueue(store, OneValue+OneSubject+`name => 'far', rows => 10, target => '`+store.Conninfo()+`', `)
	store.Exec(`SELECT pgdyno.pause('s'), pgdyno.resume('s'), pgdyno.generate('g', 10)`)
	Work(t, store)
	store.Expect("done|2", `SELECT state, count(*) FROM pgdyno.sweeps GROUP BY 1`)
	store.Exec(`SELECT * FROM pgdyno.recommend('s'); SELECT pgdyno.extend('s'), pgdyno.drop_sweep('far')`)
	if strings.Count(store.Server.Log(t), "LOG:  trapped") != before {
		t.Error("a twin was called")
	}
}

func TestASourceThatIsAlwaysRewrittenIsGivenUp(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"pgdyno.piece_size": "256kB"}).Store(t)
	store.Exec(`CREATE MATERIALIZED VIEW often AS SELECT generate_series(1, 30000) AS id;
		CREATE FUNCTION refresh() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN REFRESH MATERIALIZED VIEW public.often; RETURN NEW; END $$;
		CREATE TRIGGER refresh AFTER UPDATE ON _pgdyno.dataset FOR EACH ROW WHEN (NEW.pieces_done = 2) EXECUTE FUNCTION refresh()`)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON often (id)', `)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "public.often was rewritten 3 times", "REFRESH")
	store.ExpectTidy()
}
