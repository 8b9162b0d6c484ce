package localserver

import (
	"errors"
	"os"
)

// account is whom the server runs as: the user, or for root, which PostgreSQL refuses, another.
type account struct {
	other    bool
	name     string
	uid, gid int
}

// write adds text to a file of the account's, or with os.O_TRUNC replaces the file's text.
func (a account) write(path string, mode int, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|noFollow|mode, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.WriteString(text); err == nil && a.other {
		err = file.Chown(a.uid, a.gid)
	}
	return errors.Join(err, file.Close())
}
