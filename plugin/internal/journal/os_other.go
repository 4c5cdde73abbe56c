//go:build !linux

package journal

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

func (s *state) addSystemFacts(info fs.FileInfo) {
	s.touched, s.allocated = info.ModTime(), info.Size()
}

func chmod(dir *os.Root, base string, _ fs.FileInfo, mode fs.FileMode) error {
	return dir.Chmod(base, mode)
}

// setModified sets the time of a file or a folder. A link keeps its own.
func setModified(dir *os.Root, base string, s state) error {
	if s.Type == link {
		return nil
	}
	return dir.Chtimes(base, time.Time{}, time.Unix(0, s.Modified))
}

// hardLink is never needed, since no state here counts a file's names.
func hardLink(*os.Root, string, *os.Root, string) error { return errors.ErrUnsupported }
