package git

import (
	"io/fs"
	"os"
	"path/filepath"
)

func openForListing(dir *os.Root) (*os.File, error) { return dir.Open(".") }

// systemConfig is where Git for Windows keeps core.autocrlf.
func systemConfig() string {
	return filepath.Join(os.Getenv("ProgramFiles"), "Git", "etc", "gitconfig")
}

func mine(fs.FileInfo) bool { return false }

// hardLinked assumes the worst, since a FileInfo here does not count a file's names.
func hardLinked(fs.FileInfo) bool { return true }

func hasNoSubfolder(_, _ fs.FileInfo) bool { return false }

func ownLikeParent(*os.Root, string) {}
