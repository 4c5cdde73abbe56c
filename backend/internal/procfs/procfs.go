// Package procfs reads what Linux's /proc says of processes. On other systems it finds none.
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

// A Process is one of those, as it was when it was read.
type Process struct {
	table                Table
	Pid, Parent, Session int
	// Dead says that all its threads have ended, and it only waits to be reaped.
	Dead bool
	// CPU is its processor time, with that of the children that it has reaped, which is also in reaped.
	CPU, reaped time.Duration
	// Started counts the ticks from the machine's start to its own.
	Started int
}

// Find reads one process.
func (t Table) Find(pid int) (_ Process, found bool) {
	// These are the places of the fields after the name.
	const state, parent, session, ownTime, reapedTime, threads, started = 0, 1, 3, 11, 13, 17, 19
	stat := t.read(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= started {
		return Process{}, false
	}
	sum := func(at int) time.Duration { return time.Duration(number(fields[at])+number(fields[at+1])) * tick }
	return Process{
		table: t, Pid: pid, Parent: number(fields[parent]), Session: number(fields[session]),
		Dead: fields[state] == "Z" && fields[threads] == "1", Started: number(fields[started]),
		CPU: sum(ownTime) + sum(reapedTime), reaped: sum(reapedTime),
	}, true
}

// Descendants lists those of the sandbox's first process.
func (t Table) Descendants() []Process { return t.Below(t.top()) }

// Below lists the descendants of root, and the rest of its session if it leads one. A parent is read before its
// children, so that one which is reaped meanwhile is never counted twice.
func (t Table) Below(root int) (found []Process) {
	entries, _ := os.ReadDir(string(t) + "/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != root {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	children := map[int][]Process{}
	for _, pid := range pids {
		if p, exists := t.Find(pid); p.Session == root {
			found = append(found, p)
		} else if exists {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	found = append(found, children[root]...)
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

// Reaped returns the processor time of the descendants that have ended.
func (t Table) Reaped() time.Duration {
	top, _ := t.Find(t.top())
	return top.reaped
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
