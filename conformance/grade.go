package conformance

import (
	"encoding/json"
	"fmt"

	"github.com/glovebox-sh/glovebox/plugin"
)

func init() {
	addCases(cases{"a submission has only its files, and its children's time counts": testGrade})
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
