package conformance

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
)

// Each limit is tried beside a control: the same work under a limit that has room for it.
const (
	tightMemory = 128 << 20
	roomyMemory = 1 << 30
	holdMemory  = `data = b"x" * (160 << 20); del data; print("held")`
	fillScratch = `
try:
    with open("/tmp/fill", "wb") as file:
        for _ in range(160):
            file.write(b"x" * (1 << 20))
    print("held")
except OSError as error:
    print(error.strerror)`

	tightPids = 32
	roomyPids = 128
	// startTasks tries to start 20 threads and then 20 processes, so it passes tightPids only if both kinds count.
	startTasks = `
import _thread, os, time
started = 0
try:
    for _ in range(20):
        _thread.start_new_thread(time.sleep, (300,))
        started += 1
    for _ in range(20):
        if os.fork() == 0:
            time.sleep(300)
        started += 1
finally:
    print(started)`
)

func (c *testCase) startLimited(limits backend.Limits) *directSandbox {
	c.Helper()
	spec := c.spec()
	spec.Limits = limits
	return c.start(spec)
}

func init() {
	addCases(limitCases)
}

var limitCases = cases{
	"the memory limit kills, and counts scratch space": func(c *testCase) {
		c.policy.Memory = tightMemory
		if !c.Memory {
			c.reported()
			c.refused("--memory")
			return
		}
		control := c.startLimited(backend.Limits{Memory: roomyMemory})
		control.prints(holdMemory, "held")
		r := c.run(holdMemory)
		c.expect(r, r.Limit == "memory" && r.ExitCode == nil && !r.TimedOut, "a memory kill")
		const markers = "[memory limit of 128MiB exceeded]\n[killed by signal: SIGKILL]"
		c.expect(r, strings.HasSuffix(r.Text, markers), markers)
		if !c.Mounts {
			return // There is no private /tmp to fill.
		}

		control.prints(fillScratch, "held")
		limited := c.startLimited(backend.Limits{Memory: tightMemory})
		limited.send(fillScratch)
		printed, err := limited.receive()
		if !errors.Is(err, backend.ErrOutOfMemory) && !strings.Contains(printed, "No space left") {
			c.Fatalf("filling /tmp printed %q and ended with %v; want a full disk or ErrOutOfMemory", printed, err)
		}
	},
	"the pids limit counts threads and processes": func(c *testCase) {
		c.policy.Pids = tightPids
		if !c.Pids {
			c.reported()
			c.refused("--pids")
			return
		}
		c.startLimited(backend.Limits{Pids: roomyPids}).prints(startTasks, "40")
		r := c.run(startTasks)
		started, _ := strconv.Atoi(strings.TrimSpace(r.Stdout.Text))
		c.expect(r, r.exited(1) && r.Limit == "pids", "a refused fork")
		c.expect(r, started >= tightPids/2 && started < tightPids, fmt.Sprintf("nearly %d tasks", tightPids))
	},
	"numeric libraries size their thread pools by the cpus limit": func(c *testCase) {
		c.policy.CPUs = 1
		if !c.CPUs {
			c.refused("--cpus")
			return
		}
		// The variables are checked too, since a numpy that has no threads would pass without them.
		code := `import os; print(os.environ["OPENBLAS_NUM_THREADS"], os.environ["OMP_NUM_THREADS"])`
		if c.has["numpy"] {
			code += `
import numpy
numpy.ones((300, 300)) @ numpy.ones((300, 300))
assert len(os.listdir("/proc/self/task")) == 1`
		}
		c.prints(code, "1 1")
	},
}

// busyLoop prints how long it took, the processor time that it used, and how often the kernel has held its cgroup back,
// which is 0 where the sandbox does not show that.
const busyLoop = `
import glob, time
began, used = time.monotonic(), time.process_time()
sum(range(4_000_000))
took, used = time.monotonic() - began, time.process_time() - used
counters = glob.glob("/sys/fs/cgroup/cpu.stat") + glob.glob("/sys/fs/cgroup/*/cpu.stat")
print(took, used, sum(int(line.split()[1]) for path in counters for line in open(path) if "nr_throttled" in line))`

// A loopRecord holds the best of busyLoop's rounds. Load only ever adds time, so the best is the truest.
type loopRecord struct {
	seconds, share float64
	throttled      int
}

func (r *loopRecord) add(c *testCase, sandbox *directSandbox) {
	printed, err := sandbox.receive()
	c.must(err)
	var took, used float64
	_, err = fmt.Sscan(printed, &took, &used, &r.throttled)
	c.must(err)
	r.seconds, r.share = min(r.seconds, took), max(r.share, used/took)
}

// testProcessorShare runs the same loop in a sandbox that has a tenth of a core and in one that has no limit. The
// kernel's own count tells the limit from a busy machine at once. Without it, only a quiet moment can.
func testProcessorShare(c *testCase) {
	if !c.CPUs {
		c.policy.CPUs = 0.1
		c.refused("--cpus")
		return
	}
	limited, control := c.startLimited(backend.Limits{CPUs: 0.1}), c.start(c.spec())
	slow, fast := loopRecord{seconds: math.Inf(1)}, loopRecord{seconds: math.Inf(1)}
	deadline := time.Now().Add(patience - 20*time.Second)
	for round := 1; time.Now().Before(deadline); round++ {
		limited.send(busyLoop)
		control.send(busyLoop)
		slow.add(c, limited)
		fast.add(c, control)
		counted := slow.throttled > 0 && fast.throttled == 0 && slow.share < 1.0/3
		if round >= 3 && (counted || slow.seconds > 3*fast.seconds) {
			return
		}
	}
	c.Fatalf("on a tenth of a core the loop did %+v, and with no limit %+v", slow, fast)
}
