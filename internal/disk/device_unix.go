//go:build unix

package disk

import (
	"fmt"
	"syscall"
)

func deviceOf(folder string) (string, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(folder, &stat)
	return fmt.Sprint(stat.Dev), err
}
