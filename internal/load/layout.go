package load

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Relation is the table to copy, or one of its partitions.
type Relation struct {
	// Position is 0 for the table itself. A partition comes after its Parent.
	Position int  `json:"position"`
	Parent   *int `json:"parent"`
	// Name, Bound and PartitionKey are as in SQL. A leaf has no PartitionKey.
	Name             string           `json:"name"`
	Bound            string           `json:"bound"`
	PartitionKey     string           `json:"partition_key"`
	IsUnlogged       bool             `json:"is_unlogged"`
	AccessMethod     string           `json:"access_method"`
	Tablespace       string           `json:"tablespace"`
	MayUseTablespace bool             `json:"may_use_tablespace"`
	Options          []target.Setting `json:"options"`
	// Storage has the columns that a partition stores otherwise than the table does.
	Storage []ColumnStorage `json:"storage"`
}

// ColumnStorage has the letters of pg_attribute.
type ColumnStorage struct {
	Column      string `json:"column_name"`
	Storage     string `json:"storage"`
	Compression string `json:"compression"`
}

// Column is one of the table to copy.
type Column struct {
	Name string `json:"name"`
	// IsVirtual says that the copy has no values to store in it, or computes them itself.
	IsVirtual bool `json:"is_virtual"`
	// IsUnchecked says that its NOT NULL is NOT VALID.
	IsUnchecked bool `json:"is_unchecked"`
	// IsCopied says that its values may leave the source. If not, the copy has the Filler in their place or, with
	// none, as many bytes as each has in its row.
	IsCopied    bool    `json:"is_copied"`
	Filler      *string `json:"filler"`
	StaysInline bool    `json:"stays_inline"`
	// KeepsToast gives filler its bytes in TOAST too, which a rewrite of the table copies.
	KeepsToast bool `json:"keeps_toast"`
}

var (
	storages     = map[string]string{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
	compressions = map[string]string{"p": "pglz", "l": "lz4"}
)

// createCopy makes a table on the original's own server that is laid out as the original is, without its constraints and indexes.
func (p piece) createCopy() (statements []string) {
	for _, relation := range p.Original.Relations {
		statements = append(statements, p.createMember(relation))
		for _, kept := range relation.Storage {
			statements = append(statements, fmt.Sprintf(
				"ALTER TABLE %s ALTER %[2]s SET STORAGE %s, ALTER %[2]s SET COMPRESSION %[4]s",
				p.table.Member(relation.Position), quote.Identifier(kept.Column),
				storages[kept.Storage], cmp.Or(compressions[kept.Compression], "default")))
		}
	}
	// LIKE makes a virtual column a stored one, which would widen the rows, and enforces every NOT NULL.
	for _, column := range p.Original.Columns {
		name := quote.Identifier(column.Name)
		if column.IsVirtual {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s DROP %s", p.table, name))
		} else if column.IsUnchecked {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ALTER %s DROP NOT NULL", p.table, name))
		}
	}
	return statements
}

func (p piece) createMember(relation Relation) string {
	columns := "(LIKE " + relation.Name + " INCLUDING STORAGE INCLUDING COMPRESSION)"
	if relation.Parent != nil {
		columns = "PARTITION OF " + p.table.Member(*relation.Parent) + " " + relation.Bound
	}
	if relation.PartitionKey != "" {
		return fmt.Sprintf("CREATE TABLE %s %s PARTITION BY %s", p.table.Member(relation.Position), columns, relation.PartitionKey)
	}

	options := []string{scratch.NoAutovacuum}
	for _, option := range relation.Options {
		options = append(options, quote.Identifier(option.Name)+" = "+quote.Literal(*option.Value))
	}
	statement := fmt.Sprintf("%s %s %s USING %s WITH (%s)", createTable(p.IsUnlogged || relation.IsUnlogged),
		p.table.Member(relation.Position), columns, quote.Identifier(relation.AccessMethod), strings.Join(options, ", "))
	if relation.Tablespace != "" && relation.MayUseTablespace {
		statement += " TABLESPACE " + quote.Identifier(relation.Tablespace)
	}
	return statement
}
