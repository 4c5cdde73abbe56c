package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// trialProgram lists, reads and, if it is told to, asks to write the workspace, and changes nothing.
const trialProgram = `import os, sys
with os.scandir() as entries:
    for entry in entries:
        stat = entry.stat(follow_symlinks=False)
        if entry.is_file(follow_symlinks=False) and stat.st_size and stat.st_mode & 0o004:
            open(entry, "rb").read(1)
            break
print(sys.version.split()[0])
if sys.argv[1] == "workspace-write" and not os.access(".", os.W_OK):
    if os.stat(".").st_uid == os.getuid() or os.statvfs(".").f_flag & os.ST_RDONLY:
        sys.exit("the workspace cannot be written: check its mode and how it is shared, or use --mode read-only")
    print("The workspace belongs to another user, so programs cannot write to it.")
`

// trialLifetime is how long auto relies on a trial that passed.
const trialLifetime = time.Hour

// A trial is what came of running a program on a backend.
type trial struct {
	python, enforcement string
	advice              []string
	// unwatched says why the program's writes could not be watched, if they could not.
	unwatched string
}

// runTrial shows that programs on b can use the workspace as the settings' mode allows. info is from b's Check.
func runTrial(ctx context.Context, s *config.Settings, b backend.Backend, info backend.Info) (trial, error) {
	record := trialRecord(s, info)
	_ = os.Remove(record)

	c, cleanUp, err := trialConfig(s, b)
	if err != nil {
		return trial{}, err
	}
	defer cleanUp()
	run, err := runTrialProgram(ctx, c, trialProgram, string(c.Policy.Mode))
	if err != nil {
		return trial{}, err
	}
	// Without the record, auto only runs another trial.
	if os.MkdirAll(filepath.Dir(record), 0o700) == nil {
		_ = os.WriteFile(record, nil, 0o600)
	}
	lines := strings.Split(strings.TrimSpace(run.Stdout.Text), "\n")
	return trial{
		python: lines[0], enforcement: run.Sandbox.Enforcement, advice: append(lines[1:], run.Notes...),
		unwatched: run.Unwatched,
	}, nil
}

// ensureTrial is runTrial, unless the same one has passed lately.
func ensureTrial(ctx context.Context, s *config.Settings, b backend.Backend, info backend.Info) error {
	if passed, err := os.Stat(trialRecord(s, info)); err == nil && time.Since(passed.ModTime()).Abs() < trialLifetime {
		return nil
	}
	_, err := runTrial(ctx, s, b, info)
	return err
}

// trialRecord returns the empty file whose time says when a trial passed with this workspace, engine and image.
func trialRecord(s *config.Settings, info backend.Info) string {
	workspace, _ := filepath.Abs(s.Workspace)
	key := fmt.Appendf(nil, "%q %q %q %q %q", workspace, s.Mode, info.Name, info.Detail, info.ImageID)
	return filepath.Join(s.StateDir, "trials", fmt.Sprintf("%.12x", sha256.Sum256(key)))
}

// trialConfig returns the config of a session that tries b, with a temporary workspace if the settings give none. Its
// mode is the settings', or the widest that still confines.
func trialConfig(s *config.Settings, b backend.Backend) (c plugin.Config, cleanUp func(), err error) {
	c, _ = sessionConfig(s)
	c.Backend, c.NoUndo, c.Home, c.Registries = b, false, nil, nil
	if c.Policy.Mode = c.Policy.Lower(""); c.Policy.Mode == policy.DangerFullAccess {
		c.Policy.Mode = policy.WorkspaceWrite
	}
	if s.CheckWorkspace() == nil {
		return c, func() {}, nil
	}
	c.Policy.Workspace, err = os.MkdirTemp("", "glovebox-doctor")
	return c, func() { _ = os.Remove(c.Policy.Workspace) }, err
}

// trialSession returns a session that installs, logs and publishes nothing.
func trialSession(c plugin.Config) (*plugin.Session, error) {
	c.Audit, c.Tools, c.Publish, c.Packages = nil, nil, nil, plugin.Packages{Off: true}
	c.Policy.Timeout, c.Policy.MaxTimeout = 0, 0
	return plugin.New(c)
}

// runTrialProgram runs Python in a session of its own. Its error quotes the last line of a program that fails.
func runTrialProgram(ctx context.Context, c plugin.Config, code string, args ...string) (*plugin.Run, error) {
	c.Preload = nil
	session, err := trialSession(c)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	answer, err := session.Python(ctx, plugin.Caller{}, plugin.PythonArgs{Code: code, Args: args})
	if err != nil {
		return nil, err
	}
	if run := answer.Value; run.ExitCode == nil || *run.ExitCode != 0 {
		stderr := strings.TrimSpace(run.Stderr.Text)
		lastLine := stderr[strings.LastIndex(stderr, "\n")+1:]
		return nil, fmt.Errorf("a trial program failed: %s %s", lastLine, strings.Join(answer.Markers, " "))
	}
	return answer.Value, nil
}
