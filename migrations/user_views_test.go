package migrations_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/migrations"
)

// storeWithOldFunctions has three public functions with fewer arguments and columns than today's, and a role that may
// make views.
func storeWithOldFunctions(t *testing.T) (admin, owner, reader *pgtest.DB) {
	t.Helper()
	admin = pgtest.Shared(t, pgtest.Default).Database(t)
	owner, reader = admin.NewRole("CREATE"), admin.NewRole("")
	owner.Install()
	admin.Exec(`GRANT CREATE ON SCHEMA public TO PUBLIC`)
	owner.Exec(`SELECT pgdyno.sweep(name => 's', rows => 10, ordering => '{random}');
		DROP FUNCTION pgdyno.sweep, pgdyno.forecast, pgdyno.extend;
		CREATE FUNCTION pgdyno.sweep(name text DEFAULT NULL) RETURNS text LANGUAGE sql AS 'SELECT ''old''';
		CREATE FUNCTION pgdyno.forecast(sweep text) RETURNS TABLE (subject text) LANGUAGE sql AS 'SELECT ''old''';
		CREATE FUNCTION pgdyno.extend(sweep text) RETURNS void LANGUAGE sql AS '';
		GRANT USAGE ON SCHEMA pgdyno TO ` + reader.User + `;
		UPDATE _pgdyno.installation SET checksum = 'older'`)
	return admin, owner, reader
}

func TestViewsFollowAFunctionThatHasChanged(t *testing.T) {
	t.Parallel()
	admin, owner, reader := storeWithOldFunctions(t)
	owner.Exec(`GRANT EXECUTE ON FUNCTION pgdyno.extend TO ` + reader.User + ` WITH GRANT OPTION;
		CREATE VIEW starts AS SELECT pgdyno.sweep();
		-- An upgrade by revision 9 left such a function for a view.
		CREATE FUNCTION _pgdyno.recommend_until_0badcafe(sweep text) RETURNS TABLE (subject text) LANGUAGE sql AS 'SELECT ''old''';
		CREATE VIEW advice AS SELECT * FROM _pgdyno.recommend_until_0badcafe('s')`)
	reader.Exec(`CREATE VIEW "Forecasts" (what) WITH (security_barrier) AS SELECT DISTINCT * FROM pgdyno.forecast(sweep => 's');
		COMMENT ON VIEW "Forecasts" IS 'mine'; GRANT SELECT (what) ON "Forecasts" TO ` + owner.User + `;
		CREATE MATERIALIZED VIEW kept AS TABLE "Forecasts"`)

	for _, next := range []string{"sweep-2", "sweep-3"} {
		admin.Exec(`UPDATE _pgdyno.installation SET checksum = 'older'`)
		admin.Install()
		owner.Expect(next+"|random|random", `SELECT * FROM starts, advice, "Forecasts"`)
	}
	reader.Expect("old", `TABLE kept`)
	admin.Expect(reader.User+"|{security_barrier=true}|mine",
		`SELECT relowner::regrole, reloptions, obj_description(oid) FROM pg_class WHERE relname = 'Forecasts'`)
	admin.Expect("t|f", `SELECT has_function_privilege($1, 'pgdyno.extend(text, int)', 'EXECUTE WITH GRANT OPTION'),
		has_function_privilege($1, 'pgdyno.sweep'::regproc, 'EXECUTE')`, reader.User)
	admin.Expect(owner.User, `SELECT DISTINCT proowner::regrole FROM pg_proc WHERE pronamespace::regnamespace::text ~ 'pgdyno$'`)
	pgtest.ExpectSameLines(t, "the upgraded schema", schemaOf(pgtest.Store(t)), schemaOf(admin))
}

func TestAnotherRolesViewOnAnUnchangedFunctionStopsNoUpgrade(t *testing.T) {
	t.Parallel()
	_, owner, reader := storeWithOldFunctions(t)
	reader.Exec(`CREATE MATERIALIZED VIEW advice AS SELECT subject FROM pgdyno.recommend('s')`)
	owner.Install()
	reader.Exec(`REFRESH MATERIALIZED VIEW advice`)
	reader.Expect("random", `TABLE advice`)
}

func TestAnUpgradeThatAViewCannotFollowChangesNothing(t *testing.T) {
	t.Parallel()
	admin, owner, reader := storeWithOldFunctions(t)
	for _, test := range []struct {
		maker                   *pgtest.DB
		object, rest, named, do string
	}{
		{reader, "VIEW mine", `AS SELECT * FROM pgdyno.forecast('s')`, "view public.mine calls", `a member of "` + reader.User},
		{owner, "MATERIALIZED VIEW mine", `AS SELECT * FROM pgdyno.forecast('s')`, "materialized view public.mine calls", "Drop it"},
		{owner, "FUNCTION mine()", `RETURNS text RETURN pgdyno.sweep()`, "function public.mine() calls", "Drop it"},
		{owner, "VIEW mine", `AS SELECT _pgdyno.neighbours()`, "view public.mine depends on function _pgdyno.neighbours()", "Drop it"},
	} {
		test.maker.Exec("CREATE " + test.object + " " + test.rest)
		before := admin.Dump()
		err := migrations.Migrate(t.Context(), owner.Config())
		if err == nil {
			t.Fatalf("the upgrade went past %s %s", test.object, test.rest)
		}
		message, advice := hint.Split(err)
		pgtest.Contains(t, message, test.named)
		pgtest.Contains(t, advice, test.do)
		pgtest.ExpectSameLines(t, "the store", before, admin.Dump())
		test.maker.Exec("DROP " + test.object)
	}
	owner.Install()
}
