package python

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	guest "github.com/glovebox-sh/glovebox/backend/guest/python"
)

// Compiled returns the real path of a file that holds the shim's bytecode. If it returns
// nothing, the shim compiles them at every start. The host's own interpreter makes the file, once, so no sandbox has
// a say in what a later one runs.
func (f *Finder) Compiled(ctx context.Context, ws Workspace, install Install) string {
	modules := guest.Modules()
	if f.StateDir == "" || ws.Exposes(f.StateDir) {
		return ""
	}
	dir, err := filepath.Abs(filepath.Join(f.StateDir, "python"))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return ""
	}
	name := digest(append([]string{install.ID}, modules...))
	path := filepath.Join(dir, name+".code")
	f.compiling.Lock()
	defer f.compiling.Unlock()
	if !endsWith(path, name) && compile(ctx, install, modules, path, name) != nil {
		return ""
	}
	return path
}

// compile makes the file at path. It ends with trailer, by which a file that was damaged later is known.
func compile(ctx context.Context, install Install, modules []string, path, trailer string) error {
	partial, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, install.Path, "-I", "-S", "-c", guest.Compiler)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = "/", []string{}, strings.NewReader(strings.Join(modules, "\x00")), partial
	if err := cmd.Run(); err != nil {
		return err
	}
	_, err = partial.WriteString(trailer)
	if err := errors.Join(err, partial.Chmod(0o444), partial.Sync()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

func endsWith(path, trailer string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if _, err := file.Seek(-int64(len(trailer)), io.SeekEnd); err != nil {
		return false
	}
	end, _ := io.ReadAll(file)
	return string(end) == trailer
}
