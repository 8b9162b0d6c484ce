package target

import (
	"context"
	"time"
)

// Spares opens a step's session while the step before it is being saved, which hides the start of
// a backend: a fifth of pgdyno's own time for a trial. It is for one goroutine at a time.
type Spares struct {
	Target Target
	next   chan *Session
}

// Prepare begins to open a session, which is closed again unless a step takes it soon.
func (s *Spares) Prepare(ctx context.Context) {
	next := make(chan *Session)
	s.next = next
	go func() {
		defer close(next)
		session, err := s.Target.Open(ctx, 0)
		if err != nil {
			return
		}
		select {
		case next <- session:
		case <-time.After(500 * time.Millisecond):
			session.Close()
		}
	}()
}

// Take returns an unused session for the job: the prepared one if that is still good, or a new one.
func (s *Spares) Take(ctx context.Context, job int64) (*Session, error) {
	if s.next != nil {
		if session := <-s.next; session != nil {
			if session.assign(ctx, job) == nil {
				return session, nil
			}
			session.Close()
		}
	}
	return s.Target.Open(ctx, job)
}
