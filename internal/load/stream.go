package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgerrcode"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// textSettings has both ends write and read values in one way, whatever their roles have set.
func textSettings(end *target.Session) string {
	return "SET lc_monetary = 'C'; SET xmloption = content; SET bytea_output = hex; " + end.PassingBytes()
}

// reading is the column in a select list. A value of more than a quarter of a page is in TOAST, and leaves 18 bytes
// in its row. A value's header has one byte up to 127, and four beyond.
func (c Column) reading() string {
	name := quote.Identifier(c.Name)
	switch {
	case c.IsCopied:
		return name
	case c.Filler != nil:
		return fmt.Sprintf("CASE WHEN num_nulls(%s) = 0 THEN %s END", name, quote.Literal(*c.Filler))
	}
	toasted := "WHEN %[1]s > 2032 THEN 17 "
	if c.StaysInline {
		toasted = "WHEN %[1]s > 8000 THEN 17 "
	}
	if c.KeepsToast {
		toasted = ""
	}
	return fmt.Sprintf("repeat('x', CASE WHEN %[1]s < 128 THEN %[1]s - 1 "+toasted+"ELSE %[1]s - 4 END)", "pg_column_size("+name+")")
}

// stream passes rows through this process into a twin, which has its table already.
func (p piece) stream(ctx context.Context, session, reader *target.Session) (Report, error) {
	opening := textSettings(session) + "; " + begin
	if p.isFirst() {
		opening += "; TRUNCATE " + p.Original.rows()
	}
	if _, err := session.Conn().Exec(ctx, opening); err != nil {
		return Report{}, err
	}
	rows, err := p.Original.transfer(ctx, reader, session, p.table, func(ctx context.Context, to io.Writer) error {
		return p.read(ctx, reader, to)
	})
	if err != nil {
		return Report{}, target.OnPrivateRows(err)
	}

	if p.Pieces > 1 {
		now, err := p.Original.survey(ctx, reader.Conn())
		if err != nil {
			return Report{}, reader.Blame(err)
		}
		// The next step finds that too, unless this piece was the first.
		if now.SourceFiles != p.mark.SourceFiles {
			_, err = session.Conn().Exec(ctx, "ROLLBACK")
			return Report{PiecesDone: p.mark.Pieces, WasRewritten: p.isFirst()}, err
		}
	}
	p.mark.Rows += rows
	_, err = session.Conn().Exec(ctx, p.closing(""))
	return p.done(), err
}

var errWriterStopped = errors.New("the target takes no more rows")

// transfer pipes one COPY into another, and counts the rows. Of two errors it returns the first.
func (o Original) transfer(ctx context.Context, reader, writer *target.Session, table scratch.Table,
	read func(context.Context, io.Writer) error) (rows int64, err error) {
	if o.SearchPath != "" {
		if _, err := writer.Conn().Exec(ctx, "SELECT set_config('search_path', $1, true)", o.SearchPath); err != nil {
			return 0, err
		}
	}
	if o.Compression != "" {
		// A target may have been built without lz4.
		_, err := writer.Conn().Exec(ctx, `SELECT pg_catalog.set_config(name, $1, true) FROM pg_catalog.pg_settings
			WHERE name = 'default_toast_compression' AND $1 = ANY (enumvals)`, o.Compression)
		if err != nil {
			return 0, err
		}
	}
	pipeOut, pipeIn := io.Pipe()
	buffered := bufio.NewWriterSize(pipeIn, 1<<16)
	readCtx, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	failure := make(chan error, 1)
	go func() {
		err := read(readCtx, buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if errors.Is(context.Cause(readCtx), errWriterStopped) {
			err = nil
		}
		failure <- reader.Blame(err)
		pipeIn.CloseWithError(err)
	}()

	// A source may be slow to send. A larger sample that sends nothing has gone silent.
	var from io.Reader = awaited{writer, pipeOut}
	if o.DrawnFrom != nil {
		from = pipeOut
	}
	tag, err := writer.Conn().PgConn().CopyFrom(ctx, from, "COPY "+table.String()+" FROM STDIN")
	stopReading(errWriterStopped)
	pipeOut.Close()
	if readErr := <-failure; readErr != nil {
		return 0, readErr
	}
	// A new label of an enum, a new partition, or a wider column.
	if code := hint.Code(err); pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code) {
		return 0, target.OnSource(err)
	}
	return tag.RowsAffected(), err
}

// read sends the piece's rows. It is one statement, so that no lock or snapshot outlasts it.
func (p piece) read(ctx context.Context, reader *target.Session, to io.Writer) error {
	conn := reader.Conn()
	// A snapshot does not list subtransactions, so those under way are given time to end.
	if p.isFirst() && p.mark.Snapshot != "" && p.Original.NeedsUniqueness {
		if err := scratch.AwaitOldSnapshots(ctx, conn); err != nil {
			return err
		}
	}
	seconds, err := p.Original.Reading.Prepare(ctx, conn)
	if err != nil {
		return err
	}
	return p.Original.send(ctx, reader, p.rows(seconds), to)
}

func (o Original) send(ctx context.Context, reader *target.Session, query string, to io.Writer) error {
	if _, err := reader.Conn().Exec(ctx, textSettings(reader)); err != nil {
		return err
	}
	statement := "COPY (" + query + ") TO STDOUT"
	if o.DrawnFrom == nil {
		return reader.CopyOut(ctx, to, statement)
	}
	_, err := reader.Conn().PgConn().CopyTo(ctx, to, statement)
	return err
}

// awaited is a reader that a session has to wait for.
type awaited struct {
	session *target.Session
	rows    io.Reader
}

func (a awaited) Read(into []byte) (n int, err error) {
	a.session.Await(func() { n, err = a.rows.Read(into) })
	return n, err
}
