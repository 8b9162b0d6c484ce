// Package progress follows sweeps and shows where they stand.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/text"
)

// In a pipe, a step that goes on and on is mentioned this often.
const reminderInterval = time.Minute

// Display redraws its last lines on a terminal, and elsewhere prints a line for each change.
type Display struct {
	mu  sync.Mutex
	out io.Writer
	// size is that of the terminal, and nil for anything else.
	size       func() (width, height int)
	drawnLines int
	shown      map[string]mention
}

type mention struct {
	state, step, phase, waitingFor string
	at                             time.Time
}

// Terminal returns out's descriptor, and whether it is a terminal that understands escape codes.
func Terminal(out io.Writer) (fd int, ok bool) {
	file, ok := out.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// NewDisplay writes to out.
func NewDisplay(out io.Writer) *Display {
	d := &Display{out: out, shown: map[string]mention{}}
	if fd, ok := Terminal(out); ok {
		d.size = func() (int, int) {
			if width, height, err := term.GetSize(fd); err == nil && width > 0 {
				return width, height
			}
			return 80, 24
		}
	}
	return d
}

// Write prints lasting text in place of the redrawn line.
func (d *Display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	return d.out.Write(p)
}

// Clear takes the redrawn line away.
func (d *Display) Clear() { _, _ = d.Write(nil) }

func (d *Display) erase() {
	if d.drawnLines > 0 {
		fmt.Fprint(d.out, "\r\x1b[K"+strings.Repeat("\x1b[A\x1b[K", d.drawnLines-1))
	}
	d.drawnLines = 0
}

// Show brings the display up to date.
func (d *Display) Show(sweeps []store.Status) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	var busy []string
	for _, s := range sweeps {
		if d.size != nil && !s.AtRest() {
			busy = append(busy, report.Progress(s))
			continue
		}
		last := d.shown[s.Name]
		now := mention{s.State, s.Step, strings.TrimRight(s.Phase, " 0123456789%"), s.WaitingFor, last.at}
		if now != last || (s.Step != "" && time.Since(last.at) > reminderInterval) {
			now.at = time.Now()
			d.shown[s.Name] = now
			fmt.Fprintln(d.out, report.Progress(s))
		}
	}
	if len(busy) > 0 {
		width, _ := d.size()
		fmt.Fprint(d.out, text.Shorten(strings.Join(busy, " | "), width-1))
		d.drawnLines = 1
	}
}
