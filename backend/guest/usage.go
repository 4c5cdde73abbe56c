package guest

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// sampleInterval is the least time between samples of memory. A program that ends sooner pays for none.
	sampleInterval = 50 * time.Millisecond
	// Samples are spaced so that they take at most one part in sampleShare of a processor.
	sampleShare = 100
	// maxSampleInterval is for a busy machine, where a sample seems dearer than it is.
	maxSampleInterval = 500 * time.Millisecond
)

// sampleMemory measures the program's processes together. The kernel keeps the peak of each process, but not of their
// sum; and a cgroup's peak counts the page cache.
func (r *run) sampleMemory() (next <-chan time.Time) {
	began := time.Now()
	if processes := r.root.processes().Descendants(); len(processes) > 1 {
		var sum int64
		for _, process := range processes {
			sum += process.Memory()
		}
		r.exit.PeakMemory = max(r.exit.PeakMemory, sum)
	}
	return time.After(max(sampleInterval, min(time.Since(began)*sampleShare, maxSampleInterval)))
}

// limitCounters has, by file, the line in which the sandbox's cgroup last counted memory kills or refused forks.
type limitCounters map[string]string

func counterFiles() []string {
	if list, named := os.LookupEnv(protocol.CountersEnv); named {
		return filepath.SplitList(list)
	}
	if os.Getpid() != 1 {
		return nil // These would be the host's.
	}
	const root = "/sys/fs/cgroup/"
	return []string{
		root + "memory.events", root + "memory/memory.oom_control", root + "pids.events", root + "pids/pids.events",
	}
}

// report sets the limits that were hit since the last report.
func (c limitCounters) report(root root, exit *protocol.Exit) {
	for _, path := range counterFiles() {
		key, hit := "oom_kill ", &exit.OutOfMemory
		if strings.HasPrefix(filepath.Base(path), "pids") {
			// A program that succeeded has coped with a refused fork, but may never have learnt of a kill.
			if key, hit = "max ", &exit.OutOfPids; exit.Code == 0 && exit.Signal == 0 {
				continue
			}
		}
		counts, _ := os.ReadFile(string(root) + path)
		for line := range strings.Lines(string(counts)) {
			if strings.HasPrefix(line, key) && line != key+"0\n" && line != c[path] {
				c[path], *hit = line, true
			}
		}
	}
}
