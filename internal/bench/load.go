//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// idle watches a server on each backend, all at once, while nothing calls them.
func (b *bench) idle() {
	marks := map[string]string{}
	for _, backend := range b.backends {
		marks[backend] = "BENCH=" + rand.Text()
		must(b.serve(backend, "--pool", "2", "--env", marks[backend]).python(oneLiner)())
	}
	time.Sleep(3 * time.Second)
	spares, before := map[string][]int{}, map[string]time.Duration{}
	for i, backend := range b.backends {
		spares[backend] = testenv.Marked(marks[backend])
		before[backend] = cpuTime(append(spares[backend], b.servers[i].pid))
	}
	time.Sleep(10 * time.Second)

	table("Idle `serve`", "CPU in 10 s, ms", "Resident, MB", "Each spare's processes, proportional MB")
	for i, backend := range b.backends {
		pid := b.servers[i].pid
		used := cpuTime(append(spares[backend], pid)) - before[backend]
		var megabytes float64
		for _, spare := range spares[backend] {
			megabytes += testenv.Memory(spare, "smaps_rollup", "Pss")
		}
		resident := testenv.Memory(pid, "status", "VmRSS")
		fmt.Printf("| `%s` | %d | %.1f | %.1f |\n", backend, used.Milliseconds(), resident, megabytes/2)
	}
}

func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		stat := check(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))
		for _, ticks := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:14] {
			total += time.Duration(check(strconv.Atoi(ticks))) * 10 * time.Millisecond
		}
	}
	return total
}

const gibibyte = 1 << 30

// payload returns 1 GiB in which every byte value is as common as in a compressed file.
func payload() io.Reader {
	block := make([]byte, 1<<20)
	_, _ = rand.Read(block)
	var blocks []io.Reader
	for range gibibyte / len(block) {
		blocks = append(blocks, bytes.NewReader(block))
	}
	return io.MultiReader(blocks...)
}

func (b *bench) transfer() {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(gibibyte))
		_, _ = io.Copy(w, payload())
	}))
	defer web.Close()
	allow := "--allow-net=" + web.Listener.Addr().String()
	table("Work", "Seconds", "Peak memory of the command, MB")
	measure := func(name string, stdin io.Reader, argv ...string) {
		cmd := b.command(argv...)
		cmd.Stdin, cmd.Stderr = stdin, os.Stderr
		began := time.Now()
		megabytes := check(testenv.RunForPeak(cmd))
		fmt.Printf("| %s | %.2f | %.1f |\n", name, time.Since(began).Seconds(), megabytes)
	}
	first := b.backends[0]
	measure("A program prints 500 MB", nil,
		b.glovebox(first, "python", "--json", "-c", "for _ in range(500): print('x' * 999999)")...)
	measure("`http` saves a 1 GiB response", nil,
		b.glovebox(first, "http", allow, "--max-time", "600", "-o", "saved", web.URL)...)
	must(os.Remove(b.workspace + "/saved"))
	measure("`http` reads 64 MiB of it into a result", nil,
		b.glovebox(first, "http", allow, "--max-time", "600", web.URL)...)

	const drain = `
import sys, urllib.request
source = %s
assert sum(map(len, iter(lambda: source.read(1 << 20), b""))) == 1 << 30`
	download := fmt.Sprintf(drain, "urllib.request.urlopen('"+web.URL+"')")
	for _, backend := range b.backends {
		measure("A program on `"+backend+"` downloads 1 GiB", nil,
			b.glovebox(backend, "python", allow, "--timeout", "0", "-c", download)...)
	}
	readStdin := fmt.Sprintf(drain, "sys.stdin.buffer")
	measure("The same bytes piped through `exec` on `"+first+"`", payload(),
		b.glovebox(first, "exec", "--", "python3", "-c", readStdin)...)
	if b.hasDocker {
		measure("The same bytes piped through `docker run -i`", payload(),
			b.engineRun("docker", "python3", "-c", readStdin)...)
	}
}
