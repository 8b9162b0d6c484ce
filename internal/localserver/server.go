// Package localserver runs a private PostgreSQL server for those who name no store. It listens on a
// socket that only the user can reach, keeps PostgreSQL's durable defaults, and outlives the command.
package localserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/disk"
	"github.com/pgdyno/pgdyno/internal/hint"
)

// Server is a server in a folder, running or not.
type Server struct {
	Dir string
	// BinDir holds the binaries to use. If it is empty, the newest in Places are.
	BinDir string
	Places func(context.Context) []string
	// Mirror replaces the site from which binaries are fetched when there are none.
	Mirror string
	// Settings go into the server's configuration at each start.
	Settings map[string]string
	// Say tells the user of something that takes a while.
	Say func(string)
}

// FromEnvironment returns the user's own server.
func FromEnvironment(say func(string)) (*Server, error) {
	dir := os.Getenv("PGDYNO_DIR")
	if dir == "" {
		data, err := userDataDir()
		if err != nil {
			return nil, hint.With(err, "Set PGDYNO_DIR to a folder for the local server, or name a server with --db.")
		}
		dir = filepath.Join(data, "pgdyno")
	}
	dir, err := filepath.Abs(dir)
	return &Server{
		Dir: dir, BinDir: os.Getenv("PGDYNO_PG_BIN"), Places: UsualPlaces, Mirror: os.Getenv("PGDYNO_PG_MIRROR"),
		Settings: machineSettings(), Say: say,
	}, err
}

func userDataDir() (string, error) {
	switch {
	// The account that runs root's server cannot enter root's home.
	case os.Geteuid() == 0:
		return "/var/lib", nil
	case runtime.GOOS == "windows" || runtime.GOOS == "darwin":
		return os.UserConfigDir()
	case filepath.IsAbs(os.Getenv("XDG_DATA_HOME")):
		return os.Getenv("XDG_DATA_HOME"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

// DataDir is the server's data directory.
func (s *Server) DataDir() string { return filepath.Join(s.Dir, "data") }

// LogFile is where the server logs.
func (s *Server) LogFile() string { return filepath.Join(s.Dir, "server.log") }

func (s *Server) binariesNote() string { return filepath.Join(s.Dir, "bindir") }

// SocketDir is within Dir, unless the path would be too long for a socket or read as a list.
func (s *Server) SocketDir() string {
	dir := filepath.Join(s.Dir, "socket")
	if len(dir) > 80 || strings.ContainsAny(dir, `,"`) {
		sum := sha256.Sum256([]byte(s.Dir))
		return filepath.Join(shortTempDir(), fmt.Sprintf("pgdyno-%x", sum[:6]))
	}
	return dir
}

// Port is also part of the socket's name.
func (s *Server) Port() int {
	if port, err := strconv.Atoi(s.Settings["port"]); err == nil {
		return port
	}
	return 5432
}

// Conninfo is the connection string of its superuser.
func (s *Server) Conninfo() string {
	return fmt.Sprintf("host=%s port=%d user=postgres dbname=postgres", connect.Quote(s.SocketDir()), s.Port())
}

// Start makes the server if it does not exist, starts it if it is down, and returns its binaries
// when it takes connections. Several processes may call it at once.
func (s *Server) Start(ctx context.Context) (Binaries, error) {
	lock := flock.New(filepath.Join(s.Dir, "lock"))
	err := errors.Join(os.MkdirAll(filepath.Dir(s.Dir), 0o755), os.MkdirAll(s.Dir, 0o700))
	if err == nil {
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return Binaries{}, hint.With(err, "Set PGDYNO_DIR to a folder that you may write to.")
	}
	defer lock.Close()

	binaries, err := s.findBinaries(ctx)
	if err != nil {
		return binaries, err
	}
	owner, err := serverAccount()
	if err == nil {
		err = owner.admit(s.Dir, binaries.Dir)
	}
	if err == nil {
		err = owner.privateDir(s.SocketDir())
	}
	if err == nil && !s.listening(ctx) {
		err = s.launch(ctx, binaries, owner)
	}
	if err == nil {
		err = s.awaitReady(ctx)
	}
	return binaries, err
}

func (s *Server) listening(ctx context.Context) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.SocketDir(), fmt.Sprint(".s.PGSQL.", s.Port())))
	return err == nil && conn.Close() == nil
}

