package plugin_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func (d *desk) grade(arguments object) (*plugin.Grade, string) {
	d.Helper()
	text, _ := json.Marshal(arguments)
	answer, err := d.Call(d.Context(), plugin.Call{Tool: "grade", Arguments: text})
	if err != nil {
		d.Fatal(err)
	}
	return answer.Value.(*plugin.Grade), answer.Text
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	const add = "def add(a, b): return a + b"
	const unittest = "import unittest\nclass T(unittest.TestCase):\n def test(t): t.assertEqual(add(1, 2), 3)\n" +
		"if __name__ == '__main__':\n unittest.main()"
	for _, c := range []struct {
		arguments     object
		verdict, says string
	}{
		{object{"code": add, "test": "assert add(1, 2) == 3"}, "passed", ""},
		{object{"code": add, "test": "assert add(1, 2) == 4"}, "failed", "assert add(1, 2) == 4"},
		{object{"code": add, "test": unittest}, "passed", ""},
		{object{"code": add, "cases": []object{}}, "passed", "no output was checked"},
		{object{"code": "def add(a, b): return 0", "test": unittest}, "failed", "exit code: 1"},
		{object{"code": "import os\ndef f(): os._exit(0)", "test": "f()"}, "failed", "its end"},
		{object{"code": "import os\ndef f(): os._exit(0)", "test": "f()", "isolate_tests": false}, "failed", "its end"},
		{object{"code": "import sys\ndef f(): sys.exit(0)", "test": "f()", "isolate_tests": false}, "failed", ""},
		{object{"code": add, "test": unittest, "isolate_tests": false}, "passed", ""},
		{object{"code": "def f():\n while True: pass", "test": "f()", "cpu_ms": 200}, "time_limit", ""},
		{object{"code": "def f(): __import__('time').sleep(600)", "test": "f()", "timeout_ms": 1000}, "time_limit", ""},
		{object{
			"code": "print(1)\ndef f(): print(3)", "test": "print(input()); f(); print(4)",
			"cases": []object{{"stdin": "2", "stdout": "1\n2\n3\n4"}},
		}, "passed", ""},
		{object{"code": ""}, "failed", "code is empty"},
		{object{"code": "raise MemoryError"}, "memory_limit", ""},
		{object{"code": "def f(n): return n and f(n - 1)\nf(995)"}, "passed", ""},
		{object{"code": "print(1)", "cases": []object{{"stdout": ""}}}, "wrong_output", `got "1"`},
		{object{"code": "while True: print('x' * 99999)"}, "output_limit", ""},
		{object{"code": "import time; time.sleep(600)", "timeout_ms": 100}, "time_limit", ""},
		{object{"code": "import time; time.sleep(0.5)", "cpu_ms": 300}, "passed", ""},
		{object{
			"argv": []string{"./run"}, "files": object{"run": object{"base64": "IyEvYmluL3NoCmVjaG8gJDE="},
				"empty": ""},
			"cases": []object{{"args": []string{"hi"}, "stdout": "hi"}},
		}, "passed", ""},
	} {
		got, text := d.grade(c.arguments)
		if got.Verdict != c.verdict || !strings.Contains(text, c.says) {
			t.Errorf("%v: want %s and %q, got %.1000s", c.arguments, c.verdict, c.says, text)
		}
	}
	d.untouched()
}

func TestScores(t *testing.T) {
	t.Parallel()
	got, text := newDesk(t, nil).grade(object{"code": "x = 1\nprint(1)", "cases": []object{
		{"test": "assert x == 1", "weight": 3}, {"test": "assert x == 2", "weight": 2},
		{"stdout": "1", "group": "a"}, {"stdout": "2", "group": "a"}, {"stdout": "1", "group": "b"},
	}})
	if got.Score != 0.5 || got.Passed != 3 || got.ExitStatusOnly {
		t.Error(got.Score, text)
	}
}

func TestATestThatEndsTheSubmissionCostsOnlyItself(t *testing.T) {
	t.Parallel()
	suite := "import unittest, solution\nclass T(unittest.TestCase):\n"
	for _, name := range []string{"a", "b_exits", "c", "d_spins", "e"} {
		suite += fmt.Sprintf(" def test_%s(t): t.assertTrue(solution.run(%[1]q))\n", name)
	}
	got, text := newDesk(t, nil).grade(object{
		"code":  "import os\ndef run(name):\n while 'spins' in name: pass\n return len(name) == 1 or os._exit(0)",
		"tests": object{"test_it.py": suite}, "cpu_ms": 300,
	})
	summary := fmt.Sprint(got.Score)
	for _, c := range got.Cases {
		summary += " " + strings.TrimPrefix(c.Name, "test_it.py::T::test_") + ":" + c.Verdict
	}
	if summary != "0.6 a:passed b_exits:failed c:passed d_spins:time_limit e:passed" {
		t.Error(summary, text)
	}
}

