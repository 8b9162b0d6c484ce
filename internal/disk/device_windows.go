package disk

import "path/filepath"

func deviceOf(folder string) (string, error) {
	resolved, err := filepath.EvalSymlinks(folder)
	return filepath.VolumeName(resolved), err
}
