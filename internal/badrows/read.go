package badrows

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/load"
	"github.com/pgdyno/pgdyno/internal/quote"
)

// A standby may end a read, and the pieces before it should not be lost for that.
const mostConflicts = 20

func (s *search) read(ctx context.Context, table Table, columns []*column) error {
	for number := range table.Pieces {
		if err := s.readPiece(ctx, table, load.Part{Number: number, Of: table.Pieces}, columns); err != nil {
			return err
		}
	}
	return nil
}

// readPiece leaves out the columns that raise an error there, once those rows are counted. A row check goes on in the
// next piece, and one of keys is over.
func (s *search) readPiece(ctx context.Context, table Table, part load.Part, columns []*column) error {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *column) bool {
		return c.finding.Raises && (c.hashes != nil || c.finding.IsLowerBound)
	})
	for conflicts := 0; len(columns) > 0; {
		err := s.scan(ctx, table, part, columns)
		switch code := hint.Code(err); {
		case err == nil || s.source.Conn().IsClosed():
			return err
		case pgerrcode.IsTransactionRollback(code) && conflicts < mostConflicts:
			conflicts++
		case pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code) || pgerrcode.IsPLpgSQLError(code):
			sound, countErr := s.withoutErrors(ctx, table, part, columns)
			if countErr != nil {
				return countErr
			} else if len(sound) == len(columns) {
				return err
			}
			columns = sound
		default:
			return err
		}
	}
	return nil
}

func (s *search) withoutErrors(ctx context.Context, table Table, part load.Part, columns []*column) (sound []*column, err error) {
	first, end := part.In(table.Blocks)
	end = max(end, first+1)
	limit := end
	if part.IsLast() {
		limit = math.MaxUint32
	}
	for _, c := range columns {
		request, _ := json.Marshal(struct { // numbers and strings cannot fail
			Rows       string `json:"rows"`
			Expression string `json:"expression"`
			First      uint64 `json:"first"`
			End        uint64 `json:"end"`
			Limit      uint64 `json:"limit"`
			Most       int    `json:"most"`
		}{table.Rows, c.expression, first, end, limit, mostCounted})
		reply, err := s.source.Ask(ctx, fmt.Sprintf("SET LOCAL pgdyno.request = %s; %s; SELECT pg_catalog.current_setting('pgdyno.reply')",
			quote.Literal(string(request)), s.Counting))
		if err != nil {
			return nil, err
		}
		raising, err := strconv.ParseInt(string(reply), 10, 64)
		if err != nil {
			return nil, err
		} else if raising == 0 {
			sound = append(sound, c)
			continue
		}
		c.finding.BadRows += raising
		c.finding.Raises, c.finding.IsLowerBound = true, c.finding.BadRows >= mostCounted
	}
	return sound, nil
}

// scan adds a piece's rows to the columns, or else nothing.
func (s *search) scan(ctx context.Context, table Table, part load.Part, columns []*column) error {
	var expressions []string
	for _, c := range columns {
		expressions = append(expressions, "("+c.expression+")")
	}
	wanted := strings.Join(expressions, " OR ")
	if slices.ContainsFunc(columns, func(c *column) bool { return c.hashes != nil }) {
		wanted = "true"
	}
	seconds, err := table.Reading.Prepare(ctx, s.source.Conn())
	if err != nil {
		return err
	}
	query := load.Original{Blocks: table.Blocks, Reading: table.Reading}.Query(part, seconds, func(place string) string {
		return fmt.Sprintf("SELECT ctid, %s FROM %s WHERE %s AND (%s)", strings.Join(expressions, ", "), table.Rows, place, wanted)
	})

	rows := tally{columns, make([]int64, len(columns))}
	var restores []func()
	for _, c := range columns {
		if c.hashes != nil {
			restores = append(restores, c.hashes.checkpoint())
		}
	}
	if err = s.source.CopyOut(ctx, rows, "COPY ("+query+") TO STDOUT (FORMAT binary)"); err != nil {
		for _, restore := range restores {
			restore()
		}
		return err
	}
	for i, c := range columns {
		c.finding.BadRows += rows.bad[i]
	}
	return nil
}

// tally takes the rows of a binary COPY. The server sends each in a message of its own, and the header with the first.
type tally struct {
	columns []*column
	bad     []int64
}

var copyHeader = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")

func (t tally) Write(message []byte) (int, error) {
	const (
		countBytes, lengthBytes, ctidBytes = 2, 4, 6
		null                               = math.MaxUint32
	)
	row := bytes.TrimPrefix(message, copyHeader)
	if len(row) <= countBytes {
		return len(message), nil
	}
	block := binary.BigEndian.Uint32(row[countBytes+lengthBytes:])
	row = row[countBytes+lengthBytes+ctidBytes:]
	for i, c := range t.columns {
		length := binary.BigEndian.Uint32(row)
		if row = row[lengthBytes:]; length == null {
			continue
		} else if c.hashes == nil {
			t.bad[i] += int64(row[0])
		} else if err := c.hashes.add(entry{binary.BigEndian.Uint64(row), block}); err != nil {
			return 0, err
		}
		row = row[length:]
	}
	return len(message), nil
}
