package server_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// hashed returns an entry of tokens for the token that tokenOf gives name.
func hashed(name string, more ...string) string {
	return fmt.Sprintf("{name = %q, sha256 = '%x' %s}", name, hashOf(name), strings.Join(more, ""))
}

func (s *site) startJob(who, name string) answer {
	s.Helper()
	return expect(s, s.call(who, "python", object{"code": waitFor(name), "run_in_background": true}), 200)
}

// ending waits for a job's end.
func (s *site) ending(who string, job answer) answer {
	return s.call(who, "job_output", object{"job_id": job.JobID, "wait": true, "timeout_ms": 60000})
}

func TestTokensRotateWithoutASignal(t *testing.T) {
	s := newSite(t)
	configure := func(tokens ...string) {
		s.configure("[tenants.ci]\nworkspace = 'ci'\ntokens = [" + strings.Join(tokens, ", ") + "]")
	}
	configure(hashed("old"), hashed("kept", ", expires = 2999-01-01"), hashed("expired", ", expires = 2001-01-01"))
	s.start("--max-running", "4", "--behind-proxy")
	refused := expect(t, s.call("expired", "job_list", nil), 401, "has expired")
	revoked, kept := s.startJob("old", "revoked"), s.startJob("kept", "kept")

	configure(hashed("kept"), hashed("new"))
	testenv.Await(s, "the new token to work", func() bool { return s.call("new", "job_list", nil).code == 200 })
	expect(t, s.call("old", "job_list", nil), 401)
	expect(t, s.ending("new", revoked), 200, `"aborted":true`, "was revoked")
	s.write("ci/kept.go", "")
	expect(t, s.ending("new", kept), 200, `done\n`)

	proxied := s.request("new", "PUT", "/v1/files/a", nil)
	proxied.Header.Set("X-Forwarded-For", "192.0.2.1, 192.0.2.2")
	proxied.Header.Set("X-Request-Id", "chosen")
	saved := expect(t, s.do(proxied), 201)
	overMCP := s.do(s.message("kept", s.initialize("kept"), "tools/call", object{"name": "job_list"}))
	for _, c := range []struct {
		to   answer
		want string
	}{
		{saved, `"client":"192.0.2.2","token":"new"`},
		{overMCP, `"client":"127.0.0.1","token":"kept"`},
		{refused, `"event":"refused"`},
		{refused, `"tenant":"ci"`},
	} {
		if lines := s.auditLinesOf(c.to); !strings.Contains(lines, c.want) {
			t.Errorf("the lines of %v lack %s: %s", c.to, c.want, lines)
		}
	}
	for range 300 {
		s.call("nobody", "job_list", nil)
	}
	if lines := strings.Count(s.read("audit/log"), `"event":"refused"`); lines > 150 {
		t.Errorf("refused tokens got %d lines", lines)
	}
	lacks(t, s.read("audit/log"), tokenOf(""), "chosen")
}

func TestAMistakeKeepsNoTokenAlive(t *testing.T) {
	s := newSite(t)
	tokens := []string{hashed("kept"), hashed("0"), hashed("1"), hashed("2")}
	configure := func(mistake string, count int) {
		s.configure("[tenants.ci]\nworkspace = 'ci'", mistake, "tokens = ["+strings.Join(tokens[:count], ",")+"]")
	}
	configure("", len(tokens))
	s.start()
	configure("not TOML", 1)
	s.reload("so does any token that was removed")
	for i, mistake := range slices.Backward([]string{"memmory = '1GiB'", "memory = 5", "pids = 'many'"}) {
		expect(t, s.call(strconv.Itoa(i), "job_list", nil), 200)
		configure(mistake, i+1)
		s.reload("except for tokens that were removed")
		expect(t, s.call(strconv.Itoa(i), "job_list", nil), 401)
	}
	expect(t, s.call("kept", "job_list", nil), 200)

	for _, expiry := range []string{", expires = 2001-01-01", ", expire = 2001-01-01"} {
		tokens[0] = hashed("kept", expiry)
		configure("memory = 5", 1)
		s.reload("reload failed")
		expect(t, s.call("kept", "job_list", nil), 401, "has expired")
	}
}

func (s *site) auditLinesOf(a answer) (lines string) {
	for line := range strings.Lines(s.read("audit/log")) {
		if strings.Contains(line, `"id":"`+a.header.Get("X-Request-Id")+`"`) {
			lines += line
		}
	}
	return lines
}

