package target

import (
	"context"
	"encoding/json"
	"fmt"
)

// Replies are a target's answers so far. Only the store looks inside them: see sql/target/ask.sql.
type Replies []json.RawMessage

// NextQuestion asks the store for the statements to run next. None end the inquiry.
type NextQuestion func(ctx context.Context, replies Replies) (*string, error)

// Inquire gathers what the store needs to plan a sweep, and leaves nothing on the target.
func (s *Session) Inquire(ctx context.Context, next NextQuestion) (Replies, error) {
	replies := Replies{fmt.Appendf(nil, `{"is_proxied": %t}`, s.pid != s.conn.PgConn().PID())}
	for {
		question, err := next(ctx, replies)
		if err != nil || question == nil {
			return replies, err
		}
		// One message, so that no lock waits for this process.
		results, err := s.conn.PgConn().Exec(ctx, "BEGIN; "+*question+"; ROLLBACK").ReadAll()
		if err != nil {
			return nil, err
		}
		beforeRollback := results[len(results)-2]
		replies = append(replies, beforeRollback.Rows[0][0])
	}
}
