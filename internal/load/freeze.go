package load

import (
	"context"
	"fmt"

	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/twin"
)

// Replay is the part of a migration that comes before a table's builds, and runs once its twin has the rows.
type Replay struct {
	Script twin.Script `json:"script"`
	// Table is the loaded one under the name that it has afterwards.
	Table scratch.Table `json:"table"`
	// Preparing are statements that run before the Script.
	Preparing string `json:"preparing"`
}

// FreezeReport describes a table that is ready for trials, unless it is not whole.
type FreezeReport struct {
	scratch.Measures
	IsWhole bool `json:"is_whole"`
	// HeldOut is how many of its rows are in the table beside it.
	HeldOut int `json:"held_out"`
	// LoadedRows and LoadedBytes are from before a Replay.
	LoadedRows  int64 `json:"loaded_rows"`
	LoadedBytes int64 `json:"loaded_bytes"`
	// Failure is the statement at which a Replay ended.
	Failure *twin.Failure `json:"failure"`
}

// Freeze ends the load. The source of a twin was looked at with the last piece.
func Freeze(ctx context.Context, session *target.Session, table scratch.Table, order Order) (FreezeReport, error) {
	conn, origin := session.Conn(), session
	if table.Twin != "" {
		origin = nil
	}
	next, err := nextPiece(ctx, conn, origin, table, order)
	if err != nil || next.mark.Pieces < order.Pieces {
		return FreezeReport{}, err
	}
	report := FreezeReport{IsWhole: true}
	err = scratch.CreateSchema(ctx, conn)
	if err == nil && order.HoldOut != nil {
		report.HeldOut, err = next.holdOut(ctx, conn)
	}
	if err == nil {
		report.Measures, err = table.Freeze(ctx, conn, next.mark)
	}
	return report, target.OnPrivateRows(err)
}

// ReplayAndFreeze is Freeze for an order with a Replay. The table has no mark meanwhile, so one that is cut off is
// loaded anew.
func ReplayAndFreeze(ctx context.Context, home twin.Twin, table scratch.Table, order Order) (report FreezeReport, err error) {
	var mark scratch.Mark
	err = home.Visit(ctx, nil, func(session *target.Session) error {
		state, err := table.Survey(ctx, session.Conn())
		if err != nil || !state.IsIntact || state.Mark.Pieces < order.Pieces || state.Mark.Replayed {
			return err
		}
		mark = state.Mark
		_, err = session.Conn().Exec(ctx, "COMMENT ON TABLE "+table.String()+" IS NULL; "+table.EnablingTriggers()+"; "+order.Replay.Preparing)
		return target.OnPrivateRows(err)
	})
	if err != nil || mark.Pieces == 0 {
		return report, err
	}
	if failure, err := home.Replay(ctx, order.Replay.Script); err != nil || failure != nil {
		return FreezeReport{Failure: failure}, err
	}
	loaded := mark
	table, mark.Replayed = order.Replay.Table, true
	err = home.Visit(ctx, nil, func(session *target.Session) error {
		err := session.Conn().QueryRow(ctx, fmt.Sprint("SELECT count(*) FROM ", table)).Scan(&mark.Rows)
		if err == nil {
			_, err = session.Conn().Exec(ctx, table.Marking(mark, ""))
		}
		if err == nil {
			report, err = Freeze(ctx, session, table, order)
		}
		return target.OnPrivateRows(err)
	})
	report.LoadedRows, report.LoadedBytes = loaded.Rows, loaded.Bytes
	return report, err
}
