// Package inquiry gathers what the store needs to plan a sweep, and leaves nothing on any server.
package inquiry

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/pgdyno/pgdyno/internal/cache"
	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/disk"
	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/twin"
)

// Question has statements for a server, or an order for the runner. sql/target/types.sql lists whom it may be for.
type Question struct {
	Server, Topic, Statements string
}

// Reply answers the question of its Topic. Only the store looks inside it.
type Reply struct {
	Topic string          `json:"topic"`
	Reply json.RawMessage `json:"reply"`
}

// Inquiry is the questions about one sweep.
type Inquiry struct {
	Target    *target.Session
	Addresses target.Addresses
	// Source is nil if the table is on the target.
	Source *target.Address
	// Twin is made only if a question asks for it.
	Twin twin.Twin
	// NextRound asks the store for the next questions. None end the inquiry.
	NextRound func(ctx context.Context, replies []Reply) ([]Question, error)

	source  *target.Session
	hasTwin bool
}

// Run returns all the replies.
func (i *Inquiry) Run(ctx context.Context) (replies []Reply, err error) {
	if i.source = i.Target; i.Source != nil {
		i.Target.Await(func() { i.source, err = i.Addresses.OpenSource(ctx, *i.Source) })
		if err != nil {
			return nil, err
		}
		defer i.source.Close()
	}
	defer func() { err = cmp.Or(err, i.dropTwin(ctx)) }()
	own, err := i.runnerFacts(ctx)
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
			reply, err := i.ask(ctx, question)
			if err != nil {
				return nil, err
			}
			replies = append(replies, Reply{question.Topic, reply})
		}
	}
}

func (i *Inquiry) ask(ctx context.Context, question Question) (reply json.RawMessage, err error) {
	switch question.Server {
	case "target":
		return i.Target.Ask(ctx, question.Statements)
	case "source":
		i.Target.AwaitUnless(i.source, func() { reply, err = i.source.Ask(ctx, question.Statements) })
	case "runner":
		reply = fmt.Appendf(nil, `{"lock_file_digest": %q}`, cache.LockFileDigest(question.Statements))
	case "new twin":
		return i.makeTwin(ctx, question.Statements)
	case "observer":
		i.source.StandByUnless(ctx, i.Target, func() { reply, err = i.observe(ctx, question.Statements) })
	case "twin":
		err = i.Twin.Visit(ctx, nil, func(session *target.Session) (err error) {
			reply, err = session.Ask(ctx, question.Statements)
			return err
		})
	}
	return reply, err
}

func (i *Inquiry) makeTwin(ctx context.Context, encoded string) (json.RawMessage, error) {
	var order twin.Order
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return nil, err
	}
	i.hasTwin = true
	missing, err := i.Twin.Make(ctx, i.source, order)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Missing []twin.Object `json:"missing"`
	}{append([]twin.Object{}, missing...)})
}

func (i *Inquiry) observe(ctx context.Context, encoded string) (json.RawMessage, error) {
	var order twin.ObservationOrder
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return nil, err
	}
	observations, err := i.Twin.Observe(ctx, order)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Observations []twin.Observation `json:"observations"`
	}{append([]twin.Observation{}, observations...)})
}

// dropTwin does so after an interrupt too, which may have cost the session.
func (i *Inquiry) dropTwin(ctx context.Context) error {
	if !i.hasTwin {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 6*connect.Timeout)
	defer cancel()
	admin, err := i.Target.Another(ctx)
	if err != nil {
		return err
	}
	defer admin.Close()
	i.Target.StandBy(ctx, admin, func() {
		err = twin.Twin{Name: i.Twin.Name, Admin: admin}.Drop(ctx)
		_ = twin.DropDrafts(ctx, admin) // another run may be dropping the same, and the next tries again
	})
	return err
}

// runnerFacts is what only this process can tell of a target.
func (i *Inquiry) runnerFacts(ctx context.Context) (json.RawMessage, error) {
	disks, err := disk.Of(ctx, i.Target.Conn())
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		HasRunner bool    `json:"has_runner"`
		IsProxied bool    `json:"is_proxied"`
		FreeBytes *uint64 `json:"free_bytes"`
	}{true, i.Target.PID() != i.Target.Conn().PgConn().PID(), disks.Room().Total()})
}
