package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/scratch"
	"github.com/pgdyno/pgdyno/internal/target"
)

// Member is one of several tables that share a twin.
type Member struct {
	Table    scratch.Table `json:"table"`
	Pieces   int           `json:"pieces"`
	Original Original      `json:"original"`
}

// Link brings a Member the rows that those of another point to.
type Link struct {
	// Parent is its place among the members.
	Parent int `json:"parent"`
	// KeysQuery gives the keys that the twin lacks, as arrays in JSON. Condition finds the rows of one on the source,
	// with that in place of keysMark.
	KeysQuery string `json:"keys_query"`
	Condition string `json:"condition"`
	// BatchSeconds is the least time for each, if the source has other work.
	BatchSeconds float64 `json:"batch_seconds"`
	InUseQuery   string  `json:"in_use_query"`
}

const keysMark = "\x01"

// A row that is brought may point to another, as in a tree.
const mostPasses = 12

// Marks returns those of the members, or none unless all are loaded and as pgdyno left them.
func Marks(ctx context.Context, conn *pgx.Conn, members []Member) (marks []scratch.Mark, err error) {
	for _, member := range members {
		state, err := member.Table.Survey(ctx, conn)
		if err != nil || !state.IsIntact || state.Mark.Pieces < member.Pieces {
			return nil, err
		}
		marks = append(marks, state.Mark)
	}
	return marks, nil
}

// Join follows the links until no row is missing. It can be cut off anywhere, and then goes on from there.
func Join(ctx context.Context, session, origin *target.Session, members []Member, marks []scratch.Mark, links []Link) error {
	if _, err := session.Conn().Exec(ctx, textSettings(session)); err != nil {
		return err
	}
	for pass, added := 0, true; added && pass < mostPasses; pass++ {
		added = false
		for _, link := range links {
			before := marks[link.Parent].Rows
			if err := link.follow(ctx, session, origin, members[link.Parent], &marks[link.Parent]); err != nil {
				return target.OnPrivateRows(err)
			}
			added = added || marks[link.Parent].Rows > before
		}
	}
	return nil
}

func (l Link) follow(ctx context.Context, session, origin *target.Session, parent Member, mark *scratch.Mark) (err error) {
	conn := session.Conn()
	origin.StandBy(ctx, nil, func() { _, err = conn.Exec(ctx, "CLOSE ALL; DECLARE keys CURSOR WITH HOLD FOR "+l.KeysQuery) })
	for err == nil {
		var keys string
		if err = conn.QueryRow(ctx, "FETCH keys").Scan(&keys); errors.Is(err, pgx.ErrNoRows) {
			return nil
		} else if err == nil {
			err = l.bring(ctx, session, origin, parent, mark, keys)
		}
	}
	return err
}

func (l Link) bring(ctx context.Context, session, origin *target.Session, parent Member, mark *scratch.Mark, keys string) error {
	began := time.Now()
	var seconds float64
	var err error
	session.Await(func() {
		seconds, err = Reading{PieceSeconds: l.BatchSeconds, InUseQuery: l.InUseQuery}.Prepare(ctx, origin.Conn())
	})
	if err != nil {
		return origin.Blame(err)
	}
	if _, err := session.Conn().Exec(ctx, begin); err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", parent.Original.columns(), parent.Original.rows(),
		strings.Replace(l.Condition, keysMark, quote.Literal(keys), 1))
	rows, err := parent.Original.transfer(ctx, origin, session, parent.Table, func(ctx context.Context, to io.Writer) error {
		return parent.Original.send(ctx, origin, query, to)
	})
	if err != nil {
		return err
	}
	mark.Rows, mark.Frozen = mark.Rows+rows, false
	if _, err := session.Conn().Exec(ctx, parent.Table.Marking(*mark, "")+"; COMMIT"); err != nil {
		return err
	}
	session.Await(func() {
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(seconds*float64(time.Second)) - time.Since(began)):
		}
	})
	return ctx.Err()
}
