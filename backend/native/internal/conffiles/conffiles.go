// Package conffiles keeps a copy of the files in /etc that are still as Debian's packages shipped them.
//
// Programs such as java, man and R do not start without theirs. A file whose hash is the one that dpkg recorded is
// public, so it holds none of this machine's credentials. Sandboxes are shown the copy, which no later edit reaches.
package conffiles

import (
	"crypto/md5" //nolint:gosec // It is the hash that dpkg keeps, of files that only root can write.
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// tuned matches files that are copied even if they were edited: they have no place for a credential, and their
// programs cannot start without them.
var tuned = regexp.MustCompile(`^java-[^/]+/security/java\.security$|^manpath\.config$`)

// Update brings the copy in stateDir up to date with the system at root, and returns its folder, or "" if there is
// none. That costs two calls of stat unless packages have changed.
func Update(root, stateDir string) string {
	status, err := os.Stat(filepath.Join(root, "var/lib/dpkg/status"))
	if err != nil || stateDir == "" {
		return ""
	}
	dir := filepath.Join(stateDir, "conffiles")
	if made, err := os.Stat(dir); err == nil && made.ModTime().Equal(status.ModTime()) {
		return dir
	}
	// The folder's time is set last, so a copy that was cut short is made again.
	if copyAll(root, dir) != nil || os.Chtimes(dir, time.Time{}, status.ModTime()) != nil {
		return ""
	}
	return dir
}

// shipped returns, by name below /etc, the hash that each file had when dpkg or ucf installed it.
func shipped(root string) map[string]string {
	hashes := map[string]string{}
	status, _ := os.ReadFile(filepath.Join(root, "var/lib/dpkg/status"))
	for line := range strings.Lines(string(status)) {
		if rest, ok := strings.CutPrefix(line, " /etc/"); ok {
			if fields := strings.Fields(rest); len(fields) == 2 {
				hashes[fields[0]] = fields[1]
			}
		}
	}
	// ucf also records files that a package's script made, such as those with a database's password.
	ucf, _ := os.ReadFile(filepath.Join(root, "var/lib/ucf/hashfile"))
	for line := range strings.Lines(string(ucf)) {
		if hash, name, ok := strings.Cut(strings.TrimSpace(line), "  /etc/"); ok && fromTemplate.MatchString(name) {
			hashes[name] = hash
		}
	}
	return hashes
}

// fromTemplate matches the files that ucf installs unchanged.
var fromTemplate = regexp.MustCompile(`^(php|R|texmf)/`)

func copyAll(root, dir string) error {
	if err := mkdir(dir); err != nil {
		return err
	}
	hashes := shipped(root)
	for name, hash := range hashes {
		source := filepath.Join(root, "etc", name)
		if info, err := os.Lstat(source); err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 ||
			!filepath.IsLocal(name) {
			continue
		} else if data, err := os.ReadFile(source); err == nil && (hashOf(data) == hash || tuned.MatchString(name)) {
			if err := write(filepath.Join(dir, name), data, info.Mode()&0o555); err != nil {
				return err
			}
		}
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if err == nil && !entry.IsDir() && hashes[name] == "" && !strings.HasPrefix(entry.Name(), ".new") {
			_ = os.Remove(path) // Its package is gone.
		}
		return nil
	})
}

func hashOf(data []byte) string {
	sum := md5.Sum(data) //nolint:gosec // See the import.
	return hex.EncodeToString(sum[:])
}

// mkdir makes folders that any user can enter, whatever the umask, since a sandbox may run as another.
func mkdir(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrNotExist) {
		if err = mkdir(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o755)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return errors.Join(err, os.Chmod(dir, 0o755))
}

// write replaces a file in one step, since sandboxes may be reading it.
func write(path string, data []byte, mode fs.FileMode) error {
	if err := mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Unedited lists the files of the system at root that have not changed since they were copied to dir. It is for a
// sandbox that can have no mounts, and so must read them in place.
func Unedited(root, dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // What cannot be read is left out.
		}
		source := filepath.Join(root, "etc", strings.TrimPrefix(path, dir))
		copied, copyErr := entry.Info()
		now, err := os.Lstat(source)
		if copyErr == nil && err == nil && now.Mode().IsRegular() && now.Size() == copied.Size() &&
			!now.ModTime().After(copied.ModTime()) {
			paths = append(paths, source)
		}
		return nil
	})
	return paths
}
