package target

import (
	"context"
	"encoding/json"
	"strconv"
)

// Facts are a target's replies by topic. Only the store looks inside them.
type Facts map[string]json.RawMessage

// NextInquiry asks the store what it wants to know next. A nil topic ends the inquiry.
type NextInquiry func(ctx context.Context, facts Facts) (topic, script *string, err error)

// Inquire gathers what the store needs to plan a sweep, and leaves nothing on the target.
func (s *Session) Inquire(ctx context.Context, next NextInquiry) (Facts, error) {
	facts := Facts{"proxied": json.RawMessage(strconv.FormatBool(s.pid != s.conn.PgConn().PID()))}
	for {
		topic, script, err := next(ctx, facts)
		if err != nil || topic == nil {
			return facts, err
		}
		// One message, so that no lock waits for this process.
		if facts[*topic], err = s.Run(ctx, "BEGIN; "+*script+"; ROLLBACK"); err != nil {
			return nil, err
		}
	}
}
