package scratch_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/scratch"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestATableWhoseCompactionIsCutOffNeedsNoSecondLoad(t *testing.T) {
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	db.Exec(`CREATE TABLE hit (page int) PARTITION BY LIST (page);
		CREATE TABLE hit_1 PARTITION OF hit FOR VALUES IN (1); CREATE TABLE hit_2 PARTITION OF hit FOR VALUES IN (2)`)
	table := scratch.Table{
		Name:    "hit",
		Members: []scratch.Member{{Schema: "public", Name: "hit"}, {Schema: "public", Name: "hit_1"}, {Schema: "public", Name: "hit_2"}},
		Leaves:  []scratch.Leaf{{Position: 1}, {Position: 2}},
	}
	db.Exec(table.Marking(scratch.Mark{}, `INSERT INTO hit VALUES (1), (2)`))
	loaded, err := table.Survey(t.Context(), db.Conn())
	pgtest.Must(t, err)

	db.In(t).Exec(`BEGIN; SELECT FROM hit_2`)
	db.Exec(`SET lock_timeout = '1s'`)
	if table.Compact(t.Context(), db.Conn(), loaded.Mark) == nil {
		t.Fatal("the second leaf was rewritten while another session read it")
	}

	cutOff, err := table.Survey(t.Context(), db.Conn())
	pgtest.Must(t, err)
	if !cutOff.IsIntact || cutOff.Mark.Rows != 2 || cutOff.Mark.Files == loaded.Mark.Files {
		t.Errorf("got %+v, want an intact table of 2 rows with other files than %d", cutOff, loaded.Mark.Files)
	}
}
