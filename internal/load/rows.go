package load

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// Reading says how to spare the source's shared buffers: see sql/steps/buffers.sql.
type Reading struct {
	// IsScan has each piece pick its rows from a sequential scan, which uses a ring of buffers.
	IsScan bool `json:"is_scan"`
	// PieceSeconds is the time to spread a piece over, if InUseQuery says that the source has other work.
	PieceSeconds float64 `json:"piece_seconds"`
	InUseQuery   string  `json:"in_use_query"`
}

// Prepare has the session plan the reading as it is meant, and returns the least seconds that a piece is to take.
func (r Reading) Prepare(ctx context.Context, conn *pgx.Conn) (seconds float64, err error) {
	_, err = conn.Exec(ctx, fmt.Sprintf("SET enable_seqscan = %t; SET enable_tidscan = %t; SET jit = off", r.IsScan, !r.IsScan))
	var isInUse bool
	if err == nil && r.PieceSeconds > 0 {
		err = conn.QueryRow(ctx, r.InUseQuery).Scan(&isInUse)
	}
	if !isInUse {
		return 0, err
	}
	return r.PieceSeconds, err
}

// Part is one of the pieces in which a table is read, by its Number from 0.
type Part struct{ Number, Of int }

// In is its range of so many units.
func (p Part) In(units uint64) (first, end uint64) {
	boundary := func(number int) uint64 {
		high, low := bits.Mul64(units, uint64(number))
		quotient, _ := bits.Div64(high, low, uint64(p.Of))
		return quotient
	}
	return boundary(p.Number), boundary(p.Number + 1)
}

// IsLast reports whether it is.
func (p Part) IsLast() bool { return p.Number == p.Of-1 }

func (p piece) rows(seconds float64) string {
	return p.Original.Query(p.part(), seconds, p.rowsWhere)
}

// Query is that for a part: a range of blocks, the same in every partition. It takes at least so many seconds.
// selecting gives the query for the rows in some place.
func (o Original) Query(part Part, seconds float64, selecting func(place string) string) string {
	// A whole copy is paced by strips that leave nothing out.
	sample := Sample{Length: 16, Period: 16, Chance: 1}
	first, end := part.In(o.Blocks)
	limit := end
	if o.Sample != nil {
		sample = *o.Sample
		first, end = part.In((o.Blocks + sample.Period - 1) / sample.Period)
		first, end, limit = first*sample.Period, end*sample.Period, end*sample.Period
	} else if part.IsLast() {
		// The last piece takes what the table has grown by.
		end, limit = max(end, first+1), math.MaxUint32
	}

	if o.Reading.IsScan && first == 0 && limit == math.MaxUint32 {
		return selecting("true") // comparing each row's place would double the scan's time
	} else if o.Reading.IsScan || o.Sample == nil && seconds == 0 {
		condition := fmt.Sprintf("ctid >= '(%d,0)' AND ctid < '(%d,0)'", first, limit)
		if sample.Length < sample.Period {
			condition += fmt.Sprintf(" AND (ctid::text::point)[0]::int8 %% %d < %d", sample.Period, sample.Length)
		}
		return selecting(condition + sample.drawing())
	}
	strips := fmt.Sprintf(`
		SELECT format('(%%s,0)', block)::tid AS pgdyno_first,
		       format('(%%s,0)', CASE WHEN block + %[4]d < %[2]d THEN block + %[4]d ELSE %[5]d END)::tid AS pgdyno_next,
		       pg_sleep_until(statement_timestamp() + (block - %[1]d) * interval '1 s' * %[6]g)
		FROM generate_series(%[1]d::int8, %[2]d::int8 - 1, %[3]d) block`,
		first, end, sample.Period, sample.Length, limit, seconds/float64(max(1, end-first)))
	return fmt.Sprintf("SELECT drawn.* FROM (%s) pgdyno_strip, LATERAL (%s OFFSET 0) drawn",
		strips, selecting("ctid >= pgdyno_first AND ctid < pgdyno_next"+sample.drawing()))
}

// drawing is the condition, after another, that draws single rows as BERNOULLI does. It goes by a hash of their place:
// TABLESAMPLE would read the whole table for each piece.
func (s Sample) drawing() string {
	if s.Chance >= 1 {
		return ""
	}
	hash := fmt.Sprintf("hashtidextended(ctid, %d # tableoid::int8)", s.Seed)
	if len(s.Key) > 0 {
		// As text, keys of two types hash alike. A row with a NULL joins nothing.
		var parts []string
		for _, column := range s.Key {
			parts = append(parts, quote.Identifier(column)+`::text COLLATE "C"`)
		}
		hash = fmt.Sprintf("coalesce(hashtextextended(%s, %d), %s)", strings.Join(parts, " || ',' || "), s.Seed, hash)
	}
	return fmt.Sprintf(" AND %s & %d < %.0f", hash, uint32(math.MaxUint32), s.Chance*(math.MaxUint32+1))
}

func (p piece) rowsWhere(condition string) string {
	// Pieces have different snapshots, so a row that an UPDATE moves could be copied twice. Where that
	// matters, rows written since the copy began are left out.
	if p.Original.NeedsUniqueness && !p.isFirst() {
		condition += " AND NOT " + p.isWrittenSince()
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", p.Original.columns(), p.Original.rows(), condition)
}

// isWrittenSince is the condition that a row is newer than the start of the copy.
func (p piece) isWrittenSince() string {
	return fmt.Sprintf(`(age(xmin) BETWEEN -100000 AND age(pg_snapshot_xmax(%[1]s)::xid)
		OR xmin = ANY (ARRAY(SELECT pg_snapshot_xip(%[1]s)::xid)))`, quote.Literal(p.mark.Snapshot))
}

// writtenShare estimates, from about a thousand blocks, the share of the rows that were written during the copy. It
// looks only after the last of several pieces.
func (p piece) writtenShare(ctx context.Context, conn *pgx.Conn, piecesDone int) (share float64, err error) {
	if p.Original == nil || p.Pieces == 1 || piecesDone < p.Pieces || p.Original.DrawnFrom != nil {
		return 0, nil
	}
	// Each partition has the same blocks drawn, so there must be some dozens of them.
	blocks := max(64, 1000/len(p.table.Leaves))
	err = conn.QueryRow(ctx, fmt.Sprintf("SELECT coalesce(avg(%s::int), 0) FROM %s TABLESAMPLE SYSTEM (%g) REPEATABLE (0)",
		p.isWrittenSince(), p.Original.rows(), min(100, 100*float64(blocks)/float64(p.Original.Blocks)))).Scan(&share)
	return share, blameSource(err)
}
