package delivery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
)

func copyFile(to io.Writer, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

// install copies a program, so that any user may run it.
func install(source, target string) error {
	// A child that was forked meanwhile would hold the copy open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.Create(target)
	if err != nil {
		return err
	}
	return errors.Join(copyFile(file, source), file.Chmod(0o755), file.Sync(), file.Close())
}

// Built returns the path at which Build leaves a guest for this very glovebox.
func Built(stateDir string) string {
	self, _ := os.Executable()
	var stamp int64
	if info, err := os.Stat(self); err == nil {
		stamp = info.Size()
	}
	return filepath.Join(stateDir, fmt.Sprintf("%s-%d", Name, stamp))
}

// Build compiles a guest for Linux, if this glovebox is for another system and has none. It needs Go, and must be run
// in glovebox's source folder unless that was installed at a version.
func Build(ctx context.Context, stateDir string) error {
	if _, err := find(stateDir); err == nil {
		return nil
	}
	const command = "github.com/glovebox-sh/glovebox/cmd/" + Name
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(stateDir, ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	steps, dir := [][]string{{"build", "-o", Built(stateDir), command}}, ""
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		steps, dir = [][]string{{"mod", "init", "guest"}, {"get", command + "@" + info.Main.Version}, steps[0]}, scratch
	}
	for _, arguments := range steps {
		cmd := exec.CommandContext(ctx, "go", arguments...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOOS=linux", "GOARCH="+runtime.GOARCH, "CGO_ENABLED=0")
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build glovebox's guest for Linux; install Go, and run this in glovebox's source "+
				"folder: %w: %s", err, said)
		}
	}
	return nil
}
