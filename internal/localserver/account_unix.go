//go:build unix

package localserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/pgdyno/pgdyno/internal/hint"
)

const noFollow = syscall.O_NOFOLLOW

// TMPDIR can be long, and differs between a user's shells.
func shortTempDir() string { return "/tmp" }

func serverAccount() (account, error) {
	if os.Geteuid() != 0 {
		return account{uid: os.Geteuid()}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		if found, err := user.Lookup(name); err == nil {
			uid, _ := strconv.Atoi(found.Uid)
			gid, _ := strconv.Atoi(found.Gid)
			return account{other: true, name: name, uid: uid, gid: gid}, nil
		}
	}
	return account{}, hint.With(errors.New("PostgreSQL does not run as root, and there is no account postgres or nobody"),
		"Add one of them, or run pgdyno as an ordinary user.")
}

func (a account) runs(command *exec.Cmd) {
	if a.other {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}}
	}
}

// admit lets the account pass through the server's folder, and checks that it can get there and to
// the binaries. Folders that are not pgdyno's are left as they are.
func (a account) admit(dir, binDir string) error {
	if !a.other {
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := os.Chmod(dir, info.Mode()|0o011); err != nil {
		return err
	}
	for _, place := range []struct{ path, variable string }{{dir, "PGDYNO_DIR"}, {binDir, "PGDYNO_PG_BIN"}} {
		if closed := a.closedFolder(place.path); closed != "" {
			return hint.With(fmt.Errorf("for root the server runs as %s, who cannot enter %s on the way to %s", a.name, closed, place.path),
				fmt.Sprintf("Set %s to a folder elsewhere, or run: chmod go+x %s", place.variable, closed))
		}
	}
	return nil
}

// closedFolder returns the outermost folder on the way to path that the account cannot enter.
func (a account) closedFolder(path string) (closed string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) != nil {
			continue
		}
		search := 0o001
		if int(stat.Uid) == a.uid {
			search = 0o100
		} else if int(stat.Gid) == a.gid {
			search = 0o010
		}
		if int(stat.Mode)&search == 0 {
			closed = path
		}
	}
	return closed
}

// privateDir makes a folder that only the account can enter, and refuses one that a stranger made.
func (a account) privateDir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	var stat syscall.Stat_t
	if err := syscall.Lstat(path, &stat); err != nil {
		return err
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || (int(stat.Uid) != a.uid && int(stat.Uid) != os.Geteuid()) {
		return hint.With(fmt.Errorf("%s is not a folder of yours", path), "Remove it, or set PGDYNO_DIR to another folder.")
	}
	if a.other {
		if err := os.Chown(path, a.uid, a.gid); err != nil {
			return err
		}
	}
	return os.Chmod(path, 0o700)
}
