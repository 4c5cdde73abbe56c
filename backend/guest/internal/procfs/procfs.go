// Package procfs reads what Linux's /proc says of the guest's descendants. On other systems it finds none.
package procfs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of processor time in /proc, which is the same on every Linux.
const tick = 10 * time.Millisecond

// A Table is a sandbox's /proc. It is the path of the sandbox's root, or empty if this process is inside.
type Table string

// top returns the pid of the process that all the others descend from.
func (t Table) top() int {
	if t == "" {
		return os.Getpid()
	}
	return 1
}

// A Process is one of those.
type Process struct {
	table Table
	Pid   int
	// CPU is its processor time, with that of the children that it has reaped.
	CPU time.Duration
}

// Descendants lists them. A parent is read before its children, so that one which is reaped meanwhile is never
// counted twice.
func (t Table) Descendants() (found []Process) {
	entries, _ := os.ReadDir(string(t) + "/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	children := map[int][]Process{}
	for _, pid := range pids {
		parent, own, reaped := t.stat(pid)
		children[parent] = append(children[parent], Process{t, pid, own + reaped})
	}
	found = children[t.top()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].Pid]...)
		delete(children, found[i].Pid)
	}
	return found
}

// InBackground names a descendant that was put in the background, or returns "". A shell gives such a one /dev/null as
// its input, or is about to. A tool's own helper has a pipe, and would have ended by itself.
func (t Table) InBackground() string {
	for _, p := range t.Descendants() {
		command := t.read(p.Pid, "cmdline")
		name, _, _ := strings.Cut(command, "\x00")
		name = name[strings.LastIndexByte(name, '/')+1:]
		input, _ := os.Readlink(t.path(p.Pid, "fd/0"))
		isShell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, name)
		// go starts a daily report in the background. In the middle of an exec, a process has no command.
		if (input == os.DevNull || isShell) && !strings.Contains(command, "** telemetry **") {
			return cmp.Or(name, "just starting")
		}
	}
	return ""
}

// stat returns a process's parent, its processor time, and that of the children that it has reaped.
func (t Table) stat(pid int) (parent int, own, reaped time.Duration) {
	const parentField, firstTime = 1, 11 // among the fields after the name
	stat := t.read(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < firstTime+4 {
		return 0, 0, 0
	}
	sum := func(at int) time.Duration { return time.Duration(number(fields[at])+number(fields[at+1])) * tick }
	return number(fields[parentField]), sum(firstTime), sum(firstTime + 2)
}

// Reaped returns the processor time of the descendants that have ended.
func (t Table) Reaped() time.Duration {
	_, _, reaped := t.stat(t.top())
	return reaped
}

// Traced returns our number for the thread that tracer follows and that its own namespace calls pid, or 0.
func Traced(tracer, pid int) int {
	wanted := regexp.MustCompile(fmt.Sprintf(`(?s)\nTracerPid:\t%d\n.*\nNSpid:[\t\d]*\t%d\n`, tracer, pid))
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*")
	for _, thread := range threads {
		if status, _ := os.ReadFile(thread + "/status"); wanted.Match(status) {
			return number(filepath.Base(thread))
		}
	}
	return 0
}

// Memory returns the bytes that a process has in memory, with each shared page divided among its sharers.
func (p Process) Memory() (bytes int64) {
	sizes := p.table.read(p.Pid, "smaps_rollup")
	if sizes == "" {
		sizes = p.table.read(p.Pid, "smaps")
	}
	for line := range strings.Lines(sizes) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "Pss:" {
			bytes += int64(number(fields[1])) << 10
		}
	}
	return bytes
}

func (t Table) path(pid int, name string) string {
	return string(t) + "/proc/" + strconv.Itoa(pid) + "/" + name
}

func (t Table) read(pid int, name string) string {
	data, _ := os.ReadFile(t.path(pid, name))
	return string(data)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
