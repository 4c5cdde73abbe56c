package oci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
	"github.com/glovebox-sh/glovebox/backend/internal/procfs"
	"github.com/glovebox-sh/glovebox/internal/lockedtree"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// The files of a bundle. The last two tell a later glovebox what to clear up.
const (
	configFile   = "config.json"
	pidFile      = "pid"
	cgroupFile   = "cgroup"   // the cgroup's parent, written before the cgroup exists
	identityFile = "identity" // the first process, written when it has started
)

// A bundle is the folder of one sandbox, which has the same name as its cgroup.
type bundle struct {
	host *host
	name string
}

func (b bundle) path(file ...string) string {
	return b.host.path("bundles", b.name, filepath.Join(file...))
}

func (b bundle) create(c cgroups) error {
	err := os.MkdirAll(b.path(), 0o700)
	if err == nil && c.parent != "" {
		err = os.Symlink(c.parent, b.path(cgroupFile))
	}
	if err != nil {
		return fmt.Errorf("cannot write to the state folder: %w", err)
	}
	return nil
}

// started records the first process, and removes the files that hold its environment.
func (b bundle) started(pid int) error {
	err := os.Symlink(identify(pid), b.path(identityFile))
	return errors.Join(err, os.Remove(b.path(configFile)), b.removeRuntimeState())
}

// identify returns a text that no other process has had, even before a restart.
func identify(pid int) string {
	if p, found := procfs.Table("").Find(pid); found {
		return fmt.Sprint(pid, " ", p.Started, " ", bootID())
	}
	return "gone"
}

func bootID() string { return readText("/proc/sys/kernel/random/boot_id") }

// removeRuntimeState removes what the runtime kept for later commands, of which
// it gets none. crun and runsc keep a copy of the whole config there.
func (b bundle) removeRuntimeState() error {
	var errs []error
	for _, kind := range []string{runc, crun} {
		errs = append(errs, os.RemoveAll(b.host.path(kind, b.name)))
	}
	entries, _ := os.ReadDir(b.host.path(runsc))
	for _, entry := range entries {
		if strings.Contains(entry.Name(), b.name) {
			errs = append(errs, os.RemoveAll(b.host.path(runsc, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// remove frees everything of a sandbox whose first process has ended. The bundle
// goes last, so that a sweep can finish the job.
func (b bundle) remove() error {
	c := b.host.cgroups
	c.parent, _ = os.Readlink(b.path(cgroupFile))
	for _, dir := range c.dirs(b.name) {
		if err := cgroup.Remove(dir); err != nil {
			return err
		}
	}
	if err := b.removeRuntimeState(); err != nil {
		return err
	}
	return lockedtree.Remove(b.path()) // Only root can list the covers of hidden folders as they are.
}

// sweep removes a bundle whose glovebox has died, and kills what is left of it.
func (b bundle) sweep() {
	identity, err := os.Readlink(b.path(identityFile))
	if err != nil {
		// Its runtime may still be at work, and about to make the cgroup.
		for range 100 {
			if len(b.starters()) == 0 {
				break
			}
			time.Sleep(grace / 100)
		}
		for _, pid := range b.starters() {
			first, _ := lifecycle.OpenProcess(pid)
			_ = first.Kill()
		}
	} else if pid, _ := strconv.Atoi(strings.Fields(identity)[0]); identify(pid) == identity {
		if first, err := lifecycle.OpenProcess(pid); err != nil || first.Kill() != nil {
			return
		}
	}
	_ = b.remove() // failing that, the next sweep tries again
}

// starters returns the runtime's processes that are starting this bundle.
func (b bundle) starters() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	arguments := "\x00--pid-file\x00" + b.path(pidFile) + "\x00"
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && strings.Contains(readText("/proc", entry.Name(), "cmdline"), arguments) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// A sweeper clears up after dead gloveboxes, at most once a minute.
type sweeper struct {
	mu   sync.Mutex
	last time.Time
}

// start begins a sweep in the background if one is due, and returns a function
// that waits for it.
func (s *sweeper) start(h *host, forkCgroups func() cgroup.Group) (wait func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var done sync.WaitGroup
	if s.last.IsZero() || time.Since(s.last) > time.Minute {
		s.last = time.Now()
		done.Go(func() {
			entries, _ := os.ReadDir(h.path("bundles"))
			// A fork has no bundle, but its template's is there for as long as it is.
			sweepForks := sync.OnceFunc(func() { forkCgroups().Sweep() })
			for _, entry := range entries {
				if ownedname.Orphaned(entry.Name()) {
					sweepForks()
					bundle{h, entry.Name()}.sweep()
				}
			}
		})
	}
	return done.Wait
}