func TestCasesInFiles(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Hide = []string{"hidden"} })
	outside := filepath.Join(t.TempDir(), "outside")
	for _, name := range []string{d.path("large"), d.path("hidden"), outside} {
		if err := os.WriteFile(name, bytes.Repeat([]byte("a line\r\n"), 5<<20), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(outside, d.path("link")); err != nil {
		t.Fatal(err)
	}
	copying := func(name string) object {
		cases := []object{{"stdin_file": name, "stdout_file": "large"}}
		return object{"argv": []string{"cat"}, "compare": "exact", "cases": cases}
	}
	if got, text := d.grade(copying("large")); got.Verdict != "passed" {
		t.Error(text)
	}
	for _, name := range []string{"hidden", "link", outside} {
		_, err := d.try(plugin.Call{Tool: "grade"}, copying(name))
		d.refuses(err, "denied")
	}
}

func TestAWorkspaceAmongTheSystemsFilesIsOutOfSight(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	folder, err := os.MkdirTemp("/usr/src", "glovebox-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	if err := errors.Join(os.Chmod(folder, 0o755), os.WriteFile(folder+"/1.ans", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Workspace = folder })
	peek := object{"argv": []string{"cat", folder + "/1.ans"}}
	if got, text := d.grade(peek); got.Verdict != "failed" || *d.do("exec", peek).ExitCode != 0 {
		t.Error(text)
	}
}

func TestGradingLowersMemory(t *testing.T) {
	t.Parallel()
	d, code := newDesk(t, nil), "b'x' * (100 << 20)"
	control, _ := d.grade(object{"code": code})
	if control.Sandbox.Enforcement != "full" {
		_, err := d.try(plugin.Call{Tool: "grade"}, object{"code": code, "memory": "64MiB"})
		d.refuses(err, "denied", "cannot enforce --memory")
		return
	}
	if lowered, text := d.grade(object{"code": code, "memory": "64MiB"}); lowered.Verdict != "memory_limit" {
		t.Error(text)
	}
	capped := newDesk(t, func(c *plugin.Config) { c.Policy.Memory = 64 << 20 })
	if raised, _ := capped.grade(object{"code": code, "memory": "1GiB"}); raised.Verdict != "memory_limit" {
		t.Errorf("a call raised the operator's limit: %s", raised.Verdict)
	}
	if control.Verdict != "passed" {
		t.Errorf("with no limit: %s", control.Verdict)
	}
}

func TestGradingStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	cases := []object{{"stdout": "1"}, {"stdout": "2"}, {"stdout": "1"}, {"stdout": "1"}}
	got, _ := newDesk(t, nil).grade(object{"code": "print(1)", "cases": cases, "stop_on_failure": true})
	summary := fmt.Sprint(got.Verdict, got.Passed, got.Total)
	for _, c := range got.Cases {
		summary += " " + c.Name + ":" + c.Verdict
	}
	if summary != "wrong_output1 4 1:passed 2:wrong_output 3:skipped 4:skipped" {
		t.Error(summary)
	}
}

func TestASubmissionReachesNoHost(t *testing.T) {
	t.Parallel()
	origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer origin.Close()
	rule, _ := policy.ParseRule(origin.Listener.Addr().String())
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Network.Allow = []policy.Rule{rule} })
	fetch := object{"code": fmt.Sprintf("import urllib.request; urllib.request.urlopen(%q)", origin.URL)}
	if got, text := d.grade(fetch); got.Verdict != "failed" || !got.Sandbox.Denied {
		t.Error(text)
	}
	if control := d.do("python", fetch); *control.ExitCode != 0 {
		t.Error(control.Text)
	}
}

func TestBadSubmissions(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	for want, arguments := range map[string]object{
		"not both":              {"argv": []string{"true"}},
		"within the folder":     {"files": object{"../up": ""}},
		`"/etc/passwd" must be`: {"collect": []string{"/etc/passwd"}},
		"file and as a folder":  {"files": object{"a": "", "a/b": ""}},
		"twice":                 {"files": object{"a": "", "./a": ""}},
		"not standard base64":   {"files": object{"a": object{"base64": "!"}}},
		`"cases[0].output"`:     {"cases": []object{{"output": "1"}}},
		"has a NUL":             {"cases": []object{{"args": []string{"\x00"}}}},
		"lines, exact or":       {"compare": "diff"},
		"one of bash, c":        {"language": "cobol"},
		"are for Python":        {"language": "c", "test": "f()"},
		"both stdin and":        {"cases": []object{{"stdin": "1", "stdin_file": "a"}}},
		"a weight above 0":      {"cases": []object{{"weight": 0}}},
		"absent.in":             {"cases": []object{{"stdin_file": "absent.in"}}},
		"at least 32MiB":        {"memory": "256"},
	} {
		arguments["code"] = "pass"
		_, err := d.try(plugin.Call{Tool: "grade"}, arguments)
		d.refuses(err, "invalid", want)
	}
	_, err := d.try(plugin.Call{Tool: "grade"}, object{"code": "pass", "cases": make([]object, 1001)})
	d.refuses(err, "too_large", "1000")
}

func TestASubmissionIsNotSentToAVenv(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) { c.Packages.Off = true })
	if _, text := d.grade(object{"code": "import absent_module"}); !strings.Contains(text, "grade sees no .venv") {
		t.Error(text)
	}
}
