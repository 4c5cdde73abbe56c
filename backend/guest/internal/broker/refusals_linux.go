package broker

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// maxRefusals is how many are reported for each error. Programs meet many a missing folder of their own, which must
// not crowd out the rest.
const maxRefusals = 100

// checkWritable returns why p cannot be written, if it cannot, given the outcome of asking the kernel for access to it.
// It reports the refusals that are the sandbox's doing.
func (r *request) checkWritable(p *place, zone zone, access error) error {
	switch {
	case access == nil && zone != outside:
		return nil
	case r.isReadOnly(p):
		return r.refuseAt(p, unix.EROFS)
	case zone == outside:
		return r.refuseAt(p, unix.EACCES)
	}
	return access
}

func (r *request) isReadOnly(p *place) bool {
	name, err := r.pin(p)
	if err != nil {
		return false
	}
	fd, _ := strconv.Atoi(name)
	var system unix.Statfs_t
	return unix.Fstatfs(fd, &system) == nil && system.Flags&unix.ST_RDONLY != 0
}

func (r *request) refuse(file string, errno unix.Errno) error {
	return r.refuseAt(&place{path: file}, errno)
}

// refuseAt reports a refusal, and returns its error.
func (r *request) refuseAt(p *place, errno unix.Errno) error {
	// SQLite first tries to open a database so, and git to lock its index, even if they are only to read.
	const telling = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
	probe := p.exists() && r.openFlags&telling == unix.O_RDWR|unix.O_CREAT || strings.HasSuffix(p.path, "/index.lock")
	r.reportRefusal(protocol.Refusal{Errno: unix.ErrnoName(errno), Path: p.path, Probe: probe})
	return errno
}

// reportMissing reports a write below a folder that is not there, which the sandbox may have left out. It returns err.
func (r *request) reportMissing(err error) error {
	var missing *missingError
	if errors.As(err, &missing) {
		r.reportRefusal(protocol.Refusal{Errno: "ENOENT", Path: missing.path, Missing: missing.folder})
	}
	return err
}

// reportRefusal reports a refusal once, unless it is only of a cache.
func (r *request) reportRefusal(refusal protocol.Refusal) {
	if r.run == nil {
		return
	}
	told := r.run.refused[refusal.Errno]
	if len(told) < maxRefusals && !slices.Contains(told, refusal.Path) && !r.isCache(refusal.Path) {
		r.run.refused[refusal.Errno] = append(told, refusal.Path)
		r.config.Host.Refused(refusal)
	}
}

// isCache tells a write whose refusal is never why a run fails. A failing test must not be blamed on the sandbox.
func (r *request) isCache(file string) bool {
	if strings.HasSuffix(file, "/index.lock") {
		command, _ := r.readProc("cmdline")
		for _, word := range strings.Split(command, "\x00")[1:] {
			if !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				return word == "status" || word == "diff"
			}
		}
	}
	caches := []string{"/__pycache__/", "/.pytest_cache/", "/pytest-cache-files-"}
	return slices.ContainsFunc(caches, func(name string) bool { return strings.Contains(file+"/", name) })
}
