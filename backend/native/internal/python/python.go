// Package python finds the host's interpreter without letting a workspace have
// a say in which one it is.
//
// The interpreter is run once on the host, so it must not be one that a program wrote. An entry of PATH is passed over
// if it is relative, or leads into the workspace, a writable path, the current folder or a project's .venv, and one
// that is named in a writable path is refused. If the home folder or / is writable, only an interpreter outside it or
// in a system folder will do.
package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

const fix = "install Python 3.9 or later, or name an interpreter with --python"

// An Install is an interpreter and where its files are.
type Install struct {
	// Path runs the interpreter, with no shim in between.
	Path    string
	Version string
	// Prefixes are the installation's folders, and the virtual environment's.
	Prefixes []string
	// ID changes when the interpreter is replaced.
	ID string
}

// A Finder finds an Install and remembers it. It is safe for concurrent use.
type Finder struct {
	// Name is a path, or a name to look for on PATH. Empty means python3.
	Name string
	// StateDir keeps answers from one process to the next, unless it is empty.
	StateDir string

	mu    sync.Mutex
	known map[string]record
	// shunned holds the paths that any workspace has ruled out. They stay so for
	// a sandbox that does not mount that workspace, such as an installer's.
	shunned sync.Map

	compiling sync.Mutex
}

func (f *Finder) skips(ws Workspace, path string) bool {
	if ws.skips(path) {
		f.shunned.Store(path, true)
	}
	_, shunned := f.shunned.Load(path)
	return shunned
}

// Find returns the interpreter. It runs nothing that ws rules out.
func (f *Finder) Find(ctx context.Context, ws Workspace) (Install, error) {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return f.skips(ws, dir) })
	candidate, err := f.candidate(dirs, ws)
	if err != nil {
		return Install{}, err
	}
	env := probeEnv(dirs)
	key := cacheKey(candidate, env)
	stateDir := f.StateDir
	if ws.Exposes(stateDir) {
		stateDir = ""
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	found, ok := f.known[key]
	if !ok {
		found = load(stateDir, key)
	}
	if !found.fresh() {
		choosers := stamps(choosers(candidate))
		install, err := probe(ctx, candidate, env)
		if err != nil {
			return Install{}, err
		}
		found = newRecord(install, choosers)
		found.save(stateDir, key)
	}
	if f.known == nil {
		f.known = map[string]record{}
	}
	f.known[key] = found
	for _, path := range append([]string{found.Path}, found.Prefixes...) {
		if err := ws.refuse(path); err != nil {
			return Install{}, err
		}
	}
	return found.Install, nil
}

func (f *Finder) candidate(dirs []string, ws Workspace) (string, error) {
	if f.Name != "" && filepath.Base(f.Name) != f.Name {
		path, err := filepath.Abs(f.Name)
		if err == nil {
			path, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("cannot run the interpreter %s (%w); %s", f.Name, errors.Unwrap(err), fix)
		}
		return path, ws.refuse(path)
	}
	name := f.Name
	switch {
	case name != "":
	case runtime.GOOS == "windows":
		name = "python" // python3 is usually the Store's stub
	default:
		name = "python3"
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !f.skips(ws, path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no %s on PATH outside the workspace; %s", name, fix)
}

// probeEnv is the caller's environment, less what points at the workspace.
func probeEnv(dirs []string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"PATH", "PWD", "PYENV_DIR", "VIRTUAL_ENV"}, strings.ToUpper(name))
	})
	return append(env, "PATH="+strings.Join(dirs, string(filepath.ListSeparator)))
}

const probeCode = `import json, sys
prefixes = [sys.base_prefix, sys.base_exec_prefix]
print(json.dumps({"Path": sys.executable, "Version": sys.version_info[:3], "Prefixes": prefixes}))`

func probe(ctx context.Context, candidate string, env []string) (Install, error) {
	// A virtual environment's link is asked through its base, and -S leaves out
	// .pth files, so that none of the environment's own code runs.
	program, venv := candidate, venvOf(candidate)
	if real, err := filepath.EvalSymlinks(candidate); err == nil && venv != "" {
		program = real
	}
	limited, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var stderr tail.Buffer
	cmd := exec.CommandContext(limited, program, "-I", "-S", "-c", probeCode)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = string(filepath.Separator), env, &stderr, time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return Install{}, ctx.Err()
	}
	var answer struct {
		Path     string
		Version  [3]int
		Prefixes []string
	}
	if err == nil && (json.Unmarshal(out, &answer) != nil || !filepath.IsAbs(answer.Path)) {
		err = errors.New("it did not report its path")
	}
	if err != nil {
		said, _, _ := strings.Cut(stderr.String(), "\n")
		if said != "" {
			err = fmt.Errorf("%w: %s", err, inert.Line(said))
		}
		return Install{}, fmt.Errorf("%s does not work as Python 3 (%w); %s", candidate, err, fix)
	}
	v := answer.Version
	version := fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2])
	install := Install{Path: answer.Path, Version: version, Prefixes: slices.Compact(answer.Prefixes)}
	if slices.Compare(v[:2], []int{3, 9}) < 0 {
		return Install{}, fmt.Errorf("%s is Python %s, which is too old; %s", candidate, install.Version, fix)
	}
	if venv != "" {
		install.Path = candidate
	}
	if venv = venvOf(install.Path); venv != "" {
		install.Prefixes = append(install.Prefixes, venv)
	}
	return install, nil
}

// venvOf returns the virtual environment that an interpreter is in, if any.
func venvOf(path string) string {
	dir := filepath.Dir(filepath.Dir(path))
	if _, err := os.Stat(filepath.Join(dir, "pyvenv.cfg")); err != nil {
		return ""
	}
	return dir
}
