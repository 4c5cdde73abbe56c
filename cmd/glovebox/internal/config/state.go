package config

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
)

func (s *Settings) defaultStateDir() (string, error) {
	if s.Backend == "kubernetes" && s.Kubernetes.Mount != "" {
		return filepath.Join(s.Kubernetes.Mount, ".glovebox"), nil // Pods can mount nothing else
	}
	if cache, err := os.UserCacheDir(); err == nil {
		if dir := filepath.Join(cache, "glovebox"); os.MkdirAll(dir, 0o700) == nil && fileowner.Ours(dir) {
			return dir, nil
		}
	}
	// CI users often have no home. Someone else could have made this one first.
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("glovebox-%d", os.Getuid()))
	if os.MkdirAll(dir, 0o700) != nil || !fileowner.Ours(dir) {
		return "", fmt.Errorf("you have no cache folder, and %s is not yours; name a folder with --state-dir", dir)
	}
	return dir, nil
}
