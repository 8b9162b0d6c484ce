package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Stream says how rows of another server reach the target: through this process, from the Source or from a larger
// sample of it. Each scratch table has types of its own, so only text can pass between two.
type Stream struct {
	// Template is an empty table with the copy's columns, which Original.Preparation makes.
	Template  string          `json:"template"`
	Source    *target.Address `json:"source"`
	DrawnFrom *scratch.Table  `json:"drawn_from"`
}

// textSettings has both ends write and read values in one way, whatever their roles have set.
func textSettings(end *target.Session) string {
	settings := "SET lc_monetary = 'C'; SET xmloption = content; SET bytea_output = hex"
	if holdsAnyBytes(end) {
		settings += "; SET client_encoding = SQL_ASCII"
	}
	return settings
}

func holdsAnyBytes(end *target.Session) bool {
	return end.Conn().PgConn().ParameterStatus("server_encoding") == "SQL_ASCII"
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
	return fmt.Sprintf("repeat('x', CASE WHEN %[1]s < 128 THEN %[1]s - 1 "+toasted+"ELSE %[1]s - 4 END)", "pg_column_size("+name+")")
}

// drawnOrigin takes the columns by their places, since a migration may have renamed them and added more.
func (o Original) drawnOrigin() origin {
	larger := o.Stream.DrawnFrom
	var from origin
	var names []string
	for i, column := range o.Columns {
		if !column.IsVirtual {
			names = append(names, fmt.Sprint("pgdyno_column_", i))
		}
	}
	from.columns = strings.Join(names, ", ")
	from.rows = fmt.Sprintf("%s larger (%s)", larger, from.columns)
	for _, leaf := range larger.Leaves {
		from.leaves = append(from.leaves, larger.Member(leaf.Position))
	}
	return from
}

// open gives the session in which to read, or nil if the sample to draw from is not whole.
func (s Stream) open(ctx context.Context, session *target.Session, addresses target.Addresses) (reader *target.Session, err error) {
	if s.DrawnFrom == nil {
		session.Await(func() { reader, err = addresses.OpenSource(ctx, *s.Source) })
		return reader, err
	}
	if state, err := s.DrawnFrom.Survey(ctx, session.Conn()); err != nil || !state.IsIntact || !state.Mark.Frozen {
		return nil, err
	}
	// Planning a query computes the constant parts of an index's expressions, with this role's rights.
	if _, err := session.Conn().Exec(ctx, s.DrawnFrom.DroppingIndex(true)); err != nil {
		return nil, err
	}
	return session.Another(ctx)
}

func (p piece) stream(ctx context.Context, session, reader *target.Session) (Report, error) {
	if _, err := session.Conn().Exec(ctx, textSettings(session)+"; "+p.opening(p.createCopy)); err != nil {
		return Report{}, err
	}
	rows, mended, err := p.transfer(ctx, reader, session)
	if err != nil {
		return Report{}, target.OnPrivateRows(err)
	}

	if p.Pieces > 1 {
		now, err := p.Original.origin().survey(ctx, reader.Conn())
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
	report := p.done()
	report.MendedRows = mended
	return report, err
}

var errWriterStopped = errors.New("the target takes no more rows")

// transfer pipes one COPY into another, and counts the rows. Of two errors it returns the first.
func (p piece) transfer(ctx context.Context, reader, writer *target.Session) (rows, mended int64, err error) {
	pipeOut, pipeIn := io.Pipe()
	buffered := bufio.NewWriterSize(pipeIn, 1<<16)
	to, mender := io.Writer(buffered), &utf8Mender{to: buffered}
	if holdsAnyBytes(reader) && !holdsAnyBytes(writer) {
		to = mender
	}
	readCtx, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	failure := make(chan error, 1)
	go func() {
		err := p.read(readCtx, reader, to)
		if err == nil {
			err = buffered.Flush()
		}
		if errors.Is(context.Cause(readCtx), errWriterStopped) {
			err = nil
		}
		failure <- reader.Blame(err)
		pipeIn.CloseWithError(err)
	}()

	tag, err := writer.Conn().PgConn().CopyFrom(ctx, awaited{writer, pipeOut}, "COPY "+p.table.String()+" FROM STDIN")
	stopReading(errWriterStopped)
	pipeOut.Close()
	if readErr := <-failure; readErr != nil {
		return 0, 0, readErr
	}
	// A new label of an enum, a new partition, or a wider column.
	if code := hint.Code(err); pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code) {
		return 0, 0, target.OnSource(err)
	}
	return tag.RowsAffected(), mender.rows, err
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
	if _, err := conn.Exec(ctx, textSettings(reader)); err != nil {
		return err
	}
	seconds, err := p.Original.Reading.prepare(ctx, conn)
	if err != nil {
		return err
	}
	if p.Original.Stream.Source != nil {
		stop, err := reader.Guard(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	_, err = conn.PgConn().CopyTo(ctx, to, "COPY ("+p.rows(seconds)+") TO STDOUT")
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
