package hostfs

import (
	"errors"
	"io"
	"slices"

	"github.com/glovebox-sh/glovebox/policy"
)

// Names returns up to limit of the names in a folder that programs may read, in order.
func Names(files policy.Files, path string, limit int) ([]string, error) {
	real, err := judge(files, path, files.CheckRead)
	if err != nil {
		return nil, err
	}
	root, err := descend(files, real, nil)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}
