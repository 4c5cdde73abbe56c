//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// commands times exec: warm beside a warm python call, and one-shot beside other sandboxes.
func (b *bench) commands() {
	start := func(argv ...string) func() error { return func() error { return b.command(argv...).Run() } }
	oneShot := []*way{
		{name: "bubblewrap", run: start(b.bubblewrap("true")...), rest: briefRest},
		{name: "Codex's sandbox", run: start(b.codex("true")...), rest: briefRest},
	}
	if b.hasDocker {
		run := start(b.engineRun("docker", "true")...)
		oneShot = append(oneShot, &way{name: "`docker run --rm`", run: run, rest: 4 * briefRest, slow: true})
	}
	for _, backend := range b.backends {
		s, rest, slow := b.serve(backend), restAfter[backend], backend == "docker"
		runTrue := s.call("exec", object{"argv": []string{"true"}}, "")
		compare("A warm call on `"+backend+"`",
			&way{name: "`python`, one line", run: s.python(oneLiner), rest: rest, slow: slow},
			&way{name: "`exec`, `true`", run: runTrue, rest: rest, slow: slow})
		b.closeServers()

		run := start(b.glovebox(backend, "exec", "--", "true")...)
		oneShot = append(oneShot, &way{name: label(backend, "`exec`"), run: run, rest: rest, slow: slow})
	}
	compare("A one-shot `true`", oneShot...)

	backend := b.backends[0]
	through := func(argv ...string) func() error {
		const pipeline = `test "$(head -c 500M /dev/zero | "$@" | wc -c)" = 524288000`
		return start(append([]string{"sh", "-c", pipeline, "sh"}, argv...)...)
	}
	compare("500 MB piped through `cat`",
		&way{name: "Outside", run: through("cat"), slow: true},
		&way{name: label(backend, "`exec`"), run: through(b.glovebox(backend, "exec", "--", "cat")...), slow: true})

	sum := b.serve(backend).call("repl", object{"code": "1 + 1"}, "2\n")
	compare("A cell in an interpreter that is running",
		&way{name: barePython, run: b.piped(oneLiner, b.python, "-"), rest: briefRest},
		&way{name: label(backend, "`repl`, `1 + 1`"), run: sum, rest: briefRest})
}

// suiteSource is a test suite that does what suites do. Each test computes, writes and reads files both in the
// project and in a temporary folder, and now and then starts a process. Its argument is the number of tests.
const suiteSource = `
import json, pathlib, subprocess, sys, tempfile, unittest

class Case(unittest.TestCase):
    def runTest(self):
        rows = [{"id": n, "name": str(n * n)} for n in range(5000)]
        with tempfile.TemporaryDirectory() as folder:
            for path in (pathlib.Path(folder, "rows.json"), pathlib.Path(f"rows-{self.number}.json")):
                path.write_text(json.dumps(rows))
                self.assertEqual(json.loads(path.read_text()), rows)
                path.unlink()
        if self.number % 10 == 0:
            subprocess.run([sys.executable, "-c", "import argparse"], check=True)

suite = unittest.TestSuite()
for number in range(int(sys.argv[1])):
    case = Case()
    case.number = number
    suite.addTest(case)
if unittest.TextTestRunner().run(suite).wasSuccessful():
    print(42)
`

// testSuite runs one suite inside native and outside, on the same interpreter.
func (b *bench) testSuite() {
	must(os.WriteFile(filepath.Join(b.workspace, "suite.py"), []byte(suiteSource), 0o644))
	const trial = 50
	began := time.Now()
	must(b.piped("", b.python, "suite.py", fmt.Sprint(trial))())
	tests := fmt.Sprint(int(trial*suiteTime.Seconds()/time.Since(began).Seconds()) + 1)

	inside := b.glovebox("native", "exec", "--", "python3", "suite.py", tests)
	ways := []*way{
		{name: "Outside", run: b.piped("", b.python, "suite.py", tests)},
		{name: label("native", "`exec`"), run: b.piped("", inside...)},
	}
	for range 3 {
		for _, w := range ways {
			w.measure()
		}
	}
	report("A suite of "+tests+" tests", ways)
}
