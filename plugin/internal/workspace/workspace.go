// Package workspace works out what one call may see and change.
//
// A [Workspace] is the operator's choices, checked once. A [View] is those choices applied to the disk as it is when a
// call comes. Mounts, saved files, the file routes and denials all ask the View, so they cannot disagree.
package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Config sets up a Workspace. Its paths are as the operator gave them.
type Config struct {
	Policy policy.Policy
	// StateDir and Private are glovebox's own, and are kept from programs even if they lie in the workspace.
	StateDir string
	Private  []string
	// Tenant says that the caller is not this machine's user, and must learn nothing of the host's files.
	Tenant bool
}

// A Workspace makes the Views of one session. It is safe for concurrent use.
type Workspace struct {
	// Root and StateDir are free of links, as are read and write.
	Root, StateDir string

	read, write   []string
	hide, private []string
	tenant        bool
	// followed are the links on the way to the paths that the operator named.
	followed []followedLink
	// aliases are the operator's names for the workspace and granted paths that lie behind links.
	aliases []backend.Link
	network policy.Network
	scanner scanner
	indexes indexCache
	// stateUnreachable is set once a sandbox has shown that programs cannot get to the state folder.
	stateUnreachable atomic.Bool
}

// New checks the operator's paths, fixes what they mean, and makes the state folder.
func New(config Config) (*Workspace, error) {
	p := config.Policy
	w := &Workspace{hide: p.Hide, private: config.Private, tenant: config.Tenant, network: p.Network}
	w.followed = linksOnTheWay(slices.Concat([]string{p.Workspace, config.StateDir}, p.Read, p.Write, config.Private))

	var faults arguments.Faults
	var err error
	if w.Root, err = realFolder(p.Workspace); err != nil {
		faults.Add("the workspace %w", err)
	} else if !w.tenant {
		w.addAlias(p.Workspace, w.Root) // A shell's $PWD keeps that name, and so do the build files made from it.
	}
	w.read, w.write = w.grant("--read", p.Read, &faults), w.grant("--write", p.Write, &faults)
	for _, pattern := range p.Hide {
		if err := checkPattern(pattern); err != nil {
			faults.Add("--hide %q: %w", pattern, err)
		}
	}
	if err := faults.Err(); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	if err := checkLinks(w.followed, append(slices.Clone(w.write), w.Root)); err != nil {
		return nil, err
	}
	if w.StateDir, err = makeStateDir(config.StateDir); err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w; name another with --state-dir", err)
	}
	return w, nil
}

// grant resolves the paths of one flag, and remembers the names of those that lie behind links.
func (w *Workspace) grant(flag string, paths []string, faults *arguments.Faults) (granted []string) {
	for _, path := range paths {
		real, err := realPath(path)
		if err != nil {
			faults.Add("%s %w", flag, err)
			continue
		}
		granted = append(granted, real)
		w.addAlias(path, real)
	}
	return granted
}

func (w *Workspace) addAlias(path, real string) {
	if named, _ := filepath.Abs(path); named != real {
		w.aliases = append(w.aliases, backend.Link{Path: named, Target: real})
	}
}

func makeStateDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return realPath(dir)
}

// realPath resolves a path that the operator or a host application chose. It must exist.
func realPath(path string) (string, error) {
	real, err := filepath.Abs(path)
	if err == nil {
		real, err = filepath.EvalSymlinks(real)
	}
	if path == "" {
		err = fs.ErrNotExist
	}
	if err != nil {
		return "", unusable(path, err)
	}
	return real, nil
}

func realFolder(path string) (string, error) {
	real, err := realPath(path)
	if err != nil {
		return "", err
	}
	return real, checkFolder(path, real)
}

// checkFolder checks that real is a folder, and otherwise explains under the name that was given.
func checkFolder(named, real string) error {
	info, err := os.Lstat(real)
	if err != nil {
		return unusable(named, err)
	}
	if !info.IsDir() {
		return fmt.Errorf("%.300q is not a folder; name one that is", named)
	}
	return nil
}

func unusable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%.300q does not exist; create it or correct the path", path)
	}
	return fmt.Errorf("%.300q cannot be used: %w", path, cmp.Or(errors.Unwrap(err), err))
}
