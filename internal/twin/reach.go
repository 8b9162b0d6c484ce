package twin

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Reach is a table of the source's whose rows a statement needs, with one of its links to a Parent if it has any. It is
// a row of sql/twin/reach.sql.
type Reach struct {
	OID           oid    `json:"-"`
	Role          string `json:"role"`
	NamedColumns  []int  `json:"named_columns"`
	NeededColumns []int  `json:"needed_columns"`
	Columns       []int  `json:"child_columns"`
	ParentOID     oid    `json:"-"`
	ParentColumns []int  `json:"parent_columns"`
	IsToKey       bool   `json:"is_to_key"`
	// BatchRows is nil unless the statement loops over batches.
	BatchRows *int64 `json:"batch_rows"`
	// Table and Parent are their names on the source.
	Table  string `json:"table_name" db:"-"`
	Parent string `json:"parent,omitempty" db:"-"`
}

// roleIn is what a statement was seen to do with the table.
func (u Use) roleIn(seen *Observation) string {
	switch {
	case u.Cascades:
		return "deleted"
	case u.IsChanged || u.Written > 0 || u.IsWritable && (seen.Command == "DO" || seen.Command == "CALL"):
		return "written"
	case u.HasNewFile:
		return "rewritten"
	case u.Scans > 0 || u.IsPlanned || seen.Command == "DO":
		return "read"
	}
	return "locked"
}

// noteReach passes over a statement that can have no work on the source's rows.
func (o *observer) noteReach(ctx context.Context, statement Statement, seen *Observation) error {
	used, roles := slices.Clone(o.counted), slices.Repeat([]string{"locked"}, len(o.counted))
	mayHaveWork := seen.CallsCode || seen.Error != nil
	for _, use := range seen.Tables {
		role := use.roleIn(seen)
		used, roles = append(used, use.OID), append(roles, role)
		if use.HasNewFile {
			used, roles = append(used, use.OID), append(roles, "rewritten")
		}
		mayHaveWork = mayHaveWork || use.Origin != "" && role != "locked" || use.IsChanged || use.Written > 0
	}
	if !mayHaveWork || o.ReachQuery == "" {
		return nil
	}
	rows, _ := o.session.Conn().Query(ctx, o.ReachQuery, pgx.QueryExecModeCacheStatement, statement.SQL, seen.plan, used, roles, o.attached(), false)
	reached, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Reach])
	// The statement may have dropped a table that it read.
	for _, use := range seen.Tables {
		if _, isThere := o.known[use.OID]; !isThere && use.Scans > 0 {
			reached = append(reached, Reach{OID: use.OID, Role: "read", NamedColumns: []int{}, NeededColumns: []int{}})
		}
	}
	for _, reach := range reached {
		if reach.Table, reach.Parent = o.nameOnSource(reach.OID), o.nameOnSource(reach.ParentOID); reach.Table != "" {
			seen.Reach = append(seen.Reach, reach)
		}
	}
	return err
}

// nameOnSource is that of the table or, for a partition, that of the top of its tree.
func (c *catalog) nameOnSource(table oid) string {
	return c.origins[cmp.Or(c.origins[table].Root, table)].Name
}

// attached are the source's tables that have become partitions of another.
func (c *catalog) attached() (tables []oid) {
	for _, r := range c.known {
		if name := c.nameOnSource(r.OID); r.Root != 0 && name != "" && name != c.nameOnSource(r.Root) {
			tables = append(tables, r.OID)
		}
	}
	return tables
}
