package server_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestRunCode(t *testing.T) {
	s := newSite(t)
	// The image has no compiler, so Python's own plays the part.
	const language = `[languages.pyc]
file = "a.py"
compile = ["python3", "-m", "compileall", "-qb", "{file}"]
run = ["python3", "a.pyc"]`
	s.configure("max_running = 1\nmax_queued = 1\n"+language, s.tenant("alice"))
	s.start()
	asClient := func(password, method, path string, body object) answer {
		r := s.request("", method, path, strings.NewReader(encode(body)))
		r.SetBasicAuth("any", password)
		return s.do(r)
	}
	expect(t, asClient(tokenOf("alice"), "GET", "/v1/ping", nil), 200, `"pong"`)
	expect(t, asClient(tokenOf("nobody"), "GET", "/v1/ping", nil), 401)
	expect(t, asClient(tokenOf("alice"), "POST", "/v1/tools/job_list", nil), 401)
	expect(t, asClient(tokenOf("alice"), "POST", "/run_code", object{"language": "python"}), 400)

	// These are more than the queue holds.
	wanted := map[<-chan answer][]string{}
	try := func(request object, want ...string) {
		request["compile_timeout"] = 600
		if request["language"] == nil {
			request["language"] = "python"
		}
		wanted[later(func() answer { return asClient(tokenOf("alice"), "POST", "/run_code", request) })] = want
	}
	try(object{
		"code":  "import lib\nprint(lib.X * int(input()), open(__file__).read(6))\nopen('out', 'w').write('a')",
		"stdin": "7\n", "files": object{"lib.py": "WCA9IDY=", "skipped": nil}, "fetch_files": []string{"out", "absent"},
		"run_timeout": 60, "memory_limit_MB": 1024,
	}, `"status":"Success"`, `"return_code":0,"stdout":"42 import\n"`, `"files":{"out":"YQ=="}`)
	try(object{"code": "raise SystemExit(3)", "stdin": nil, "run_timeout": 60},
		`"status":"Failed"`, `"status":"Finished"`, `"return_code":3`)
	try(object{"code": "while True: pass", "run_timeout": 0.2}, `"TimeLimitExceeded"`, `"return_code":null`)
	try(object{"code": "print('x' * (2 << 20))", "run_timeout": 60}, `:"`+strings.Repeat("x", 2<<20)+`\n"`)
	try(object{"code": "while True: print('x' * 99999)", "run_timeout": 60}, `"status":"Failed"`, "limit of 32 MiB")
	try(object{"code": "def test_sum(): assert 1 + 1 == 2", "language": "pytest", "run_timeout": 60},
		`"status":"Success"`, "1 passed")
	try(object{"code": "def test_sum(): assert 1 + 1 == 3", "language": "pytest", "run_timeout": 60},
		`"status":"Failed"`, `"return_code":1`, "1 failed")
	try(object{"code": "1", "language": "cobol"}, `"status":"SandboxError"`, "one of bash, c")
	try(object{"code": "echo $((6 * 7))", "language": "bash"}, `"stdout":"42\n"`, `"compile_result":null`)
	try(object{"code": "(", "language": "pyc"}, `"status":"Failed"`, `"run_result":null`, "SyntaxError")
	try(object{"code": "exit(3)", "language": "pyc"}, `"return_code":3`, `"return_code":0`)
	for done, want := range wanted {
		expect(t, <-done, 200, want...)
	}
}

func TestRunCodeNeverFailsAProgramForOthers(t *testing.T) {
	s := newSite(t)
	s.configure("max_running = 1\ndrain_time = \"1s\"", s.tenant("alice"))
	s.start()
	run := func(code string, patience float64) <-chan answer {
		body := encode(object{"language": "python", "code": code, "run_timeout": 600, "compile_timeout": patience})
		return later(func() answer { return s.do(s.request("alice", "POST", "/run_code", strings.NewReader(body))) })
	}
	alive := func(count int) {
		testenv.Await(t, "the programs start", func() bool {
			return strings.Count(s.do(s.request("alice", "GET", "/v1/runs", nil)).body, "runId") == count
		})
	}
	sleepers := []<-chan answer{run("import time; time.sleep(600)", 600), run("import time; time.sleep(601)", 600)}
	alive(2)
	expect(t, <-run("print(1)", 600), 200, `"Success"`)

	spinner := run("while True: pass", 600)
	alive(3)
	expect(t, <-run("print(1)", 0.001), 504, "while its client would wait")

	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	for _, done := range append(sleepers, spinner) {
		expect(t, <-done, 504)
	}
}
