// Package disk finds the disks of a server that is on this machine, and tells how much room they have.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/shirou/gopsutil/v4/disk"
)

// Reserve is the room below which a disk counts as full. A server that cannot make its next WAL segment shuts down.
const Reserve = 64 << 20

// Disks has a folder on each disk of a server. It is empty if this process cannot see them.
type Disks []string

// Only some roles are shown data_directory.
const whereQuery = `
SELECT concat((SELECT setting FROM pg_settings WHERE name = 'data_directory')), pg_backend_pid(),
       current_setting('port'), floor(extract(epoch FROM pg_postmaster_start_time()))::bigint,
       inet_server_addr() IS NULL`

// Of looks for the disks of the server at the other end of conn.
func Of(ctx context.Context, conn *pgx.Conn) (Disks, error) {
	var told, port string
	var pid, started int64
	var seesSocket bool
	if err := conn.QueryRow(ctx, whereQuery).Scan(&told, &pid, &port, &started, &seesSocket); err != nil {
		return nil, err
	}
	folder := told
	if told == "" {
		folder, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	}
	if !filepath.IsAbs(folder) {
		return nil, nil
	}
	// A server elsewhere can have the same folder as one here.
	lockFile, err := os.ReadFile(filepath.Join(folder, "postmaster.pid"))
	isOnSocket := seesSocket && conn.PgConn().Conn().RemoteAddr().Network() == "unix"
	if isLockFileOf(string(lockFile), port, started) || errors.Is(err, fs.ErrPermission) && isOnSocket && told != "" {
		return In(folder), nil
	}
	return nil, nil
}

// The third line has the start time, a moment before the one that SQL tells, and the fourth the port.
func isLockFileOf(content, port string, started int64) bool {
	lines := strings.Split(content, "\n")
	if len(lines) < 4 {
		return false
	}
	written, _ := strconv.ParseInt(lines[2], 10, 64)
	return lines[3] == port && written <= started && started < written+10
}

// In gives the disks of a data directory: its own, that of its WAL and those of its tablespaces.
func In(dataDirectory string) (disks Disks) {
	folders := []string{dataDirectory, filepath.Join(dataDirectory, "pg_wal")}
	tablespaces, _ := os.ReadDir(filepath.Join(dataDirectory, "pg_tblspc"))
	for _, tablespace := range tablespaces {
		folders = append(folders, filepath.Join(dataDirectory, "pg_tblspc", tablespace.Name()))
	}
	seen := map[string]bool{}
	for _, folder := range folders {
		if device, err := deviceOf(folder); err == nil && !seen[device] {
			seen[device], disks = true, append(disks, folder)
		}
	}
	return disks
}

// Room is the free bytes by folder.
type Room map[string]uint64

// Room looks at the disks now.
func (d Disks) Room() Room {
	room := Room{}
	for _, folder := range d {
		if usage, err := disk.Usage(folder); err == nil {
			room[folder] = usage.Free
		}
	}
	return room
}

// Total is nil if no disk was seen.
func (r Room) Total() *uint64 {
	if len(r) == 0 {
		return nil
	}
	var total uint64
	for _, free := range r {
		total += free
	}
	return &total
}

// Full describes a disk that is down to its Reserve, or is empty. A disk that has lost no room since before does not
// count, since it may be one that nothing is written to.
func (r Room) Full(before Room) string {
	for folder, free := range r {
		if earlier, isKnown := before[folder]; free < Reserve && (!isKnown || free < earlier) {
			return fmt.Sprintf("the disk of %s has only %dMB left", folder, free>>20)
		}
	}
	return ""
}
