package git

import (
	"io/fs"
	"os"
	"path/filepath"
)

// systemConfig is where Git for Windows keeps core.autocrlf.
func systemConfig() string {
	return filepath.Join(os.Getenv("ProgramFiles"), "Git", "etc", "gitconfig")
}

func isOurs(fs.FileInfo) bool { return false }
