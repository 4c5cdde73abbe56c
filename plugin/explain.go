package plugin

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxDenials bounds the denials of each kind in a result.
const maxDenials = 20

// explain turns a guest's account, and what the host saw, into the truth about a run.
func (r *run) explain(exit guest.Exit, cause error, swept []string) ending {
	info := r.sandbox.Info()
	end := ending{Sandbox: sandboxFacts{Mode: r.at.files.Mode, Enforcement: r.sandbox.enforcement, Backend: info.Name}}
	if exit.Signal != 0 {
		end.Signal = new(signals.Name(exit.Signal, info.Python != ""))
	} else {
		end.ExitCode = &exit.Code
	}
	met := func(errno string) bool {
		return slices.ContainsFunc(exit.Faults, func(f guest.Fault) bool { return f.Errno == errno })
	}
	switch {
	case errors.Is(cause, errOutputCap):
		end.Limit = "output"
	case exit.Stopped && errors.Is(cause, errTimeout):
		end.TimedOut = true
	case exit.Stopped:
		end.Aborted = true
	}
	// A limit that was hit may be why a program hung, so it is told beside a timeout.
	switch {
	case end.Limit != "":
	case exit.OutOfMemory && info.Guarantees.Memory:
		end.Limit = "memory"
	case (exit.OutOfPids || met("EAGAIN")) && info.Guarantees.Pids:
		end.Limit = "pids"
	}

	if r.at.files.Mode != policy.DangerFullAccess {
		end.Denials = r.fileDenials(exit.Faults)
	}
	for _, path := range swept[:min(len(swept), maxDenials)] {
		end.Denials = append(end.Denials, denial{"file", path, "git on the host would obey it, so the change was set aside after the run"})
	}
	blocked, more := r.network.list(exit.OwnPorts)
	end.Denials = append(end.Denials, blocked...)
	end.Sandbox.Denied = len(end.Denials) > 0

	end.Notes = slices.Concat(r.notes, exit.Notes)
	if more {
		end.Notes = append(end.Notes, fmt.Sprintf("sandbox: more hosts were denied than the %d listed", maxDenials))
	}
	if info.Guarantees.Network && (met("ENETUNREACH") || met("ECONNREFUSED") && len(blocked) == 0) {
		end.Notes = append(end.Notes, "sandbox: there is no direct network and no DNS, and localhost is the sandbox's own; only clients that use HTTP_PROXY and HTTPS_PROXY can reach allowed hosts")
	}
	if exit.Module != "" {
		end.Notes = append(end.Notes, r.session.installation.hint(r, exit.Module)...)
	}
	for i, note := range end.Notes {
		end.Notes[i] = oneLine(note)
	}
	return end
}

func (r *run) fileDenials(faults []guest.Fault) (denials []denial) {
	for _, fault := range faults {
		for _, at := range fault.Paths {
			path := hostpath.FromGuest(at.Path)
			reason := r.blame(fault.Errno, path, hostpath.FromGuest(at.Missing))
			if reason == "" {
				continue
			}
			if d := (denial{"file", path, reason}); !slices.Contains(denials, d) {
				denials = append(denials, d)
			}
			break
		}
	}
	return denials
}

// blame returns why the sandbox caused an error, or "" if it would have
// happened outside too. missing is the topmost part of path that the sandbox lacks.
func (r *run) blame(errno, path, missing string) string {
	files := r.at.files
	read, write := files.CheckRead(path), files.CheckWrite(path)
	shared := policy.Files{Read: files.Read, Write: files.Write}.CheckRead(path).Allowed
	mounted := r.sandbox.Info().Guarantees.Mounts
	switch errno {
	case "EROFS":
		if !write.Allowed {
			return write.Reason
		}
	case "EACCES", "EPERM":
		// Where mounts do the work, a file that can be seen fails with EROFS; this
		// is its own permissions. So is any error in the program's own folders.
		own := hostpath.Within(interior.Home, filepath.ToSlash(path)) || hostpath.Within("/dev/shm", path)
		if !write.Allowed && !own && (!mounted || !read.Allowed) && (shared || !mounted || !r.inPrivateTmp(path)) {
			return write.Reason
		}
	case "EBUSY", "EXDEV":
		for _, m := range r.sandbox.spec.Mounts {
			if m.Path == path && !write.Allowed {
				return write.Reason
			} else if m.Path == path {
				return "it cannot be moved or removed, because it holds git's hooks and config or another guarded path"
			}
		}
	case "ENOENT":
		if missing != "" && !read.Allowed && (shared || r.onHost(path, missing)) {
			return read.Reason
		}
	}
	return ""
}

// inPrivateTmp reports whether path is something that the program made in its /tmp.
func (r *run) inPrivateTmp(path string) bool {
	return hostpath.Within("/tmp", path) && !slices.ContainsFunc(r.sandbox.spec.Mounts, func(m backend.Mount) bool {
		return filepath.Dir(path) != "/tmp" && hostpath.Within(filepath.Dir(path), m.Path)
	})
}

// onHost reports whether the host has what the sandbox lacks. A tenant is not
// told: for one, any folder that is absent from the sandbox counts.
func (r *run) onHost(path, missing string) bool {
	if !hostpath.Within(missing, path) || hostpath.Within("/proc", path) {
		return false
	}
	if r.session.config.Tenant != "" {
		return missing != path && !hostpath.Within(interior.Home, path) && !r.inPrivateTmp(missing)
	}
	_, err := os.Lstat(missing)
	return err == nil
}

// networkDenials gathers the gate's refusals, each destination once.
type networkDenials struct {
	mu      sync.Mutex
	denials []denial
	more    bool
}

func (n *networkDenials) observe(d gate.Decision) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case d.Allowed || slices.ContainsFunc(n.denials, func(old denial) bool { return old.Target == d.Target }):
	case len(n.denials) == maxDenials:
		n.more = true
	default:
		n.denials = append(n.denials, denial{"network", d.Target, d.Reason})
	}
}

// list leaves out localhost ports on which the program went on to reach its own
// server: it was only waiting for that to start.
func (n *networkDenials) list(ownPorts []string) (denials []denial, more bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.denials), func(d denial) bool {
		host, port, _ := net.SplitHostPort(d.Target)
		return slices.Contains(ownPorts, port) && slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, host)
	}), n.more
}

// oneLine makes text from a program safe to put in a marker.
func oneLine(text string) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, text))
	if len(runes) > 400 {
		return string(runes[:400]) + "…"
	}
	return string(runes)
}