func TestRunsAreListedAndEnded(t *testing.T) {
	s := newSite(t)
	others := s.tenant("bob") + s.tenant("carol", "max_job_time = '1s'\ntools = ['python', 'job_output']") +
		s.tenant("root", "admin = true")
	s.configure(s.tenant("alice"), others)
	s.start("--max-running", "4")
	alices, bobs := s.startJob("alice", "a"), s.startJob("bob", "b")
	s.startJob("bob", "c")

	// The last place is kept for a foreground call, which passes a job that waits.
	brief := later(func() answer {
		return s.call("carol", "python", object{"code": waitFor("d"), "run_in_background": true})
	})
	s.awaitGauge("carol", "queue_length", 1)
	expect(t, s.python("carol", "print(6 * 7)"), 200, `42\n`)
	expect(t, s.call("carol", "exec", object{"command": "true"}), 404, "no tool")

	lacks(t, expect(t, s.send("alice", "GET", "/v1/runs", ""), 200, alices.RunID).body, "bob")
	expect(t, s.send("root", "GET", "/v1/runs", ""), 200, alices.RunID, bobs.RunID, `"background":true`)
	expect(t, s.send("alice", "DELETE", "/v1/runs/"+bobs.RunID, ""), 404)
	stop := s.auditLinesOf(expect(t, s.send("root", "DELETE", "/v1/runs/"+bobs.RunID, ""), 200))
	if !strings.Contains(stop, `"runId":"`+bobs.RunID+`","tenant":"root"`) {
		t.Errorf("the audit log does not say who ended the run: %q", stop)
	}
	expect(t, s.ending("bob", bobs), 200, `"aborted":true`, "/v1/runs")
	expect(t, s.ending("carol", expect(t, <-brief, 200)), 200, `"status":"killed"`, "max_job_time of 1s")

	foreground := later(func() answer { return s.python("root", waitFor("e")) })
	s.awaitFile("root/e.started")
	var listed struct{ Runs []struct{ RunID string } }
	s.must(json.Unmarshal([]byte(s.send("root", "GET", "/v1/runs", "").body), &listed))
	expect(t, s.send("root", "DELETE", "/v1/runs/"+listed.Runs[len(listed.Runs)-1].RunID, ""), 200)
	expect(t, <-foreground, 200, `"aborted":true`)

	// Other settings give alice a new session, whose jobs have new ids.
	s.configure(s.tenant("alice", "memory = '300MiB'"), others)
	s.reload("reloaded")
	if again := s.startJob("alice", "f"); again.JobID == alices.JobID {
		t.Errorf("%s was given twice", again.JobID)
	}
	expect(t, s.python("alice", "bytearray(400 << 20)"), 200, `"limit":"memory"`)

	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	s.must(s.cmd.Process.Signal(syscall.SIGINT))
	testenv.Await(s, "the exit", s.gone)
	log := s.read("audit/log")
	if !s.cmd.ProcessState.Success() || strings.Count(log, `"event":"start"`) != strings.Count(log, `"event":"end"`) {
		t.Errorf("two signals at once ended the server with %v, and this log:\n%s", s.cmd.ProcessState, log)
	}
}

// relayEngine has the server reach the real engine through a socket of the site's, until stop.
func (s *site) relayEngine() (stop func()) {
	engine := strings.TrimPrefix(testenv.Need(s, "DOCKER"), "unix://")
	listener, err := net.Listen("unix", s.path("engine"))
	s.must(err)
	s.env = []string{"DOCKER_HOST=unix://" + s.path("engine")}
	ctx, stop := context.WithCancel(s.Context())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		context.AfterFunc(ctx, func() { _ = to.Close() })
		_, _ = io.Copy(to, from)
		_ = to.(*net.UnixConn).CloseWrite()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("unix", engine); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return stop
}

func TestReadyzTellsTheTruth(t *testing.T) {
	s := newSite(t)
	s.configure(s.tenant("alice"))
	closeEngine := s.relayEngine()
	s.start()
	awaitReadyz := func(status int, word string) {
		testenv.Await(s, "readyz to say "+word, func() bool {
			a := s.send("", "GET", "/readyz", "")
			return a.code == status && strings.Contains(a.body, word)
		})
	}
	for folder, part := range map[string]string{"audit": "the audit log", "state": "the state folder"} {
		s.must(os.Rename(s.path(folder), s.path("moved")))
		s.write(folder, "a file, in which nothing can be made")
		awaitReadyz(503, part)
		s.must(os.Remove(s.path(folder)))
		s.must(os.Rename(s.path("moved"), s.path(folder)))
		awaitReadyz(200, "ok")
	}
	closeEngine()
	awaitReadyz(503, "the backend")
}

func TestCheck(t *testing.T) {
	s := newSite(t)
	printed, err := exec.Command(testenv.Binary(t), "token").Output()
	s.must(err)
	token, hash, _ := strings.Cut(strings.TrimSpace(string(printed)), "\n")
	if hash != fmt.Sprintf("%x", sha256.Sum256([]byte(token))) || len(token) < 32 {
		t.Errorf("glovebox token printed %q", printed)
	}
	table := "[tenants.ci]\nworkspace = 'ci'\ntokens = [{name = 'a', sha256 = '" + hash + "'}]\n"
	check := func(config, want string, flags ...string) {
		t.Helper()
		s.configure(config)
		out, err := s.command(flags...).CombinedOutput()
		if !strings.Contains(string(out), want) || (err == nil) != (want == "is valid") {
			t.Errorf("%s%v: got %v, %s", config, flags, err, out)
		}
	}
	check(table, "is valid", "--check")
	check(table+"python = 'no-such-python'", "[tenants.ci]", "--check")
	check(table, "cannot write the audit log", "--check", "--audit-log", s.path("no-folder/log"))
	s.must(os.Chmod(s.path("ci"), 0o600))
	check(table, "line 5: [tenants.ci] workspace "+s.path("ci")+" cannot be entered", "--check")
	check(table, "cannot be entered")
}
