// Package load fills a scratch table piece by piece, with generated rows or with a copy of a user's.
// It knows nothing of the store: the table's own mark says which piece comes next.
package load

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Order says what a table is to hold. It has either a Generator or an Original.
type Order struct {
	Pieces     int        `json:"pieces"`
	IsUnlogged bool       `json:"is_unlogged"`
	Generator  *Generator `json:"generator"`
	Original   *Original  `json:"original"`
	HoldOut    *HoldOut   `json:"hold_out"`
	Replay     *Replay    `json:"replay"`
}

// Report says how far the table is loaded.
type Report struct {
	PiecesDone int `json:"pieces_done"`
	// WasRewritten says that the copy had to start again, since the source has new files.
	WasRewritten bool `json:"was_rewritten"`
	// LacksTable and LacksOrigin say that nothing was loaded, since a twin is gone or no longer as pgdyno left it: the
	// table's own, or that of the sample to draw from.
	LacksTable  bool `json:"lacks_table"`
	LacksOrigin bool `json:"lacks_origin"`
	// WrittenShare is that of the source's rows which were written between the first piece and the last.
	WrittenShare float64 `json:"written_share"`
}

// A local commit, so that no lock on the source waits for a standby. Without sequential scans, a range of
// blocks is read by itself.
const begin = "BEGIN; SET LOCAL synchronous_commit = local; SET LOCAL enable_seqscan = off; SET LOCAL jit = off"

// piece is the next piece of a table.
type piece struct {
	Order
	table scratch.Table
	// mark is the table's so far, so mark.Pieces is this piece's number.
	mark         scratch.Mark
	isIntact     bool
	hasDeadRows  bool
	wasRewritten bool
}

// nextPiece starts again from the first if the table or its source was tampered with. origin is the session in
// which a copy reads its rows.
func nextPiece(ctx context.Context, conn *pgx.Conn, origin *target.Session, table scratch.Table, order Order) (piece, error) {
	next := piece{Order: order, table: table}
	state, err := table.Survey(ctx, conn)
	next.mark.SourceFiles = state.Mark.SourceFiles
	if err == nil && origin != nil && order.Original != nil && order.Pieces > 1 {
		next.mark, err = order.Original.survey(ctx, origin.Conn())
		err = origin.Blame(err)
	}
	next.isIntact = state.IsIntact
	hasBegun := state.IsIntact && state.Mark.Pieces > 0
	next.wasRewritten = hasBegun && !state.Mark.Frozen && !state.Mark.Replayed && state.Mark.SourceFiles != next.mark.SourceFiles
	if hasBegun && !next.wasRewritten {
		next.mark, next.hasDeadRows = state.Mark, state.HasDeadRows
	}
	return next, err
}

// Piece adds the table's next piece, if it lacks one. It reads in origin, which outside a twin is the same session.
func Piece(ctx context.Context, session, origin *target.Session, table scratch.Table, order Order) (Report, error) {
	next, err := nextPiece(ctx, session.Conn(), origin, table, order)
	if err == nil && table.Twin != "" && !next.isIntact {
		return Report{LacksTable: true}, nil
	}
	report := Report{PiecesDone: next.mark.Pieces}
	if err == nil && next.mark.Pieces < order.Pieces {
		report, err = next.add(ctx, session, origin)
	}
	if err == nil {
		session.AwaitUnless(origin, func() { report.WrittenShare, err = next.writtenShare(ctx, origin.Conn(), report.PiecesDone) })
		err = origin.Blame(err)
	}
	return report, err
}

func (p piece) add(ctx context.Context, session, origin *target.Session) (Report, error) {
	if err := p.prepare(ctx, session.Conn()); err != nil {
		return Report{}, err
	}
	switch {
	case p.table.Twin != "":
		return p.stream(ctx, session, origin)
	case p.Original != nil:
		return p.done(), p.copy(ctx, session.Conn())
	}
	return p.done(), p.generate(ctx, session)
}

func (p piece) done() Report {
	return Report{PiecesDone: p.mark.Pieces + 1, WasRewritten: p.wasRewritten}
}

func (p piece) isFirst() bool { return p.mark.Pieces == 0 }

func (p piece) prepare(ctx context.Context, conn *pgx.Conn) error {
	if p.isFirst() && p.table.Twin != "" {
		return nil
	} else if p.isFirst() {
		if err := p.table.Drop(ctx, conn); err != nil {
			return err
		}
		return scratch.CreateSchema(ctx, conn)
	}
	// VACUUM clears out a piece that was cut off, and sets the free space map right, so that rows go on
	// in order. It also freezes the last piece while that is cached. A copy's rows vary in width and
	// would slip into the gaps that it records, so there it runs only at need.
	if p.Generator != nil || p.hasDeadRows {
		_, err := conn.Exec(ctx, "VACUUM (FREEZE, TRUNCATE false) "+p.table.String())
		return err
	}
	return nil
}

// opening begins the piece's transaction, and for the first makes the table with these statements.
func (p piece) opening(create func() []string) string {
	statements := []string{begin}
	if p.isFirst() {
		statements = append(append(statements, create()...), p.table.Securing())
	}
	return strings.Join(append(statements, p.table.RefusingPublications()), "; ")
}

// closing runs an INSERT, if one is given, notes that the piece is there, and commits.
func (p piece) closing(insert string) string {
	p.mark.Pieces++
	return p.table.Marking(p.mark, insert) + "; COMMIT"
}
