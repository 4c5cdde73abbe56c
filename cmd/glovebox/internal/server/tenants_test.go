package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// origin returns a loopback server's address, and the last Authorization that it got.
func origin(t *testing.T) (address string, authorization *atomic.Value) {
	authorization = new(atomic.Value)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization.Store(r.Header.Get("Authorization"))
		_, _ = io.WriteString(w, "greetings")
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), authorization
}

func TestTenants(t *testing.T) {
	s := newSite(t)
	open, authorization := origin(t)
	denied, _ := origin(t)
	s.write("api.secret", "hunter2hunter2")
	s.configure(fmt.Sprintf("deny_net = [%q]\n[secrets.api]\nfile = 'api.secret'\nhosts = [%q]", denied, open),
		s.tenant("alice", fmt.Sprintf("allow_net = [%q, %q]\nsecrets = ['api']", open, denied)),
		s.tenant("bob"), s.tenant("carol", fmt.Sprintf("mode = 'read-only'\nall_metrics = true\nallow_net = [%q]",
			open)))
	s.start("--pool", "1")

	t.Run("tokens", func(t *testing.T) {
		for header, status := range map[string]int{
			"": 401, "Bearer": 401, "Bearer ": 401, tokenOf("alice"): 401, "Basic " + tokenOf("alice"): 401,
			"Bearer " + tokenOf("alice")[:20]: 401, "Bearer " + tokenOf("alice") + "0": 401, "Bearer " +
				strings.ToUpper(tokenOf("alice")): 401,
			"Bearer " + tokenOf("alice"): 200, "bearer  " + tokenOf("alice"): 200,
		} {
			r := s.request("", "POST", "/v1/tools/job_list", nil)
			r.Header.Set("Authorization", header)
			if a := expect(t, s.do(r), status); status == 401 && a.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%q got no challenge", header)
			}
		}
	})

	t.Run("workspaces, spill files and figures", func(t *testing.T) {
		expect(t, s.send("alice", "PUT", "/v1/files/notes/笔记 1.txt", "alice's own"), 201)
		const plot = "import matplotlib.pyplot as p\np.plot([1, 2])\np.show()\nprint('x' * 99999)"
		made := expect(t, s.python("alice", plot), 200, "figures", "spillPath")
		spill, figure := made.Stdout.SpillPath, made.Figures[0].Path
		for _, path := range []string{spill, spill[1:], url.PathEscape(spill)} {
			if a := expect(t, s.send("alice", "GET", "/v1/files/"+path, ""), 200); len(a.body) != 100000 {
				t.Errorf("the spill file has %d bytes", len(a.body))
			}
			expect(t, s.send("bob", "GET", "/v1/files/"+path, ""),
				map[bool]int{false: 403, true: 404}[path == spill[1:]])
			expect(t, s.send("alice", "PUT", "/v1/files/"+path, "forged"), 403)
		}
		expect(t, s.send("alice", "GET", "/v1/files/"+figure, ""), 200, "\x89PNG")
		for _, path := range []string{figure, "../alice/notes/笔记 1.txt", "..%2Falice.token",
			s.path("alice/notes/笔记 1.txt")} {
			expect(t, s.send("bob", "GET", "/v1/files/"+path, ""), 403)
		}
		look := "import os\nprint([os.path.exists(p) for p in " +
			encode([]string{s.path("alice/notes"), spill, figure, s.path("alice.token"), s.path("team.toml"),
				s.path("audit/log")}) + "])"
		expect(t, s.python("alice", look), 200, "[True, True, True, False, False, False]")
		expect(t, s.python("bob", look), 200, "[False, False, False, False, False, False]")
	})

	t.Run("no answer tells what another has", func(t *testing.T) {
		s.write("alice/present/file", "")
		ask := func(name string) (said string) {
			target := s.path("alice/" + name)
			s.must(os.Symlink(target, s.path("bob/"+name)))
			defer os.Remove(s.path("bob/" + name))
			for _, path := range []string{name, name + "/file/x", target, target + "/file/x"} {
				said += expect(t, s.call("bob", "python", object{"code": "pass", "save_to": path}), 403).body
				said += expect(t, s.call("bob", "python", object{"code": "pass", "workdir": path}), 403).body
				said += expect(t, s.call("bob", "http_request", object{"url": "http://" + open, "saveTo": path}), 200,
					"denied").body
			}
			_, facts, _ := strings.Cut(s.python("bob", fmt.Sprintf("open(%q)", target)).body, `"sandbox"`)
			said += regexp.MustCompile(`"(durationMs|runId|cpuMs|peakMemoryBytes)":"?\w+`).ReplaceAllString(facts, "")
			return strings.ReplaceAll(said, name, "NAME")
		}
		if there, absent := ask("present"), ask("lacking"); absent != there {
			t.Errorf("for what exists:\n%s\nand for what does not:\n%s", there, absent)
		}
	})

	t.Run("a repository that worktrees share", func(t *testing.T) {
		for _, args := range [][]string{{"init", "-q", "."}, {"commit", "-qm", "first", "--allow-empty"},
			{"worktree", "add", "-q", s.path("bob")}} {
			s.must(os.MkdirAll(s.path("shared"), 0o755))
			git := exec.Command(testenv.Tool(t, "git"),
				append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
			git.Dir, git.Env = s.path("shared"), testenv.Env(t)
			s.must(git.Run())
		}
		look := fmt.Sprintf("import os\nprint(os.path.exists(%q))", s.path("shared/.git/objects"))
		expect(t, s.python("bob", look), 200, "False")
		alone := exec.Command(testenv.Binary(t),
			append(testenv.Backend(t, "docker"), "python", "--workspace", s.path("bob"), "-c", look)...)
		alone.Env = testenv.Env(t)
		if out, err := alone.CombinedOutput(); string(out) != "True\n" {
			t.Errorf("a user who is no tenant got %q, %v", out, err)
		}
	})

	t.Run("modes", func(t *testing.T) {
		write := "open('made', 'w').close()"
		expect(t, s.python("bob", write), 200, `"exitCode":0`)
		expect(t, s.python("carol", write), 200, `"denied":true`)
		expect(t, s.send("carol", "PUT", "/v1/files/made", "x"), 403)
		expect(t, s.call("carol", "python", object{"code": write, "sandbox_permissions": "workspace-write",
			"justification": "to write"}), 403, "ceiling")
		expect(t, s.call("bob", "python", object{"code": "pass", "sandbox_permissions": "danger-full-access",
			"justification": "to write"}), 403, "ceiling")
		if entries, err := os.ReadDir(s.path("carol")); err != nil || len(entries) > 0 {
			t.Errorf("the read-only workspace holds %v, %v", entries, err)
		}
	})

	t.Run("jobs", func(t *testing.T) {
		job := object{"job_id": expect(t, s.call("alice", "python",
			object{"code": waitFor("job"), "run_in_background": true}), 200).JobID}
		expect(t, s.call("alice", "job_list", nil), 200, "running")
		expect(t, s.call("bob", "job_list", nil), 200, `"jobs":[]`)
		expect(t, s.call("bob", "job_output", job), 404)
		expect(t, s.call("bob", "job_kill", job), 404)
		expect(t, s.call("alice", "job_kill", job), 200, "killed")
	})

	t.Run("network and secrets", func(t *testing.T) {
		plain := object{"url": "http://" + open + "/a-path?key=in-the-query"}
		expect(t, s.call("alice", "http_request", plain), 200, "greetings")
		expect(t, s.call("bob", "http_request", plain), 200, `"code":"denied"`)
		expect(t, s.call("alice", "http_request", object{"url": "http://" + denied}), 200, "--deny-net")
		get := fmt.Sprintf("import urllib.request as u\nprint(u.urlopen(%q).read())", plain["url"])
		expect(t, s.python("alice", get), 200, "greetings")
		lacks(t, expect(t, s.python("bob", get), 200, `"exitCode":1`).body, "greetings")

		secret := object{"url": "http://" + open, "auth": object{"type": "secret", "name": "api"}}
		expect(t, s.call("carol", "http_request", plain), 200, "greetings")
		if a := expect(t, s.call("carol", "http_request", secret), 200); a.OK || authorization.Load() != "" {
			t.Errorf("a tenant used a secret that it does not list: %v", a)
		}
		if a := s.call("alice", "http_request", secret); authorization.Load() != "Bearer hunter2hunter2" {
			t.Errorf("the secret was not sent: %v", a)
		}
		expect(t, s.send("alice", "GET", "/v1/openapi.json", ""), 200, `name:\"api\"`)
		lacks(t, s.send("bob", "GET", "/v1/openapi.json", "").body, `name:\"api\"`, "alice", open)
	})

	t.Run("metrics", func(t *testing.T) {
		expect(t, s.send("", "GET", "/metrics", ""), 401)
		lacks(t, expect(t, s.send("bob", "GET", "/metrics", ""), 200, `tenant="bob"`).body, "alice", "carol",
			"unauthorized")
		all := expect(t, s.send("carol", "GET", "/metrics", ""), 200, `tenant="alice"`, `tenant="bob"`,
			"glovebox_unauthorized_total")
		if problems, err := promlint.New(strings.NewReader(all.body)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("Prometheus's client says %v, %v", problems, err)
		}
		s.awaitGauge("alice", "pool_spares", 1)
		before := s.metric("carol", `glovebox_denials_total{tenant="bob",kind="network"}`)
		s.call("bob", "http_request", object{"url": "http://" + open})
		if after := s.metric("bob", `glovebox_denials_total{tenant="bob",kind="network"}`); after != before+1 {
			t.Errorf("network denials went from %v to %v", before, after)
		}
		expect(t, s.send("carol", "GET", "/v1/files/absent", ""), 404)
		for _, series := range []string{
			`glovebox_calls_total{tenant="carol",tool="file_get",outcome="not_found"}`,
			`glovebox_http_responses_total{tenant="carol",code="404"}`,
			`glovebox_call_duration_seconds_bucket{tenant="carol",tool="file_get",le="600"}`,
			`glovebox_call_duration_seconds_count{tenant="carol",tool="file_get"}`,
		} {
			if value := s.metric("carol", series); value != 1 {
				t.Errorf("%s is %v", series, value)
			}
		}
	})

	t.Run("audit", func(t *testing.T) {
		for _, call := range []func(){
			func() { s.python("alice", "print('in-the-source')") },
			func() { s.send("alice", "PUT", "/v1/files/hunter2hunter2?key=in-the-query", "in-the-file") },
			func() { s.send("alice", "GET", "/v1/files/absent%3Fkey=in-the-query", "") },
			func() { s.send("alice", "POST", "/v1/tools/in-the-source", "") },
			func() {
				s.connect("alice", "2025-06-18").call("http_request",
					object{"url": "http://" + open + "?key=in-the-query"})
			},
		} {
			before := s.read("audit/log")
			call()
			added := strings.TrimPrefix(s.read("audit/log"), before)
			if lines := strings.Split(added, "\n"); len(lines) != 3 || !strings.Contains(lines[0], `"event":"start"`) ||
				!strings.Contains(lines[1], `"event":"end"`) || strings.Count(added, `"tenant":"alice"`) != 2 {
				t.Errorf("a call logged %s", added)
			}
		}
		lacks(t, s.read("audit/log")+s.read("log"), "hunter2", "in-the-", "a-path", tokenOf(""))

		s.must(os.Rename(s.path("audit"), s.path("moved")))
		write := object{"code": "open('unlogged', 'w').close()"}
		expect(t, s.call("alice", "python", write), 503, "audit log")
		expect(t, s.send("alice", "PUT", "/v1/files/unlogged", "x"), 503, "audit log")
		expect(t, s.send("alice", "GET", "/v1/files/hunter2hunter2", ""), 503, "audit log")
		text, failed := s.connect("alice", "").call("python", write)
		if !failed || !strings.Contains(text, "audit log") {
			t.Errorf("MCP answered %q", text)
		}
		s.must(os.Rename(s.path("moved"), s.path("audit")))
		expect(t, s.send("alice", "GET", "/v1/files/unlogged", ""), 404)
		expect(t, s.call("alice", "python", write), 200)
		expect(t, s.send("alice", "GET", "/v1/files/unlogged", ""), 200)
		if errors := s.metric("alice", `glovebox_audit_errors_total{tenant="alice"}`); errors != 4 {
			t.Errorf("%v errors were counted", errors)
		}
	})
}
