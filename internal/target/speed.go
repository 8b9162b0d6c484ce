package target

import "context"

// SpeedTest has a source and a target run the same statements in turns. Their last gives a number of seconds.
type SpeedTest struct {
	Source Address `json:"source"`
	// Sessions has, for each turn, how many run them at once.
	Sessions   []int  `json:"sessions"`
	Statements string `json:"statements"`
}

// SpeedTurn has the mean seconds of a turn's sessions on each server.
type SpeedTurn struct {
	Sessions      int     `json:"sessions"`
	SourceSeconds float64 `json:"source_seconds"`
	TargetSeconds float64 `json:"target_seconds"`
}

// Run opens its sessions beside these two.
func (s SpeedTest) Run(ctx context.Context, source, target *Session) (turns []SpeedTurn, err error) {
	for _, sessions := range s.Sessions {
		turn := SpeedTurn{Sessions: sessions}
		if turn.SourceSeconds, err = s.meanSeconds(ctx, source, sessions); err != nil {
			return nil, err
		}
		if turn.TargetSeconds, err = s.meanSeconds(ctx, target, sessions); err != nil {
			return nil, err
		}
		turns = append(turns, turn)
	}
	return turns, nil
}

// The mean is that of their speeds, since a server may favour one session.
func (s SpeedTest) meanSeconds(ctx context.Context, leader *Session, sessions int) (float64, error) {
	each, err := ConcurrencyTest{sessions, s.Statements}.Run(ctx, leader)
	var speed float64
	for _, seconds := range each {
		speed += 1 / seconds
	}
	return float64(sessions) / speed, err
}
