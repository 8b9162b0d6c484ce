package load

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Generator makes rows (id, name) from numbered slots, of which each gives at most one.
type Generator struct {
	KeyType string `json:"key_type"`
	// Filler is every row's name.
	Filler string `json:"filler"`
	// KeysQuery gives the column id for the slots from chunk.first_slot to chunk.last_slot.
	KeysQuery     string `json:"keys_query"`
	Slots         uint64 `json:"slots"`
	SlotsPerChunk uint64 `json:"slots_per_chunk"`
}

func (p piece) generate(ctx context.Context, session *target.Session) error {
	if _, err := session.Conn().Exec(ctx, p.opening(p.createGenerated)); err != nil {
		return err
	}
	// FREEZE is allowed only in the transaction that made the table.
	statement := fmt.Sprintf("COPY %s (id) FROM STDIN (FREEZE %t)", p.table, p.isFirst())
	rows, err := copyFeed(ctx, session, statement, p.feed())
	if err != nil {
		return err
	}
	p.mark.Rows += rows
	_, err = session.Conn().Exec(ctx, p.closing(""))
	return err
}

func (p piece) createGenerated() []string {
	return []string{fmt.Sprintf("%s %s (id %s, name text DEFAULT %s) WITH (%s)",
		createTable(p.IsUnlogged), p.table, p.Generator.KeyType, quote.Literal(p.Generator.Filler), scratch.NoAutovacuum)}
}

func createTable(isUnlogged bool) string {
	if isUnlogged {
		return "CREATE UNLOGGED TABLE"
	}
	return "CREATE TABLE"
}

// part is the piece's share of the numbers below total: from first up to, but without, end.
func (p piece) part() Part { return Part{p.mark.Pieces, p.Pieces} }

// feed is the query for COPY's text, some thousand lines to a row: a message for each line would cost
// more than making the keys does.
func (p piece) feed() string {
	first, end := p.part().In(p.Generator.Slots)
	return fmt.Sprintf(`
		SELECT (SELECT string_agg(id::text, E'\n') || E'\n' FROM (%[1]s) keys)
		FROM (SELECT first_slot, least(first_slot + %[4]d, %[3]d) - 1 AS last_slot
		      FROM generate_series(%[2]d::int8, %[3]d::int8 - 1, %[4]d) first_slot OFFSET 0) chunk`,
		p.Generator.KeysQuery, first, end, p.Generator.SlotsPerChunk)
}

// copyFeed has one backend make rows while another stores them; COPY also writes far less WAL than
// INSERT does. Only one of the feed's values is in memory at a time.
func copyFeed(ctx context.Context, session *target.Session, statement, feed string) (rows int64, err error) {
	feeder, err := session.Another(ctx)
	if err != nil {
		return 0, err
	}
	defer feeder.Close()

	feedCtx, stopFeed := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	fed := make(chan error, 1)
	go func() {
		err := stream(feedCtx, feeder.Conn(), feed, writer)
		fed <- err
		writer.CloseWithError(err)
	}()
	tag, err := session.Conn().PgConn().CopyFrom(ctx, reader, statement)
	stopFeed()
	reader.CloseWithError(context.Canceled)
	// When the feed fails, COPY's error is only an echo.
	if feedErr := <-fed; feedErr != nil && !errors.Is(feedErr, context.Canceled) {
		return 0, feedErr
	}
	return tag.RowsAffected(), err
}

func stream(ctx context.Context, conn *pgx.Conn, query string, out io.Writer) error {
	// Compiling the query would take longer than it saves.
	if _, err := conn.Exec(ctx, "SET jit = off"); err != nil {
		return err
	}
	rows := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil)
	for rows.NextRow() {
		if _, err := out.Write(rows.Values()[0]); err != nil {
			_, _ = rows.Close() // ctx is cancelled by now, so this does not wait for the rest
			return err
		}
	}
	_, err := rows.Close()
	return err
}
