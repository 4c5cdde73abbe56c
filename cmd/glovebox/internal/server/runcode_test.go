package server_test

import (
	"strings"
	"testing"
)

func TestRunCode(t *testing.T) {
	s := newSite(t)
	s.configure("max_running = 1\nmax_queued = 1", s.tenant("alice"))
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
		if request["language"] == nil {
			request["language"] = "python"
		}
		wanted[later(func() answer { return asClient(tokenOf("alice"), "POST", "/run_code", request) })] = want
	}
	try(object{
		"code":  "import lib\nprint(lib.X * int(input()), open(__file__).read(6))\nopen('out', 'w').write('a')",
		"stdin": "7\n", "files": object{"lib.py": "WCA9IDY=", "skipped": nil}, "fetch_files": []string{"out", "absent"},
		"run_timeout": 60, "memory_limit_MB": 1024, "compile_timeout": 10,
	}, `"status":"Success"`, `"return_code":0,"stdout":"42 import\n"`, `"files":{"out":"YQ=="}`)
	try(object{"code": "raise SystemExit(3)", "stdin": nil, "run_timeout": 60},
		`"status":"Failed"`, `"status":"Finished"`, `"return_code":3`)
	try(object{"code": "while True: pass", "run_timeout": 0.2}, `"TimeLimitExceeded"`, `"return_code":null`)
	try(object{"code": "print('x' * (2 << 20))", "run_timeout": 60}, `:"`+strings.Repeat("x", 1<<20)+`"`)
	try(object{"code": "def test_sum(): assert 1 + 1 == 2", "language": "pytest", "run_timeout": 60},
		`"status":"Success"`, "1 passed")
	try(object{"code": "def test_sum(): assert 1 + 1 == 3", "language": "pytest", "run_timeout": 60},
		`"status":"Failed"`, `"return_code":1`, "1 failed")
	try(object{"code": "1", "language": "cpp"}, `"status":"SandboxError"`, "python or pytest")
	for done, want := range wanted {
		expect(t, <-done, 200, want...)
	}
}
