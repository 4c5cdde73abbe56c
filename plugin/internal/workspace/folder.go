package workspace

import (
	"io/fs"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
)

// List describes the first limit of the entries in a folder that programs can read and that sort after a name.
func (v View) List(path, after string, limit int) ([]fs.FileInfo, error) {
	path, err := v.locate(path)
	if err != nil {
		return nil, err
	}
	return hostfs.List(v.files, path, after, limit)
}

// Remove removes a file, a link or an empty folder that programs may write. before is told its real path first.
func (v View) Remove(path string, before func(real string) error) (string, error) {
	path, err := v.locate(path)
	if err != nil {
		return "", err
	}
	return hostfs.Remove(v.files, path, before)
}
