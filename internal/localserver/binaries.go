package localserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"

	"github.com/pgdyno/pgdyno/internal/hint"
)

const oldestMajor = 14

// Binaries is one installation of PostgreSQL.
type Binaries struct {
	Dir   string
	Major int
}

// Program returns the path of one of its programs.
func (b Binaries) Program(name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(b.Dir, name)
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// At checks that dir holds a server of a supported version.
func At(ctx context.Context, dir string) (Binaries, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Binaries{}, err
	}
	b := Binaries{Dir: dir}
	for _, name := range []string{"initdb", "pg_ctl", "postgres"} {
		if _, err := os.Stat(b.Program(name)); err != nil {
			return b, fmt.Errorf("%s has no %s", dir, name)
		}
	}
	out, err := exec.CommandContext(ctx, b.Program("postgres"), "--version").Output()
	if err != nil {
		return b, fmt.Errorf("%s does not run: %w", b.Program("postgres"), err)
	}
	if m := majorVersion.FindSubmatch(out); m != nil {
		b.Major, _ = strconv.Atoi(string(m[1]))
	}
	if b.Major < oldestMajor {
		return b, fmt.Errorf("%s is %s, and pgdyno needs %d or later", dir, strings.TrimSpace(string(out)), oldestMajor)
	}
	return b, nil
}

// UsualPlaces lists the folders in which PostgreSQL may be installed.
func UsualPlaces(ctx context.Context) []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if initdb, err := filepath.EvalSymlinks(Binaries{Dir: dir}.Program("initdb")); err == nil && filepath.IsAbs(dir) {
			dirs = append(dirs, filepath.Dir(initdb))
		}
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/local/pgsql/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin", "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
		"/Applications/Postgres.app/Contents/Versions/*/bin", `C:\Program Files\PostgreSQL\*\bin`,
	} {
		found, _ := filepath.Glob(pattern)
		dirs = append(dirs, found...)
	}
	return dirs
}

// Newest returns the newest installation among dirs; or, unless major is 0, the first of that version.
func Newest(ctx context.Context, dirs []string, major int) (best Binaries, found bool) {
	for _, dir := range dirs {
		if b, err := At(ctx, dir); err == nil && b.Major > best.Major && (major == 0 || b.Major == major) {
			best = b
		}
	}
	return best, best.Major != 0
}

// findBinaries returns ones that can run the server's data, if it has any yet.
func (s *Server) findBinaries(ctx context.Context) (Binaries, error) {
	version, _ := os.ReadFile(filepath.Join(s.DataDir(), "PG_VERSION"))
	major, _ := strconv.Atoi(strings.TrimSpace(string(version)))
	otherVersion := func(problem error) error {
		return hint.With(problem, fmt.Sprintf("Point PGDYNO_PG_BIN at PostgreSQL %d, or PGDYNO_DIR at a new folder.", major))
	}

	if s.BinDir != "" {
		b, err := At(ctx, s.BinDir)
		if err != nil {
			return b, hint.With(err, "Set PGDYNO_PG_BIN to the folder that holds initdb, or leave it unset.")
		}
		if major != 0 && b.Major != major {
			return b, otherVersion(fmt.Errorf("%s is PostgreSQL %d, but the server in %s is %d", b.Dir, b.Major, s.Dir, major))
		}
		return b, nil
	}
	if last, err := os.ReadFile(s.binariesNote()); err == nil && major != 0 {
		if b, found := Newest(ctx, []string{string(last)}, major); found {
			return b, nil
		}
	}
	if b, found := Newest(ctx, s.Places(ctx), major); found {
		return b, nil
	}
	if major != 0 {
		return Binaries{}, otherVersion(fmt.Errorf("the server in %s is PostgreSQL %d, which is no longer installed", s.Dir, major))
	}
	return s.fetchBinaries(ctx)
}

func (s *Server) fetchBinaries(ctx context.Context) (Binaries, error) {
	cache := filepath.Join(s.Dir, "postgresql")
	s.Say(fmt.Sprintf("No PostgreSQL %d or later is installed. Fetching PostgreSQL %s, pinned by checksum, into %s.", oldestMajor, embeddedpostgres.V18, cache))
	installation, err := embeddedpostgres.DownloadProvider{CacheDir: cache, BaseURL: s.Mirror}.
		Acquire(ctx, embeddedpostgres.BinaryRequest{Version: embeddedpostgres.V18, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	var b Binaries
	if err == nil {
		// The library makes these two private, but for root another account runs the server.
		err = errors.Join(installation.Release(), os.Chmod(cache, 0o755), os.Chmod(filepath.Dir(installation.Dir), 0o755))
	}
	if err == nil {
		b, err = At(ctx, filepath.Join(installation.Dir, "bin"))
	}
	if err != nil {
		return b, hint.With(fmt.Errorf("cannot fetch PostgreSQL: %w", err), "Install it with: "+installCommand()+". Or name a server with --db.")
	}
	return b, nil
}

func installCommand() string {
	switch runtime.GOOS {
	case "darwin":
		return "brew install postgresql@18"
	case "windows":
		return "winget install PostgreSQL.PostgreSQL.18"
	}
	if _, err := exec.LookPath("dnf"); err == nil {
		return "sudo dnf install postgresql-server"
	}
	return "sudo apt-get install postgresql"
}
