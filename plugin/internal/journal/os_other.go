//go:build !linux

package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

func (s *state) addSystemFacts(info fs.FileInfo) {
	s.ctime, s.allocated = info.ModTime().UnixNano(), info.Size()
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

// dataIn takes all of a file for data.
func dataIn(f *os.File, within span) []span {
	if info, err := f.Stat(); err == nil {
		within.To = min(within.To, info.Size())
	}
	if within.From >= within.To {
		return nil
	}
	return []span{within}
}

func linkOut(*tree, string, state, string) bool { return false }
func hasWriter(*os.File) (bool, error)          { return false, errors.ErrUnsupported }
func writeBack(*os.File)                        {}
func punchHole(*os.File, span) error            { return errors.ErrUnsupported }
func reserve(*os.File, span) error              { return nil }

type watch struct{}

func watchFile(*os.File) *watch { return nil }
func (*watch) closes() int      { return 0 }
func (*watch) stop()            {}

func openListing(dir *os.Root) (*os.File, error) { return dir.Open(".") }

// rename moves what is at one path to another in the same writable folder. No state here counts a file's names, so it
// is never asked for a hard link.
func rename(t, _ *tree, from, to string, _ bool) error {
	top := topOf(t.roots, from)
	if !hostpath.Within(top, to) {
		return errors.ErrUnsupported
	}
	t.close() // Windows renames no folder that is open.
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Rename(filepath.Join(below(top, from)...), filepath.Join(below(top, to)...))
}
