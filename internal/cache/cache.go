// Package cache takes a server's files out of the operating system's cache, where the runner shares its machine.
package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
)

// LockFileDigest identifies the running server whose data is in the folder. It is empty if this process could do
// nothing about that server's files.
func LockFileDigest(dataDirectory string) string {
	content, err := os.ReadFile(filepath.Join(dataDirectory, "postmaster.pid"))
	if err != nil || !isSupported {
		return ""
	}
	digest := sha256.Sum256(content)
	return hex.EncodeToString(digest[:])
}

// Evict takes the files out of the cache, and returns the bytes that stayed.
func Evict(paths []string) (int64, error) {
	return sumOver(paths, func(file *os.File) (int64, error) {
		if err := evict(file); err != nil {
			return 0, err
		}
		return resident(file)
	})
}

// Resident is how many of the files' bytes are in the cache.
func Resident(paths []string) (int64, error) { return sumOver(paths, resident) }

func sumOver(paths []string, measure func(*os.File) (int64, error)) (total int64, err error) {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return 0, err
		}
		bytes, err := measure(file)
		file.Close()
		if err != nil {
			return 0, err
		}
		total += bytes
	}
	return total, nil
}
