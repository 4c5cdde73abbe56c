package python

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A record is an Install, with the state of every file that led to it.
type record struct {
	Install
	Stamps map[string]string
}

func newRecord(install Install, stamped map[string]string) record {
	stamped[install.Path] = stamp(install.Path)
	identity := append([]string{install.Path, stamped[install.Path]}, install.Prefixes...)
	install.ID = "python-" + install.Version + "-" + digest(identity)
	return record{install, stamped}
}

func (r record) fresh() bool {
	return len(r.Stamps) > 0 && maps.Equal(r.Stamps, stamps(slices.Collect(maps.Keys(r.Stamps))))
}

// cacheKey covers the variables by which a version manager's shim chooses.
func cacheKey(candidate string, env []string) string {
	parts := []string{candidate}
	prefixes := []string{"PATH=", "HOME=", "PYENV_", "ASDF_", "MISE_", "XDG_CONFIG_HOME=", "DEVELOPER_DIR="}
	for _, entry := range env {
		for _, prefix := range prefixes {
			if strings.HasPrefix(entry, prefix) {
				parts = append(parts, entry)
			}
		}
	}
	slices.Sort(parts)
	return digest(parts)
}

// choosers lists the files by which pyenv, asdf and mise choose when run in "/".
func choosers(candidate string) []string {
	root := filepath.Dir(filepath.Dir(candidate))
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	return []string{
		candidate,
		filepath.Join(root, "pyvenv.cfg"),
		filepath.Join(root, "version"),
		filepath.Join(root, "versions"),
		filepath.Join(root, "installs", "python"),
		"/.python-version",
		"/.tool-versions",
		filepath.Join(home, ".tool-versions"),
		filepath.Join(home, ".config", "mise", "config.toml"),
		filepath.Join(config, "mise", "config.toml"),
	}
}

func stamps(paths []string) map[string]string {
	stamped := map[string]string{}
	for _, path := range paths {
		stamped[path] = stamp(path)
	}
	return stamped
}

// stamp changes when a file does. A small one goes by its content, since one
// version can replace another of the same length within a clock tick, and since
// pyenv rewrites its shims unchanged.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	if info.Mode().IsRegular() && info.Size() <= 4096 {
		content, _ := os.ReadFile(path)
		return digest([]string{string(content)})
	}
	real, _ := filepath.EvalSymlinks(path)
	return fmt.Sprint(real, " ", info.Size(), info.ModTime().UnixNano())
}

func digest(parts []string) string {
	hash := sha256.New()
	var buffer []byte
	for _, part := range parts {
		buffer = append(append(buffer[:0], part...), 0)
		hash.Write(buffer)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func cacheFile(stateDir, key string) string {
	return filepath.Join(stateDir, "python", key+".json")
}

// load returns a record that is not fresh if there is none to read.
func load(stateDir, key string) record {
	var r record
	if stateDir == "" {
		return r
	}
	if data, err := os.ReadFile(cacheFile(stateDir, key)); err != nil || json.Unmarshal(data, &r) != nil {
		return record{}
	}
	return r
}

// save may fail, or leave a file that load rejects: either costs one more probe.
func (r record) save(stateDir, key string) {
	path := cacheFile(stateDir, key)
	if data, err := json.Marshal(r); stateDir != "" && err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, data, 0o600)
	}
}
