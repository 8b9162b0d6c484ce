package target

import (
	"context"
	"errors"
	"io"
	"strconv"
)

// Fill runs a COPY of the text that the feed query returns, and tells the session how many rows that were.
func (s *Session) Fill(ctx context.Context, statement, feed string) error {
	rows, err := s.copyFeed(ctx, statement, feed)
	if err != nil {
		return err
	}
	_, err = s.conn.Exec(ctx, `SELECT set_config('pgdyno.rows_added', $1, true)`, strconv.FormatInt(rows, 10))
	return err
}

// copyFeed has one backend make rows while another stores them; COPY also writes far less WAL than
// INSERT does. Only one of the feed's values is in memory at a time.
func (s *Session) copyFeed(ctx context.Context, statement, feed string) (int64, error) {
	feeder, err := s.target.Open(ctx, s.job)
	if err != nil {
		return 0, err
	}
	defer feeder.Close()

	feedCtx, stopFeed := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	fed := make(chan error, 1)
	go func() {
		err := feeder.stream(feedCtx, feed, writer)
		fed <- err
		writer.CloseWithError(err)
	}()
	tag, err := s.conn.PgConn().CopyFrom(ctx, reader, statement)
	stopFeed()
	reader.CloseWithError(context.Canceled)
	// When the feed fails, COPY's error is only an echo.
	if feedErr := <-fed; feedErr != nil && !errors.Is(feedErr, context.Canceled) {
		return 0, feedErr
	}
	return tag.RowsAffected(), err
}

func (s *Session) stream(ctx context.Context, query string, out io.Writer) error {
	// Compiling the query would take longer than it saves.
	if _, err := s.Run(ctx, "SET jit = off"); err != nil {
		return err
	}
	rows := s.conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil)
	for rows.NextRow() {
		if _, err := out.Write(rows.Values()[0]); err != nil {
			_, _ = rows.Close() // ctx is cancelled by now, so this does not wait for the rest
			return err
		}
	}
	_, err := rows.Close()
	return err
}
