// Package scratch makes, surveys, freezes and drops the tables that pgdyno builds on. It knows
// nothing of the store. Its sessions have pg_catalog as their search_path.
package scratch

import (
	"fmt"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// Schema holds every scratch table outside a twin, and what stands beside one.
const Schema = "pgdyno_scratch"

// Table is a scratch table, which need not exist.
type Table struct {
	// Name is made by pgdyno, and needs no quotes.
	Name string `json:"name"`
	// Owner is the role that is given the table, so that an index's functions have that role's
	// rights. By default the session's role keeps it.
	Owner string `json:"owner"`
	// Twin is the database that has it, or empty for the target's own.
	Twin string `json:"twin"`
	// Members are the table and then its partitions. In a twin they have their real names.
	Members []Member `json:"members"`
	Leaves  []Leaf   `json:"leaves"`
}

// Member is a name in its two parts, each as in SQL.
type Member struct {
	Schema string `json:"schema_name"`
	Name   string `json:"name"`
}

// Leaf is a member of a table that holds rows: the table itself, or a partition.
type Leaf struct {
	// Position is 0 for the table itself.
	Position int `json:"position"`
	// Source is the real table that the leaf stands for, as in SQL, unless that is on another server.
	Source          string `json:"source"`
	ParallelWorkers *int   `json:"parallel_workers"`
}

// InSchema is a name in the scratch schema, as in SQL.
func InSchema(name string) string { return Schema + "." + name }

// String is the table's name, as in SQL.
func (t Table) String() string { return t.Member(0) }

// Member is the name of the table at position 0, and else that of a partition, as in SQL.
func (t Table) Member(position int) string {
	return t.Members[position].Schema + "." + t.Members[position].Name
}

// Index is the bare name of a member's index.
func (t Table) Index(position int) string {
	if position == 0 {
		return t.Name + "_idx"
	}
	return fmt.Sprint(t.Name, "_p", position, "_idx")
}

func (t Table) qualifiedIndex(position int) string {
	return t.Members[position].Schema + "." + t.Index(position)
}

// Held is the table beside this one for the rows that are held out of it, which need not exist.
func (t Table) Held() Table {
	return Table{Name: t.Name + "_held", Owner: t.Owner, Members: []Member{{Schema, t.Name + "_held"}}}
}

// IsPartitioned reports whether the table's rows are in partitions.
func (t Table) IsPartitioned() bool { return len(t.Leaves) > 0 && t.Leaves[0].Position != 0 }

func (t Table) literal() string { return quote.Literal(t.String()) }

// tree is a FROM item with a row "member" for the relation and for each of its partitions.
func tree(relation string) string {
	return fmt.Sprintf(
		"LATERAL (SELECT %[1]s AS member UNION SELECT relid FROM pg_partition_tree(%[1]s)) tree", relation)
}
