// Package procfs reads what Linux's /proc says of the guest's descendants. On other systems it finds none.
package procfs

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of processor time in /proc, which is the same on every Linux.
const tick = 10 * time.Millisecond

// A Process is a descendant of this one.
type Process struct {
	Pid int
	// CPU is its processor time, with that of the children that it has reaped.
	CPU time.Duration
}

// Descendants lists them. A parent is read before its children, so that one which is reaped meanwhile is never
// counted twice.
func Descendants() (found []Process) {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	children := map[int][]Process{}
	for _, pid := range pids {
		stat := read(pid, "stat")
		const parent, firstTime, lastTime = 1, 11, 14 // among the fields after the name
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		if len(fields) <= lastTime {
			continue
		}
		p := Process{Pid: pid}
		for _, ticks := range fields[firstTime : lastTime+1] {
			p.CPU += time.Duration(number(ticks)) * tick
		}
		children[number(fields[parent])] = append(children[number(fields[parent])], p)
	}
	found = children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].Pid]...)
		delete(children, found[i].Pid)
	}
	return found
}

// InBackground names a descendant that was put in the background, or returns "". A shell gives such a one /dev/null as
// its input, or is about to. A tool's own helper has a pipe, and would have ended by itself.
func InBackground() string {
	for _, p := range Descendants() {
		name, command := strings.TrimSpace(read(p.Pid, "comm")), read(p.Pid, "cmdline")
		input, _ := os.Readlink("/proc/" + strconv.Itoa(p.Pid) + "/fd/0")
		isShell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, name)
		// One that is exiting has no command, and go starts a daily report in the background.
		if (input == os.DevNull || isShell) && command != "" && !strings.Contains(command, "** telemetry **") {
			return name
		}
	}
	return ""
}

// Memory returns the bytes that a process has in memory, with each shared page divided among its sharers.
func (p Process) Memory() (bytes int64) {
	sizes := read(p.Pid, "smaps_rollup")
	if sizes == "" {
		sizes = read(p.Pid, "smaps")
	}
	for line := range strings.Lines(sizes) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "Pss:" {
			bytes += int64(number(fields[1])) << 10
		}
	}
	return bytes
}

func read(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(data)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
