package pgtest

import (
	"os"
	"strconv"
	"testing"
)

// Kill ends a process of a test's server at once, as the kernel does when memory runs out. A
// process that has just ended by itself is no error.
func Kill(t testing.TB, pid string) {
	t.Helper()
	number, err := strconv.Atoi(pid)
	Must(t, err)
	if process, err := os.FindProcess(number); err == nil {
		_ = process.Kill()
	}
}
