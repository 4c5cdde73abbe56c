package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// A place is where one call happens: the policy applied to the disk as it is now.
type place struct {
	workspace string
	folder    string // where relative paths start
	files     policy.Files
	git       git.Layout
	owner     fileowner.Owner
	tenant    bool
}

// resolvePolicy checks the operator's choices, and fixes what their paths mean.
func resolvePolicy(p policy.Policy) (policy.Policy, error) {
	var f faults
	var err error
	if p.Workspace, err = realFolder(p.Workspace); err != nil {
		f.add("the workspace %w", err)
	}
	resolve := func(flag string, paths []string) (real []string) {
		for _, path := range paths {
			resolved, err := realPath(path)
			if err != nil {
				f.add("%s %w", flag, err)
			}
			real = append(real, resolved)
		}
		return real
	}
	p.Read, p.Write = resolve("--read", p.Read), resolve("--write", p.Write)
	for _, mode := range []*policy.Mode{&p.Mode, &p.MaxMode} {
		if *mode != "" {
			if *mode, err = policy.ParseMode(string(*mode)); err != nil {
				f.add("%w", err)
			}
		}
	}
	if p.Mode != "" && p.Lower(p.Mode) != p.Mode {
		f.add("--mode %s is above --max-mode %s; change one of them", p.Mode, p.MaxMode)
	}
	for _, entry := range p.Env {
		if name, _, ok := strings.Cut(entry, "="); !ok || name == "" || strings.HasPrefix(name, "GLOVEBOX_") || strings.ContainsRune(entry, 0) {
			f.add("--env %.40q: use NAME or NAME=VALUE, with a name that does not start with GLOVEBOX_", name)
		}
	}
	return p, f.err()
}

func realPath(path string) (string, error) {
	real, err := filepath.Abs(path)
	if err == nil {
		real, err = filepath.EvalSymlinks(real)
	}
	if errors.Is(err, fs.ErrNotExist) || path == "" {
		return "", fmt.Errorf("%.300q does not exist; create it or correct the path", path)
	} else if err != nil {
		return "", fmt.Errorf("%.300q cannot be used: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return real, nil
}

func realFolder(path string) (string, error) {
	real, err := realPath(path)
	if info, statErr := os.Stat(real); err == nil && (statErr != nil || !info.IsDir()) {
		return "", fmt.Errorf("%.300q is not a folder; name one that is", path)
	}
	return real, err
}

// modeOf returns the call's mode before any escalation, and a note if the
// ceiling lowered it.
func (s *Session) modeOf(scope *Scope) (mode policy.Mode, notes []string, err error) {
	if scope != nil && scope.Mode != "" {
		if mode, err = policy.ParseMode(string(scope.Mode)); err != nil {
			return "", nil, &Error{"invalid", err}
		}
	}
	lowered := s.config.Policy.Lower(mode)
	if mode != "" && mode != lowered {
		notes = []string{fmt.Sprintf("sandbox: the session's mode, %s, was lowered to the ceiling, %s", mode, lowered)}
	}
	return lowered, notes, nil
}

// locate reads the disk and changes nothing.
func (s *Session) locate(scope *Scope, mode policy.Mode) (*place, error) {
	p := s.config.Policy
	at := &place{workspace: p.Workspace, folder: p.Workspace, tenant: s.config.Tenant != ""}
	writable := slices.Clone(p.Write)
	if scope != nil {
		var err error
		if at.workspace, err = realFolder(cmp.Or(scope.Workspace, p.Workspace)); err != nil {
			return nil, refuse("invalid", "the workspace %w", err)
		}
		at.folder = cmp.Or(scope.Folder, at.workspace)
		for _, path := range scope.Write {
			if real, err := realPath(path); err == nil {
				writable = append(writable, real)
			}
		}
	}
	at.owner = fileowner.For(at.workspace)
	at.files = policy.Files{Mode: mode, Write: append(writable, at.workspace), Read: slices.Clone(p.Read)}
	if mode == policy.DangerFullAccess {
		at.owner = fileowner.Owner{UID: os.Getuid(), GID: os.Getgid()}
		return at, nil
	}

	if err := checkLinks(s.links, at.files.Write); err != nil {
		return nil, err
	}
	for _, path := range p.Hide {
		hidden, err := hiddenPath(at.workspace, path)
		if err != nil {
			return nil, refuse("invalid", "--hide %q: %w", path, err)
		}
		at.files.Hidden = append(at.files.Hidden, hidden)
	}
	at.files.Private = []string{s.config.StateDir}
	for _, path := range s.config.Private {
		if real, err := hostpath.Resolve(path); err == nil {
			at.files.Private = append(at.files.Private, real)
		}
	}
	if s.config.ShareOutputs {
		at.files.Read = append(at.files.Read, s.outputs.dir)
	}
	return at, s.locateGit(at, writable)
}

func (s *Session) locateGit(at *place, writable []string) (err error) {
	opts := git.Options{Workspace: at.workspace, Writable: writable}
	if s.config.Tenant == "" {
		opts.Home, _ = os.UserHomeDir()
	}
	// Under read-only there is nothing to protect, and a broken config can still be read.
	opts.ReadOnly, opts.Unseen = at.files.Mode == policy.ReadOnly, slices.Concat(at.files.Hidden, at.files.Private)
	at.git = s.git.Inspect(opts)
	at.files.Protected = slices.Concat(at.git.Protected, at.git.Absent)
	if s.config.Tenant != "" {
		return nil // Other tenants' worktrees may share a repository that lies outside.
	}
	for _, m := range at.git.Outside {
		if m.Access == backend.ReadWrite {
			at.files.Write = append(at.files.Write, m.Path)
		} else {
			at.files.Read = append(at.files.Read, m.Path)
		}
	}
	return nil
}

func hiddenPath(workspace, path string) (string, error) {
	named := against(workspace, path)
	real, err := hostpath.Resolve(named)
	switch _, absent := os.Lstat(named); {
	case err != nil:
		return "", err
	case absent != nil && strings.ContainsAny(path, "*?"):
		return "", errors.New("patterns are not supported; name each file or folder")
	case hostpath.Within(real, workspace):
		return "", errors.New("that would hide the whole workspace")
	case real != named && hostpath.Within(workspace, named):
		// A program could remove the link, and its target would show the next time.
		return "", fmt.Errorf("it goes through a symbolic link; name %q instead", real)
	}
	return real, nil
}

// against resolves a caller's path, which may be in the sandbox's spelling.
func against(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		// On Windows, one that maps to no drive must not pass for a relative path.
		if path = hostpath.FromGuest(path); !filepath.IsAbs(path) {
			path = filepath.VolumeName(dir) + path
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// workdir returns the real folder in which a program starts.
func (at *place) workdir(arg string) (string, error) {
	named := against(at.folder, arg)
	if err := at.screen(named); err != nil {
		return "", refuse("denied", "workdir %w", err)
	}
	real, err := realFolder(named)
	// A folder that the sandbox lacks gets one answer, whether the host has it or not.
	judged := cmp.Or(real, named)
	if verdict := at.files.CheckRead(judged); !verdict.Allowed && !hostpath.Within(judged, at.workspace) {
		return "", refuse("denied", "workdir %.300q cannot be used: %s", named, verdict.Reason)
	}
	if err != nil {
		return "", refuse("invalid", "workdir %w", err)
	}
	return real, nil
}
