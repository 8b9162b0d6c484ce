package target

import (
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"
)

// ConcurrencyTest has several sessions run the same statements at once. Their last gives a number of seconds.
type ConcurrencyTest struct {
	Sessions   int    `json:"sessions"`
	Statements string `json:"statements"`
}

// Run returns the seconds of each session. It opens them beside leader, and leaves nothing on the server.
func (c ConcurrencyTest) Run(ctx context.Context, leader *Session) ([]float64, error) {
	sessions := make([]*Session, c.Sessions)
	for i := range sessions {
		session, err := leader.Another(ctx)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		sessions[i] = session
	}
	seconds := make([]float64, len(sessions))
	group, ctx := errgroup.WithContext(ctx)
	for i, session := range sessions {
		group.Go(func() error {
			reply, err := session.Ask(ctx, c.Statements)
			if err != nil {
				return err
			}
			return json.Unmarshal(reply, &seconds[i])
		})
	}
	return seconds, group.Wait()
}
