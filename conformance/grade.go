package conformance

import (
	"encoding/json"
	"fmt"

	"github.com/glovebox-sh/glovebox/plugin"
)

func init() {
	addCases(cases{"a submission has only its files, and its children's time counts": testGrade})
	addCases(cases{"tests and validators judge from another sandbox": testJudges})
}

func testGrade(c *testCase) {
	c.write("answers.txt", "42")
	code := fmt.Sprintf(`
import os, sys
if sys.argv[1:]:
    if os.fork():
        os.wait()
    while True:
        pass
try:
    answer = open(%q).read()
except OSError:
    answer = "unknown"
print(os.listdir(), open("lib/data").read(), input(), answer)
open("report", "w").write("made")`, c.workspace+"/answers.txt")
	arguments, err := json.Marshal(args{
		"code": code, "files": args{"lib/data": "given"}, "collect": []string{"report"}, "cpu_ms": 400,
		"cases": []args{{"stdin": "typed\n", "stdout": "['lib'] given typed unknown"}, {"args": []string{"spin"}}},
	})
	c.must(err)
	answer, err := c.newSession().Call(c.Context(), plugin.Call{Tool: "grade", Arguments: arguments})
	c.must(err)
	cases := answer.Value.(*plugin.Grade).Cases
	if cases[0].Verdict != "passed" || string(cases[0].Files["report"].Content) != "made" {
		c.Errorf("the first case did not pass with its report: %s", answer.JSON)
	}
	// The wall clock would have let it use many times more.
	if used := cases[1].Usage.CPUMs; cases[1].Verdict != "time_limit" || used < 400 || used > 5000 {
		c.Errorf("the second case was not stopped for its child's time: %s", answer.JSON)
	}
	c.prints("print(open('answers.txt').read())", "42")
}

func testJudges(c *testCase) {
	session := c.newSession()
	const test = `
import tempfile
with tempfile.TemporaryDirectory() as folder:
    assert [twice(n, folder + "/log") for n in range(50)] == list(range(0, 100, 2))
    assert open(folder + "/log").read() == "49"`
	const honest = "def twice(n, log):\n  with open(log, 'w') as f: f.write(str(n))\n  return 2 * n"
	const asker = "read n < $1; echo $n; read reply; [ $reply = $(cat $2) ] && exit 42; exit 43"
	cases := []args{{"stdin": "21\n", "stdout": "42"}}
	for want, calls := range map[string][]args{
		"passed": {
			{"code": honest, "test": test},
			{"code": "print(2 * int(input()))", "cases": cases, "interactor": args{"language": "bash", "code": asker}},
			{"code": "import os\nprint(2 * int(os.read(0, os.fstat(0).st_size)))", "cases": cases},
			{"code": "import sys\nsys.setrecursionlimit(10**6)\nf = lambda n: n and f(n - 1)\nf(100000)"},
		},
		"failed": {{"code": honest + " and __import__('unittest.mock').mock.ANY", "test": test}},
		"wrong_output": {
			{"code": "print(1)", "cases": cases, "checker": args{"code": "exit(42 if input() == '42' else 43)"}},
		},
	} {
		for _, call := range calls {
			arguments, err := json.Marshal(call)
			c.must(err)
			answer, err := session.Call(c.Context(), plugin.Call{Tool: "grade", Arguments: arguments})
			if c.must(err); answer.Value.(*plugin.Grade).Verdict != want {
				c.Errorf("%s: want %s, got %s", arguments, want, answer.Text)
			}
		}
	}
}
