package pgtest

import "fmt"

// Logical are the settings of a server that publishes or subscribes.
var Logical = Settings{"wal_level": "logical"}

// Subscribe makes the publication "pub" of the given scope, such as FOR ALL TABLES, and returns a new
// database that has this one's tables and follows it from now on.
func (db *DB) Subscribe(scope string) *DB {
	db.t.Helper()
	subscriber := db.Server.Database(db.t)
	subscriber.Restore(db.Dump("--schema-only"))
	db.Exec("CREATE PUBLICATION pub " + scope)
	// On one server, CREATE SUBSCRIPTION would wait for itself to make the slot.
	db.Exec(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, subscriber.Name)
	subscriber.Exec(fmt.Sprintf(`CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION pub WITH (create_slot = false, copy_data = false)`,
		subscriber.Name, db.Conninfo()))
	return subscriber
}
