package client

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

const (
	// cacheTime is the longest that a shared folder, such as Lima's sshfs, is expected to show a file's old state.
	cacheTime = 2 * time.Minute
	// Of the workspace's first maxEntries entries, the guest is asked about the newest few.
	maxEntries, newestEntries = 10_000, 8
)

// holdsNewestEntries tells a workspace that has just changed, and is seen through a cache, from another folder or
// an earlier copy. A cache knows nothing of a new name, so the guest must find the newest entry. It may have an old
// state of any entry, but must agree with the host about one.
func (c mountCheck) holdsNewestEntries() bool {
	dir, err := os.Open(c.workspace)
	if err != nil {
		return false
	}
	defer dir.Close()
	if info, err := dir.Stat(); err != nil || time.Since(info.ModTime()) > cacheTime {
		return false
	}
	entries, _ := dir.Readdir(maxEntries)
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	entries = entries[:min(len(entries), newestEntries)]

	var paths []protocol.Path
	for _, entry := range entries {
		paths = append(paths, protocol.Path{Name: hostpath.InGuest(filepath.Join(c.workspace, entry.Name()))})
	}
	seen, err := c.look(paths)
	if err != nil || len(seen) == 0 || seen[0] == (protocol.File{}) {
		return false
	}
	for i, entry := range entries {
		if resembles(seen[i], filepath.Join(c.workspace, entry.Name()), entry) {
			return true
		}
	}
	return false
}
