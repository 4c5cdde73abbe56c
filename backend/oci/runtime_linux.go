package oci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
)

// The kinds of runtime, told apart by file name. Any other is driven as runc is.
const (
	runc  = "runc"
	crun  = "crun"
	runsc = "runsc"
)

// withoutCgroups is the flag by which each kind is told to make no cgroup.
var withoutCgroups = map[string]string{
	runc: "--rootless=true", crun: "--cgroup-manager=disabled", runsc: "--ignore-cgroups",
}

type runtime struct {
	path, kind string
}

// findRuntimes returns the runtime that was named, or else those that are installed, best first.
func findRuntimes(named string, hybrid bool) ([]runtime, error) {
	names := []string{crun, runc}
	if named != "" {
		names = []string{named}
	} else if hybrid {
		slices.Reverse(names) // crun would only refuse, and slow every one-shot call
	}
	var found []runtime
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err != nil && !strings.Contains(name, "/") {
			path, err = exec.LookPath("/usr/sbin/" + name) // Debian's runc, off a user's PATH
		}
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			continue
		}
		r := runtime{path: path, kind: runc}
		for _, kind := range []string{crun, runsc} {
			if strings.Contains(filepath.Base(path), kind) {
				r.kind = kind
			}
		}
		found = append(found, r)
	}
	switch {
	case len(found) > 0:
		return found, nil
	case named != "":
		return nil, fmt.Errorf("cannot find the OCI runtime %q; install it, or give its path with --runtime", named)
	}
	return nil, errors.New("the oci backend found no runtime; install crun or runc, " +
		"or give the path of one with --runtime")
}

// flags returns the runtime's global flags.
func (r runtime) flags(h *host) []string {
	// The root is shared because crun keeps its compiled seccomp filter there.
	flags := []string{"--root", h.path(r.kind)}
	if r.kind == runsc {
		flags = append(flags, "--network=none", "--oci-seccomp")
		if h.rootless {
			flags = append(flags, "--rootless")
		}
	}
	if h.cgroupsFor(r).parent == "" {
		flags = append(flags, withoutCgroups[r.kind])
	}
	return flags
}

// A runtimeError is a failure that another runtime might not have.
type runtimeError struct {
	runtime  runtime
	rootless bool
	diskFull bool // runc 1.1 does not always say so
	said     string
}

func (e *runtimeError) Error() string {
	text := fmt.Sprintf("%s cannot start a sandbox: %s", e.runtime.path, e.said)
	says := func(words string) bool { return strings.Contains(strings.ToLower(e.said), words) }
	switch {
	case says("hybrid"):
		return text + "; use --runtime runc, or boot with cgroup v2 alone"
	case e.rootless && (says("namespace") || says("not permitted") || says("uid_map")):
		return text + "; without root it needs user namespaces, " +
			"so allow them for this runtime or use --backend docker"
	case e.diskFull:
		return text + "; the state folder has next to no space left, so free some or choose another with --state-dir"
	}
	return text
}

// probe finds out whether r works by starting a sandbox on the host's own
// programs, so it needs no image. A success stands until the machine restarts
// or the runtime changes.
func probe(ctx context.Context, h *host, r runtime) (backend.Info, error) {
	binary, err := os.Stat(r.path)
	if err != nil {
		return backend.Info{}, err
	}
	proof := fmt.Sprint(bootID(), r, binary.ModTime().UnixNano(), *h)
	if readText(h.path(r.kind+".works")) == proof {
		return h.describe(r, h.cgroupsFor(r)), nil
	}
	spec := backend.Spec{
		Argv: []string{"/bin/sh"}, UID: os.Geteuid(), GID: os.Getegid(),
		Limits: backend.Limits{Memory: 256 << 20, CPUs: 1, Pids: 64},
	}
	system := rootfs{dir: "/", only: []string{"/bin", "/lib", "/lib64", "/nix", "/usr"}}
	p, err := launch(ctx, h, r, system, spec, nil)
	if err != nil {
		return backend.Info{}, err
	}
	if p.Info().Guarantees == h.describe(r, h.cgroupsFor(r)).Guarantees {
		_ = os.WriteFile(h.path(r.kind+".works"), []byte(proof), 0o600) // it only saves time
	}
	return p.Info(), p.Close()
}
