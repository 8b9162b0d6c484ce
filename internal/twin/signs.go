package twin

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/target"
)

// Sign is a table, a column, a constraint or a NOT NULL by which a script can tell that a statement is committed. The
// source has none of that name, the statement made it, and it stays to the end of the migration.
type Sign struct {
	Kind  string `json:"kind"`
	Table string `json:"table_name"`
	Name  string `json:"name"`
}

// signObject is a row of sql/twin/signs.sql. An object that is dropped and made again has another Identity.
type signObject struct {
	Sign
	Identity string
}

// signs has the first object of each name that the twin has had.
type signs map[Sign]string

// readSigns reads those of some tables, or with nil those of all.
func readSigns(ctx context.Context, session *target.Session, query string, tables []oid) ([]signObject, error) {
	rows, _ := session.Conn().Query(ctx, query, pgx.QueryExecModeCacheStatement, tables)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[signObject])
}

// newSigns returns the objects of those tables whose names the twin has not had before.
func (o *observer) newSigns(ctx context.Context, tables []oid) (made []Sign, err error) {
	if o.SignsQuery == "" {
		return nil, nil
	}
	objects, err := readSigns(ctx, o.session, o.SignsQuery, tables)
	for _, object := range objects {
		if _, isOld := o.signs[object.Sign]; !isOld {
			o.signs[object.Sign], made = object.Identity, append(made, object.Sign)
		}
	}
	return made, err
}

// noteSigns must look wherever the statement may have made a name, or a later one would get that as its sign. To make one
// takes a lock on its table, except by renaming a schema, which code may do too.
func (o *observer) noteSigns(ctx context.Context, seen *Observation) (err error) {
	tables := append([]oid{}, o.counted...)
	for _, use := range seen.Tables {
		tables = append(tables, use.OID)
	}
	if seen.CallsCode || slices.Contains([]string{"ALTER SCHEMA", "DO", "CALL"}, seen.Command) {
		tables = nil
	}
	seen.made, err = o.newSigns(ctx, tables)
	return err
}

// keepLastingSigns is for after the migration. It leaves each statement the first of its signs that is still there.
func (o *observer) keepLastingSigns(ctx context.Context, session *target.Session, observations []Observation) error {
	objects, err := readSigns(ctx, session, o.SignsQuery, nil)
	lasts := map[Sign]bool{}
	for _, object := range objects {
		lasts[object.Sign] = o.signs[object.Sign] == object.Identity
	}
	for i, seen := range observations {
		if first := slices.IndexFunc(seen.made, func(sign Sign) bool { return lasts[sign] }); first >= 0 {
			observations[i].Sign = &seen.made[first]
		}
	}
	return err
}
