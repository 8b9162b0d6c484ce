package target

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/pgdyno/pgdyno/internal/cache"
	"github.com/pgdyno/pgdyno/internal/disk"
)

// Question is for the "target" or the "source". Only the store looks inside it, or inside its reply: see
// sql/target/ask.sql. One for the "runner" has a server's data directory in place of statements.
type Question struct {
	Server, Topic, Statements string
}

// Reply answers the question of its Topic.
type Reply struct {
	Topic string          `json:"topic"`
	Reply json.RawMessage `json:"reply"`
}

// Inquiry gathers what the store needs to plan a sweep, and leaves nothing on any server.
type Inquiry struct {
	Target    *Session
	Addresses Addresses
	// Source is nil if the table is on the target.
	Source *Address
	// NextRound asks the store for the next questions. None end the inquiry.
	NextRound func(ctx context.Context, replies []Reply) ([]Question, error)
}

// Run returns all the replies.
func (i Inquiry) Run(ctx context.Context) (replies []Reply, err error) {
	sessions := map[string]*Session{"target": i.Target, "source": i.Target}
	if i.Source != nil {
		i.Target.Await(func() { sessions["source"], err = i.Addresses.OpenSource(ctx, *i.Source) })
		if err != nil {
			return nil, err
		}
		defer sessions["source"].Close()
	}
	own, err := i.Target.runnerFacts(ctx)
	if err != nil {
		return nil, err
	}
	replies = []Reply{{"sweep", own}}
	for {
		var round []Question
		if i.Target.Await(func() { round, err = i.NextRound(ctx, replies) }); err != nil || len(round) == 0 {
			return replies, err
		}
		for _, question := range round {
			reply := Reply{Topic: question.Topic}
			switch session := sessions[question.Server]; {
			case question.Server == "runner":
				reply.Reply = fmt.Appendf(nil, `{"lock_file_digest": %q}`, cache.LockFileDigest(question.Statements))
			case session == i.Target:
				reply.Reply, err = session.Ask(ctx, question.Statements)
			default:
				i.Target.Await(func() { reply.Reply, err = session.Ask(ctx, question.Statements) })
			}
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
		}
	}
}

// runnerFacts is what only this process can tell of a target.
func (s *Session) runnerFacts(ctx context.Context) (json.RawMessage, error) {
	disks, err := disk.Of(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		HasRunner bool    `json:"has_runner"`
		IsProxied bool    `json:"is_proxied"`
		FreeBytes *uint64 `json:"free_bytes"`
	}{true, s.pid != s.conn.PgConn().PID(), disks.Room().Total()})
}

// Ask gives the value of the last statement, and rolls them all back. It sends one message, so that no lock waits for
// this process.
func (s *Session) Ask(ctx context.Context, statements string) (json.RawMessage, error) {
	results, err := s.conn.PgConn().Exec(ctx, "BEGIN; "+statements+"; ROLLBACK").ReadAll()
	if err != nil {
		return nil, s.Blame(err)
	}
	beforeRollback := results[len(results)-2]
	return beforeRollback.Rows[0][0], nil
}
