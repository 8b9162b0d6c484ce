package pgtest

// Clone copies the database by TEMPLATE, so that its objects have the same OIDs. It ends this session, and no other
// may be open.
func (db *DB) Clone() *DB {
	db.t.Helper()
	db.Close()
	return db.Server.copyOf(db.t, db.Name)
}
