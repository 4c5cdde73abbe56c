//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A throughput is what one command achieved, counted from its start to its exit.
type throughput struct {
	perSecond, megabytes float64
}

// batch gives glovebox batch a call that many times. Together they must run that many programs with the right output.
func (b *bench) batch(backend string, call object, times, programs int, flags ...string) throughput {
	cmd := b.command(b.glovebox(backend, "batch", flags...)...)
	var out bytes.Buffer
	cmd.Stdin = bytes.NewReader(bytes.Repeat(append(check(json.Marshal(call)), '\n'), times))
	cmd.Stdout = &out
	began := time.Now()
	megabytes := check(testenv.RunForPeak(cmd))
	took := time.Since(began)
	if right := bytes.Count(out.Bytes(), []byte(strconv.Quote(answer))); right != programs {
		panic(fmt.Sprintf("%d of %d answers are right: %.300s", right, programs, &out))
	}
	return throughput{float64(programs) / took.Seconds(), megabytes}
}

func (b *bench) pythonBatch(backend, source string, count int, flags ...string) throughput {
	return b.batch(backend, object{"tool": "python", "arguments": object{"code": source}}, count, count, flags...)
}

// onEveryCore does some work as many at a time as batch would, and returns how often it was done in a second.
func onEveryCore(timesEach int, run func() error) float64 {
	var workers sync.WaitGroup
	began := time.Now()
	for range runtime.NumCPU() {
		workers.Go(func() {
			for range timesEach {
				must(run())
			}
		})
	}
	workers.Wait()
	return float64(runtime.NumCPU()*timesEach) / time.Since(began).Seconds()
}

// rateTable starts a table whose first row is its baseline, and returns a function that adds a row.
func rateTable(title, baseline string, baseRate float64) func(name string, rate float64) {
	table(fmt.Sprintf("%s, %d at a time", title, runtime.NumCPU()), "Programs per second", "× "+baseline)
	row := func(name string, rate float64) { fmt.Printf("| %s | %.1f | %.2f |\n", name, rate, rate/baseRate) }
	row(baseline, baseRate)
	return row
}

func (b *bench) rate() {
	cores := runtime.NumCPU()
	row := rateTable("One-line programs", barePython, onEveryCore(30**runs, b.piped(oneLiner, b.python, "-")))
	if b.hasDocker {
		row("`docker run --rm`", onEveryCore(*runs/2+1, b.piped(oneLiner, b.engineRun("docker", "python3", "-")...)))
	}
	for _, backend := range b.backends {
		count := cores * 50 * *runs
		if backend == "docker" {
			count /= 50
		}
		row(label(backend, "`batch`"), b.pythonBatch(backend, oneLiner, count).perSecond)
	}

	if peer := b.piped("", b.bubblewrap("echo", "42")...); works("bubblewrap", peer) {
		row = rateTable("`echo`", "bubblewrap", onEveryCore(30**runs, peer))
		call, count := object{"tool": "exec", "arguments": object{"argv": []string{"echo", "42"}}}, cores*50**runs
		row(label(b.backends[0], "`batch`"), b.batch(b.backends[0], call, count, count).perSecond)
	}

	if bare := b.piped(pandas, b.fullPython, "-"); slices.Contains(b.backends, "oci") && works("pandas", bare) {
		row = rateTable("A pandas one-liner", barePython, onEveryCore(*runs/2+1, bare))
		preloaded := b.pythonBatch("oci", pandas, cores*20**runs, "--preload", "pandas")
		row(label("oci", "`batch --preload pandas`"), preloaded.perSecond)
	}

	const cases = 100
	backend := b.backends[0]
	row = rateTable("100 programs on `"+backend+"`", "`batch`", b.pythonBatch(backend, oneLiner, cases).perSecond)
	submission := object{"code": oneLiner, "cases": slices.Repeat([]object{{"stdout": answer}}, cases)}
	grade := object{"tool": "grade", "arguments": submission}
	row("`grade`, as the cases of one call", b.batch(backend, grade, 1, cases).perSecond)
}

// scale shows whether a longer batch takes more memory.
func (b *bench) scale() {
	backend := b.backends[0]
	table("Lines in a batch on `"+backend+"`", "Calls per second", "Peak memory, MB")
	for _, count := range []int{*lines / 10, *lines} {
		result := b.pythonBatch(backend, oneLiner, count)
		fmt.Printf("| %d | %.1f | %.1f |\n", count, result.perSecond, result.megabytes)
	}
}
