package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Period is the time, in microseconds, that a Quota is a share of.
const Period = 100_000

// Quota converts cores to microseconds, keeping to the least that the kernel accepts.
func Quota(cpus float64) int64 { return max(1000, int64(cpus*Period)) }

// HostSwaps reports whether a memory limit needs a limit on swap as well.
func HostSwaps() bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) != nil || info.Totalswap > 0
}

// MemoryKilled reports whether a memory.events or memory.oom_control file counts a kill.
func MemoryKilled(file string) bool {
	counters := strings.Fields(Read(file))
	i := slices.Index(counters, "oom_kill")
	return i >= 0 && i+1 < len(counters) && counters[i+1] != "0"
}

// Remove kills whatever is still in a cgroup, and removes it.
func Remove(dir string) error {
	deadline := time.Now().Add(10 * time.Second)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := unix.Rmdir(dir)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if errors.Is(err, unix.ENOTEMPTY) {
			return os.RemoveAll(dir) // crun takes any folder named "unified" for a hierarchy
		} else if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("cannot remove the cgroup %s: %w", dir, err)
		}
		for member := range strings.FieldsSeq(Read(dir, "cgroup.procs")) {
			if pid, _ := strconv.Atoi(member); pid > 0 {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		children, _ := os.ReadDir(dir)
		for _, child := range children {
			if child.IsDir() { // crun may put the process in one on v2
				_ = Remove(filepath.Join(dir, child.Name()))
			}
		}
		time.Sleep(pause)
	}
}

// Read returns a small file's text, or nothing if it cannot be read.
func Read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

// Write sets one of a cgroup's files.
func Write(dir, name, value string) error {
	fd, err := unix.Open(filepath.Join(dir, name), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(value))
	return err
}

// Writable reports whether this process may make cgroups in dir and move processes among them.
func Writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}
