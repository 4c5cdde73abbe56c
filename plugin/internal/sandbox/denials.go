package sandbox

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// maxDenials bounds the denials of each kind in a result.
const maxDenials = 20

// fileDenials lists the program's errors that the sandbox caused, and the changes that were set aside after it.
func (s *Sandbox) fileDenials(exit Exit) (denials []result.Denial) {
	add := func(path, reason string) {
		denial := result.Denial{Kind: result.FileDenial, Target: path, Reason: reason}
		if !slices.ContainsFunc(denials, func(old result.Denial) bool { return old.Target == path }) {
			denials = append(denials, denial)
		}
	}
	for _, denial := range exit.denied {
		reason := inert.LineOf(denial.Reason, result.MaxNote)
		denials = append(denials, result.Denial{Kind: result.FileDenial, Target: denial.Path, Reason: reason})
	}
	for _, fault := range slices.Concat(exit.Faults, s.refusedWrites(exit)) {
		if len(denials) >= maxDenials {
			break
		}
		for _, at := range fault.Paths {
			path := hostpath.FromGuest(at.Path)
			if reason := s.blame(fault.Errno, path, hostpath.FromGuest(at.Missing)); reason != "" {
				add(path, reason)
				break
			}
		}
	}
	return denials
}

// blame returns why the sandbox caused an error, or "" if it would have happened outside too. missing is the topmost
// part of path that the sandbox lacks.
func (s *Sandbox) blame(errno, path, missing string) string {
	if !s.View.Confined() {
		return ""
	}
	path, missing = s.View.Unaliased(path), s.View.Unaliased(missing)
	read, write := s.View.CheckRead(path), s.View.CheckWrite(path)
	switch errno {
	case "EROFS":
		return write.Reason
	case "EACCES", "EPERM":
		if s.causesPermissionErrors(path) {
			return write.Reason
		}
	case "EBUSY", "EXDEV":
		switch {
		case !slices.ContainsFunc(s.spec.Mounts, func(m backend.Mount) bool { return m.Path == path }):
		case write.Allowed:
			return "it cannot be moved or removed, because it is mounted, or holds a path that is hidden or protected"
		default:
			return write.Reason
		}
	case "ENOENT":
		if missing != "" && !read.Allowed && (s.View.Granted(path) || s.hostHas(path, missing)) {
			return read.Reason
		}
	}
	return ""
}

// causesPermissionErrors reports whether EACCES at path is the sandbox's doing, and not that of the file's own mode.
func (s *Sandbox) causesPermissionErrors(path string) bool {
	switch {
	case hostpath.Within(interior.Home, filepath.ToSlash(path)) || hostpath.Within("/dev/shm", path):
		return false
	case !s.Info().Guarantees.Mounts:
		return true
	}
	// Where mounts do the work, a file that can be seen fails with EROFS.
	return !s.View.CheckRead(path).Allowed && (s.View.Granted(path) || !s.inPrivateTmp(path))
}

// inPrivateTmp reports whether path is something that the program made in its /tmp.
func (s *Sandbox) inPrivateTmp(path string) bool {
	besideMount := func(m backend.Mount) bool {
		return filepath.Dir(path) != "/tmp" && hostpath.Within(filepath.Dir(path), m.Path)
	}
	return hostpath.Within("/tmp", path) && !slices.ContainsFunc(s.spec.Mounts, besideMount)
}

// hostHas reports whether the host has what the sandbox lacks. The path is the guest's word, so it is never opened, and
// a tenant is not told: for one, any folder that is absent from the sandbox counts.
func (s *Sandbox) hostHas(path, missing string) bool {
	if !hostpath.Within(missing, path) || hostpath.Within("/proc", path) || missing != filepath.Clean(missing) {
		return false
	}
	if s.View.Tenant {
		return missing != path && !hostpath.Within(interior.Home, path) && !s.inPrivateTmp(missing)
	}
	_, err := os.Lstat(missing)
	return err == nil
}

// refusedHosts gathers the gate's refusals, each destination once.
type refusedHosts struct {
	mu      sync.Mutex
	denials []result.Denial
	more    bool
}

func (r *refusedHosts) observe(decision gate.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := slices.ContainsFunc(r.denials, func(old result.Denial) bool { return old.Target == decision.Target })
	switch {
	case decision.Allowed || known:
	case len(r.denials) == maxDenials:
		r.more = true
	default:
		denial := result.Denial{Kind: result.NetworkDenial, Target: decision.Target, Reason: decision.Reason}
		r.denials = append(r.denials, denial)
	}
}

// list leaves out localhost ports on which the program went on to reach its own server: it was only waiting for that
// to start. Of a client's tries at both of localhost's addresses, it keeps one.
func (r *refusedHosts) list(ownPorts []uint16) (denials []result.Denial, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	loopback := []string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}
	return slices.DeleteFunc(slices.Clone(r.denials), func(denial result.Denial) bool {
		host, port, _ := net.SplitHostPort(denial.Target)
		isTwin := func(other result.Denial) bool { return host == "::1" && other.Target == "127.0.0.1:"+port }
		number, _ := strconv.Atoi(port)
		isOwn := slices.Contains(ownPorts, uint16(number)) && slices.Contains(loopback, host)
		return isOwn || slices.ContainsFunc(r.denials, isTwin)
	}), r.more
}
