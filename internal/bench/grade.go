//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A problem of the size that evaluations of models have.
const (
	gradedCode = "from typing import List\n\ndef running_max(numbers: List[int]) -> List[int]:\n" +
		"    return [max(numbers[: i + 1]) for i in range(len(numbers))]\n"
	gradedTest = "def check(candidate):\n    assert candidate([]) == []\n" +
		"    for n in range(1, 8):\n        assert candidate([n, 0, n + 1]) == [n, n, n + 1]\n\ncheck(running_max)\n"
)

// graded passes a call of grade that many times, and returns the last result.
func (b *bench) graded(backend string, arguments object, times int) (plugin.Grade, throughput) {
	cmd := b.command(b.glovebox(backend, "batch", "--check")...)
	var out bytes.Buffer
	call := append(check(json.Marshal(object{"tool": "grade", "arguments": arguments})), '\n')
	cmd.Stdin, cmd.Stdout = bytes.NewReader(bytes.Repeat(call, times)), &out
	began := time.Now()
	megabytes := check(testenv.RunForPeak(cmd))
	took := time.Since(began)
	var last struct{ Result plugin.Grade }
	for line := range bytes.Lines(out.Bytes()) {
		must(json.Unmarshal(line, &last))
	}
	return last.Result, throughput{float64(times) / took.Seconds(), megabytes}
}

func (b *bench) grading() {
	bare := onEveryCore(10**runs, b.piped(gradedCode+gradedTest+oneLiner, b.python, "-"))
	row := rateTable("Problems with a `test`", barePython, bare)
	for _, backend := range b.backends {
		count := runtime.NumCPU() * 10 * *runs
		if backend == "docker" {
			count /= 10
		}
		_, rate := b.graded(backend, object{"code": gradedCode, "test": gradedTest}, count)
		row(label(backend, "`batch`"), rate.perSecond)
	}

	table("A call from a test to the submission", "µs")
	const timing = "import sys, time\nsame(0)\nbegan = time.perf_counter()\n" +
		"for n in range(5000): assert same(n) == n\n" +
		"print((time.perf_counter() - began) / 5000 * 1e6, file=sys.stderr)"
	for _, backend := range b.backends {
		result, _ := b.graded(backend, object{"code": "def same(n): return n", "test": timing}, 1)
		micros := check(strconv.ParseFloat(strings.TrimSpace(result.Cases[0].Stderr.Text), 64))
		fmt.Printf("| `%s` | %.0f |\n", backend, micros)
	}

	backend := b.backends[0]
	table("One submission on `"+backend+"`", "Seconds", "Peak memory, MB")
	add := func(name string, arguments object) {
		_, rate := b.graded(backend, arguments, 1)
		fmt.Printf("| %s | %.2f | %.1f |\n", name, 1/rate.perSecond, rate.megabytes)
	}
	data := filepath.Join(b.workspace, "case.txt")
	must(os.WriteFile(data, bytes.Repeat([]byte("123456789\n"), 500_000), 0o644))
	defer os.Remove(data)
	for _, count := range []int{2, 20} {
		cases := slices.Repeat([]object{{"stdin_file": data, "stdout_file": data}}, count)
		add(fmt.Sprintf("%d MB of cases", 5*count), object{"argv": []string{"cat"}, "cases": cases})
	}
	if backend == "native" && works("g++", b.command("g++", "--version").Run) {
		for _, count := range []int{1, 100} {
			code := "#include <bits/stdc++.h>\nint main() { std::cout << 1; }"
			cases := slices.Repeat([]object{{"stdout": "1"}}, count)
			add(fmt.Sprintf("C++, cases: %d", count), object{"language": "cpp", "code": code, "cases": cases})
		}
	}
}
