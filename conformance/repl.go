package conformance

import "strings"

func init() {
	addCases(cases{"an interpreter keeps its state through an interrupt, and says when it is lost": testRepl})
}

func testRepl(c *testCase) {
	session := c.newSession()
	cell := func(arguments args, want string) {
		c.Helper()
		r := c.callTool(session, "repl", arguments)
		c.expect(r, strings.Contains(r.Text, want), want)
	}
	cell(args{"code": "import os, tempfile\ntotal = 41\nkept = tempfile.mkstemp()[1]"}, "started a new interpreter")
	cell(args{"code": "total / 0"}, "ZeroDivisionError")
	cell(args{"code": "while True: pass", "timeout_ms": 300}, "its variables are kept")
	cell(args{"code": "total + os.path.exists(kept)"}, "42")
	cell(args{"code": "os.kill(os.getpid(), 9)"}, "its variables are gone, because it was killed by SIGKILL")
}