// awaitReady waits out a recovery, however long that takes.
func (s *Server) awaitReady(ctx context.Context) error {
	for {
		conn, err := pgconn.Connect(ctx, s.Conninfo())
		if err == nil {
			return conn.Close(ctx)
		}
		if hint.Code(err) != "57P03" {
			return s.withLog(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *Server) launch(ctx context.Context, binaries Binaries, owner account) error {
	if _, err := os.Stat(s.DataDir()); errors.Is(err, os.ErrNotExist) {
		if err := s.create(ctx, binaries, owner); err != nil {
			return err
		}
	}
	if err := errors.Join(
		os.WriteFile(s.binariesNote(), []byte(binaries.Dir), 0o600),
		owner.write(filepath.Join(s.DataDir(), "pgdyno.conf"), os.O_TRUNC, s.configuration()),
		owner.write(s.LogFile(), os.O_APPEND, ""),
	); err != nil {
		return err
	}
	return s.withLog(s.run(ctx, owner, binaries.Program("pg_ctl"), "start", "-D", s.DataDir(), "-l", s.LogFile(), "-w", "-t", "86400"))
}

// create works in a folder of its own, so that a kill leaves no half-made server.
func (s *Server) create(ctx context.Context, binaries Binaries, owner account) error {
	s.Say(fmt.Sprintf("Making a private PostgreSQL %d server in %s; pgdyno stop ends it.", binaries.Major, s.Dir))
	draft := filepath.Join(s.Dir, "data.pgdyno-draft")
	if err := errors.Join(os.RemoveAll(draft), owner.privateDir(draft)); err != nil {
		return err
	}
	// The C locale exists everywhere, so text sorts alike on every machine.
	arguments := []string{"-D", draft, "-U", "postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "-E", "UTF8", "--locale=C"}
	if s.Settings["fsync"] == "off" {
		arguments = append(arguments, "--no-sync")
	}
	if err := s.run(ctx, owner, binaries.Program("initdb"), arguments...); err != nil {
		return err
	}
	if err := owner.write(filepath.Join(draft, "postgresql.conf"), os.O_APPEND, "include 'pgdyno.conf'\n"); err != nil {
		return err
	}
	return os.Rename(draft, s.DataDir())
}

func (s *Server) configuration() string {
	settings := map[string]string{
		"listen_addresses":        "",
		"port":                    strconv.Itoa(s.Port()),
		"unix_socket_directories": `"` + s.SocketDir() + `"`,
		"unix_socket_permissions": "0700",
		// Nobody else's pages are in its shared buffers.
		"pgdyno.may_flood_buffers": "on",
	}
	maps.Copy(settings, s.Settings)
	var text strings.Builder
	text.WriteString("# Written by pgdyno at each start. Use ALTER SYSTEM for settings of your own.\n")
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s = %s\n", name, connect.Quote(settings[name]))
	}
	return text.String()
}

// Stop shuts the server down in one of pg_ctl's modes, and reports whether it was running.
func (s *Server) Stop(ctx context.Context, mode string) (bool, error) {
	if !s.listening(ctx) {
		return false, nil
	}
	// Whichever binaries are asked for now, those that started it can stop it.
	own := *s
	own.BinDir = ""
	binaries, err := own.findBinaries(ctx)
	if err != nil {
		return true, err
	}
	owner, err := serverAccount()
	if err != nil {
		return true, err
	}
	err = s.run(ctx, owner, binaries.Program("pg_ctl"), "stop", "-D", s.DataDir(), "-m", mode, "-w", "-t", "86400")
	_ = os.Remove(s.SocketDir()) // it goes only if it is empty
	return true, err
}

func (s *Server) run(ctx context.Context, owner account, program string, arguments ...string) error {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Dir, command.Env = s.Dir, environment()
	// On Windows the server inherits pg_ctl's output and would keep it open.
	command.WaitDelay = time.Second
	owner.runs(command)
	if out, err := command.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s failed: %w: %s", filepath.Base(program), err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (s *Server) withLog(err error) error {
	if err == nil {
		return nil
	}
	advice := "Its log is " + s.LogFile() + "."
	if full := disk.In(s.DataDir()).Room().Full(nil); full != "" {
		advice = "Its disk is full: " + full + ". " + advice
	}
	return hint.With(fmt.Errorf("the local server does not start: %w", err), advice)
}
