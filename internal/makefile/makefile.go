// Package makefile writes a schedule as a folder that make runs.
package makefile

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// firstLine tells a folder that may be written again.
const firstLine = "# Written by pgdyno.\n"

var (
	//go:embed Makefile.tmpl
	templates embed.FS
	makefile  = template.Must(template.ParseFS(templates, "Makefile.tmpl"))
	//go:embed run.sh
	runScript string
	//go:embed password.sh
	passwordScript string
)

// Check returns why Write could not use the folder. It leaves things as they are.
func Check(folder string) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.Mkdir(folder, 0o777); err == nil {
			err = os.Remove(folder)
		}
		return err
	} else if err != nil {
		return err
	}
	if earlier, _ := os.ReadFile(filepath.Join(folder, "Makefile")); len(entries) > 0 && !bytes.HasPrefix(earlier, []byte(firstLine)) {
		return fmt.Errorf("%s has other files", folder)
	}
	trial, err := os.MkdirTemp(folder, "")
	if err != nil {
		return err
	}
	return os.Remove(trial)
}

// Write replaces any earlier plan in the folder. What make has done for the same sweep stays done.
func Write(folder string, scripts store.Scripts) error {
	if err := Check(folder); err != nil {
		return err
	}
	files, err := filesOf(scripts)
	if err != nil {
		return err
	}
	// Until the plan is whole, its Makefile has no target.
	if err := writeFile(folder, file{"Makefile", firstLine}); err != nil {
		return err
	}
	for _, earlier := range []string{"indexes", "versions.sql", "left_out.sql", "check.sql", "unplanned.sql", "refresh.sql"} {
		if err := os.RemoveAll(filepath.Join(folder, earlier)); err != nil {
			return err
		}
	}
	for _, f := range files {
		if err := writeFile(folder, f); err != nil {
			return err
		}
	}
	return nil
}

type file struct{ path, content string }

func writeFile(folder string, f file) error {
	path := filepath.Join(folder, f.path)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(f.content), 0o666)
}

type task struct {
	Number  int
	Scripts []string
}

// filesOf has the Makefile last.
func filesOf(scripts store.Scripts) ([]file, error) {
	files := []file{{"run.sh", runScript}, {"password.sh", passwordScript}}
	plan := struct {
		Jobs  int
		Tasks []task
		// Unplanned names the marks of what make unplanned has built.
		Unplanned string
	}{Jobs: 1, Unplanned: fileName(scripts.Identity, "unplanned")}
	for _, build := range scripts.Builds {
		name := fileName(scripts.Identity, build.Label)
		// run.sh reads the first two lines.
		files = append(files, file{"indexes/" + name + ".sql", fmt.Sprintf("-- %s\n-- Planned from %.0f to %.0f seconds.\n%s",
			text.Clean(build.Label), build.StartsAtSeconds, build.EndsAtSeconds, build.Script)})
		if len(plan.Tasks) == 0 || plan.Tasks[len(plan.Tasks)-1].Number != build.Task {
			plan.Tasks = append(plan.Tasks, task{Number: build.Task})
		}
		last := &plan.Tasks[len(plan.Tasks)-1]
		last.Scripts, plan.Jobs = append(last.Scripts, name), max(plan.Jobs, build.Lane)
	}

	for _, script := range scripts.Others {
		files = append(files, file{script.Name + ".sql", script.Script})
	}

	var rules strings.Builder
	err := makefile.Execute(&rules, plan)
	return append(files, file{"Makefile", firstLine + rules.String()}), err
}

var notPlain = regexp.MustCompile(`[^a-z0-9_]+`)

// fileName needs no quotes in make or in a shell. It differs from sweep to sweep, and so do the marks of what is done.
func fileName(sweep, index string) string {
	plain := notPlain.ReplaceAllString(strings.ToLower(index), "_")
	sum := sha256.Sum256([]byte(sweep + "\x00" + index))
	return fmt.Sprintf("%.48s-%x", plain, sum[:6])
}
