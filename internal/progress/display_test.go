package progress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/store"
)

func play(d *Display) {
	for _, phase := range []string{"scanning 10%", "scanning 90%", "sorting all the many tuples"} {
		d.Show([]store.Status{{Name: "s", State: "running", Step: "build", Phase: phase}})
	}
	fmt.Fprintln(d, "a note")
	d.Show([]store.Status{{Name: "s", State: "done"}})
}

func TestAPipeGetsALineForEachChange(t *testing.T) {
	var out strings.Builder
	play(NewDisplay(&out))
	if want := "s [0/-] build, scanning 10%\ns [0/-] build, sorting all the many tuples\na note\ns [0/-] done\n"; out.String() != want {
		t.Errorf("%q", &out)
	}
}

func TestATerminalGetsOneLineThatFits(t *testing.T) {
	var out strings.Builder
	d := NewDisplay(&out)
	d.size = func() (int, int) { return 30, 24 }
	play(d)
	if want := "s [0/-] build, scanning 10%\r\x1b[Ks [0/-] build, scanning 90%\r\x1b[Ks [0/-] build, sorting all t…\r\x1b[Ka note\ns [0/-] done\n"; out.String() != want {
		t.Errorf("%q", &out)
	}
}
