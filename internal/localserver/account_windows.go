package localserver

import (
	"os"
	"os/exec"
)

// On Windows pg_ctl gives up an administrator's rights itself, and a profile's folders are private.

const noFollow = 0

func shortTempDir() string { return os.TempDir() }

func serverAccount() (account, error) { return account{}, nil }

func (account) runs(*exec.Cmd) {}

func (account) admit(_, _ string) error { return nil }

func (account) privateDir(path string) error { return os.MkdirAll(path, 0o700) }
