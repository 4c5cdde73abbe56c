// Package delivery puts the guest's binary where a container can mount it, so that an image needs nothing of its own:
// no Python, and no C library.
package delivery

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	_ "github.com/glovebox-sh/glovebox/backend/guest" // which makes this binary a guest
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// Dir is where a sandbox has the folder.
const Dir = "/glovebox/guest"

// Name is that of the Linux guest which a glovebox for another system has beside it, or in its state folder.
const Name = "glovebox-guest"

// unused is how long another build's guest is kept.
const unused = 7 * 24 * time.Hour

// A Guest is a folder of the host that is to be mounted at Dir, read-only, and the command that starts the guest there.
type Guest struct {
	Folder string
	Argv   []string
}

// A build is a binary, and the loader and libraries that it needs, by the names that they get.
type build struct {
	hash   string
	files  map[string]string
	loader string
}

// builds has what inspect found, by path.
var builds sync.Map

// Deliver returns the guest in stateDir, and first copies it there if need be.
func Deliver(stateDir string) (Guest, error) {
	binary, err := find(stateDir)
	if err != nil {
		return Guest{}, err
	}
	known, _ := builds.LoadOrStore(binary, sync.OnceValues(func() (build, error) { return inspect(binary) }))
	b, err := known.(func() (build, error))()
	if err != nil {
		return Guest{}, err
	}
	g := Guest{filepath.Join(stateDir, "guest", b.hash), []string{path.Join(Dir, Name)}}
	if b.loader != "" {
		g.Argv = []string{path.Join(Dir, b.loader), "--library-path", Dir, g.Argv[0]}
	}
	if info, err := os.Stat(g.Folder); err == nil && b.isIn(g.Folder) {
		if time.Since(info.ModTime()) > time.Hour {
			_ = os.Chtimes(g.Folder, time.Now(), time.Now())
		}
		return g, nil
	}
	// Another glovebox may get there first.
	if err := b.copyTo(g.Folder); err != nil && !b.isIn(g.Folder) {
		return Guest{}, fmt.Errorf("cannot put the guest in the state folder: %w", err)
	}
	return g, nil
}

// find returns the path of a guest for Linux.
func find(stateDir string) (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	self, _ := os.Executable()
	self, _ = filepath.EvalSymlinks(self)
	beside := filepath.Join(filepath.Dir(self), Name)
	for _, path := range []string{beside, Built(stateDir)} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("containers need glovebox's guest for Linux, and %s is missing; put the release archive's "+
		"there, or run glovebox image build in glovebox's source folder", beside)
}

func inspect(binary string) (build, error) {
	file, err := elf.Open(binary)
	if err != nil {
		return build{}, fmt.Errorf("%s is not a program for Linux; install glovebox again: %w", binary, err)
	}
	defer file.Close()
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	if file.Machine != machines[runtime.GOARCH] {
		return build{}, fmt.Errorf("%s is for another architecture (%v) than this glovebox (%s); "+
			"use the one from the same release archive", binary, file.Machine, runtime.GOARCH)
	}
	b := build{files: map[string]string{Name: binary}}
	if section := file.Section(".interp"); section != nil {
		loader, _ := section.Data()
		b.loader = "loader"
		b.files[b.loader] = strings.TrimRight(string(loader), "\x00")
		b.addLibraries()
	}
	// A build id stands for the content, and is far quicker to read.
	hash := sha256.New()
	if id := file.Section(".note.go.buildid"); id != nil {
		_, err = io.Copy(hash, id.Open())
	} else {
		err = copyFile(hash, binary)
	}
	b.hash = hex.EncodeToString(hash.Sum(nil)[:12])
	return b, err
}

// addLibraries adds those that this process has loaded.
func (b build) addLibraries() {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if fields := strings.Fields(line); len(fields) == 6 && strings.Contains(fields[1], "x") {
			if library, err := elf.Open(fields[5]); err == nil {
				names, _ := library.DynString(elf.DT_SONAME)
				for _, name := range names {
					b.files[path.Base(name)] = fields[5]
				}
				_ = library.Close()
			}
		}
	}
}

// isIn reports whether a folder has all the files. They are there whole or not at all, unless someone removed one.
func (b build) isIn(folder string) bool {
	for name := range b.files {
		if info, err := os.Stat(filepath.Join(folder, name)); err != nil || info.Size() == 0 {
			return false
		}
	}
	return true
}

func (b build) copyTo(folder string) error {
	parent := filepath.Dir(folder)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	others, _ := os.ReadDir(parent)
	for _, other := range others {
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > unused {
			_ = os.RemoveAll(filepath.Join(parent, other.Name()))
		}
	}
	partial, err := os.MkdirTemp(parent, ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	for name, source := range b.files {
		if err := install(source, filepath.Join(partial, name)); err != nil {
			return err
		}
	}
	if !b.isIn(folder) {
		_ = os.RemoveAll(folder)
	}
	return errors.Join(os.Chmod(partial, 0o755), os.Rename(partial, folder))
}

// Env returns the variables that keep an image's settings for a loader or for Go from the guest, and pass them on to
// its programs.
func Env(image []string) (env []string) {
	for _, entry := range image {
		name, _, _ := strings.Cut(entry, "=")
		prefixes := []string{"LD_", "GLIBC_", "GODEBUG", "GOMAXPROCS", "GOGC", "GOMEMLIMIT", protocol.Prefix}
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			env = append(env, name+"=", protocol.ImagePrefix+entry)
		}
	}
	return env
}

// Advice returns the cause and the fix if an engine's words say that it could not run the guest, and otherwise "".
func Advice(said string) string {
	said = strings.ToLower(said)
	switch {
	case !strings.Contains(said, Dir) && !strings.Contains(said, "exec user process"):
	case strings.Contains(said, "exec format error"):
		return "glovebox's guest is for " + runtime.GOARCH + ", and the engine runs on another architecture; " +
			"use a glovebox that was built for the engine's"
	case strings.Contains(said, "permission denied"), strings.Contains(said, "operation not permitted"):
		return "glovebox's guest cannot be executed from the state folder; " +
			"choose one that is not mounted noexec with --state-dir"
	case strings.Contains(said, "no such file"), strings.Contains(said, "not found"):
		return "glovebox's guest is missing, because the engine does not see the state folder; " +
			"share that with it at the same path, or choose another with --state-dir"
	}
	return ""
}
