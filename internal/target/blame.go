package target

import "errors"

// Blame marks an error of the session as the source's, if it is on one.
func (s *Session) Blame(err error) error {
	if s.target.isSource {
		return OnSource(err)
	}
	return err
}

type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// OnSource marks err, if there is one, as due to the table that is read or to its server.
func OnSource(err error) error {
	if err == nil {
		return nil
	}
	return sourceError{err}
}

// IsOnSource reports whether err has that mark.
func IsOnSource(err error) bool {
	_, is := errors.AsType[sourceError](err)
	return is
}

// ErrPrivateRows marks an error of a statement that worked on a user's rows, and so may quote one.
var ErrPrivateRows = errors.New("while working on a user's rows")

// OnPrivateRows marks err, if there is one.
func OnPrivateRows(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(ErrPrivateRows, err)
}
