package pgtest

// GatedIndex is a definition whose builds wait at a Gate.
const GatedIndex = "btree (gate(id))"

// Gate holds up builds for as long as a test likes, without a guess at how long they take.
type Gate struct{ db *DB }

// NewGate makes a closed gate in the database, for the builds in which an SQL condition holds.
func NewGate(db *DB, condition string) Gate {
	db.t.Helper()
	db.Exec(`CREATE TABLE gate AS SELECT true AS closed; GRANT SELECT ON gate TO PUBLIC;
		CREATE FUNCTION gate_is_closed() RETURNS boolean VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT closed FROM public.gate); END';
		CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN
			WHILE id = 1 AND (` + condition + `) AND public.gate_is_closed() LOOP
				PERFORM pg_sleep(0.02);
			END LOOP;
			RETURN id;
		END $$`)
	return Gate{db}
}

const atGate = `FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query LIKE 'CREATE INDEX%gate(%'`

// Open lets builds pass.
func (g Gate) Open() {
	g.db.t.Helper()
	g.db.Exec(`UPDATE gate SET closed = false`)
}

// AwaitBuild returns the process id of a backend that waits at the gate, other than the one given.
func (g Gate) AwaitBuild(other string) (pid string) {
	g.db.t.Helper()
	Await(g.db.t, "a build at the gate", func() bool {
		pid, _ = g.db.Try(`SELECT pid `+atGate+` AND wait_event = 'PgSleep' AND pid::text <> $1`, other)
		return pid != ""
	})
	return pid
}

// AwaitNoBuild waits until nothing is being built behind the gate.
func (g Gate) AwaitNoBuild() {
	g.db.t.Helper()
	g.db.Await("0", `SELECT count(*) `+atGate)
}
