package build

import (
	"fmt"

	"github.com/pgdyno/pgdyno/internal/scratch"
)

// Index is what to build.
type Index struct {
	// Clause is what follows the table's name in CREATE INDEX.
	Clause       string `json:"clause"`
	IsUnique     bool   `json:"is_unique"`
	IsConcurrent bool   `json:"is_concurrent"`
	// Exclusion is what follows ADD CONSTRAINT name, for the index of an exclusion constraint. Checking
	// that is part of a REINDEX, and can take many times as long as the index itself.
	Exclusion string `json:"exclusion"`
}

// statements are those that are timed. A concurrent build on a partitioned table is one on each
// partition, and then one on the table that only attaches those.
func (i Index) statements(table scratch.Table) []string {
	if i.Exclusion != "" {
		return []string{fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", table, table.Index(0), i.Exclusion)}
	}
	if !i.IsConcurrent || !table.IsPartitioned() {
		return []string{i.create(table, 0)}
	}
	var statements []string
	for _, leaf := range table.Leaves {
		statements = append(statements, i.create(table, leaf.Position))
	}
	i.IsConcurrent = false
	return append(statements, i.create(table, 0))
}

func (i Index) create(table scratch.Table, position int) string {
	command := "CREATE INDEX"
	if i.IsUnique {
		command = "CREATE UNIQUE INDEX"
	}
	if i.IsConcurrent {
		command += " CONCURRENTLY"
	}
	return fmt.Sprintf("%s %s ON %s %s", command, table.Index(position), table.Member(position), i.Clause)
}
