package progress

import (
	"fmt"
	"strings"
	"time"

	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/text"
)

// ShowWatched redraws all on a terminal, and elsewhere prints a line for each change.
func (d *Display) ShowWatched(all []report.Watched) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	if d.size == nil {
		d.mention(all)
		return
	}
	width, height := d.size()
	var view string
	for _, w := range all {
		view += text.Wrap(w.Heading, "", "", width-1)
		for _, sentence := range w.Sentences {
			view += text.Wrap(sentence, "  ", "    ", width-1)
		}
	}
	// A line that wraps or scrolls away could not be erased.
	lines := strings.Split(strings.TrimSuffix(view, "\n"), "\n")
	lines = lines[:min(len(lines), max(1, height-1))]
	for i, line := range lines {
		lines[i] = text.Shorten(line, width-1)
	}
	fmt.Fprint(d.out, strings.Join(lines, "\n"))
	d.drawnLines = len(lines)
}

func (d *Display) mention(all []report.Watched) {
	shown := map[string]mention{}
	for _, w := range all {
		last := d.shown[w.Gist]
		if time.Since(last.at) > reminderInterval {
			last.at = time.Now()
			fmt.Fprintln(d.out, text.Clean(strings.TrimSuffix(w.Heading+": "+strings.Join(w.Sentences, " "), ": ")))
		}
		shown[w.Gist] = last
	}
	d.shown = shown
}
