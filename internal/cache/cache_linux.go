package cache

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const isSupported = true

func evict(file *os.File) error {
	// The kernel keeps a page that is yet to be written.
	if err := file.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

func resident(file *os.File) (bytes int64, err error) {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return 0, err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(mapped) }() // it fails only for what was never mapped

	pageSize := os.Getpagesize()
	pages := make([]byte, (len(mapped)+pageSize-1)/pageSize)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return 0, errno
	}
	for _, page := range pages {
		bytes += int64(page&1) * int64(pageSize)
	}
	return bytes, nil
}
