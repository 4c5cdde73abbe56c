package python

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/interior"
)

// compileCode turns NAME=source entries on stdin into what interior.CompiledEnv describes. It runs none of them.
const compileCode = `import marshal, sys
entries = [entry.split("=", 1) for entry in sys.stdin.buffer.read().decode().split("\0")]
code = {name: marshal.dumps(compile(source, "<string>", "exec")) for name, source in entries}
sys.stdout.buffer.write(marshal.dumps({sys.implementation.cache_tag: code}))`

// Compiled returns the bytecode of the guest's modules in env, or nothing, and then the guest compiles them
// at every start. The host's own interpreter makes it, once, so no sandbox has a say in what a later one runs.
func (f *Finder) Compiled(ctx context.Context, ws Workspace, install Install, env []string) string {
	modules := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return !strings.HasPrefix(entry, interior.ModulePrefix)
	})
	if len(modules) == 0 || f.StateDir == "" || ws.exposes(f.StateDir) {
		return ""
	}
	sources := strings.Join(modules, "\x00")
	path := filepath.Join(f.StateDir, "python", digest([]string{install.ID, sources})+".code")
	f.compiling.Lock()
	defer f.compiling.Unlock()
	if code, _ := os.ReadFile(path); len(code) > 0 {
		return string(code)
	}
	// Without a place to keep the result, compiling here would cost more than it saves.
	partial, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return ""
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, install.Path, "-I", "-S", "-c", compileCode)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = "/", []string{}, strings.NewReader(sources), partial
	if cmd.Run() != nil || partial.Sync() != nil || os.Rename(partial.Name(), path) != nil {
		return ""
	}
	code, _ := os.ReadFile(path)
	return string(code)
}
