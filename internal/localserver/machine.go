package localserver

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
)

// machineSettings tells the server how much memory the machine has, which bounds the memory that
// pgdyno tries by itself. All else stays as PostgreSQL ships it.
func machineSettings() map[string]string {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return nil
	}
	total := memory.Total
	// A container sees the host's memory, but may not use it.
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return map[string]string{"effective_cache_size": fmt.Sprintf("%dMB", total*3/4>>20)}
}
