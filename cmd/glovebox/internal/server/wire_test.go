package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/docker"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// member returns a tenant that can start no program.
func (s *site) member(name string) config.TenantConfig {
	s.must(os.MkdirAll(s.path(name), 0o700))
	return config.TenantConfig{
		Credentials: []config.Credential{{Hash: hashOf(name)}},
		Config: plugin.Config{
			Tenant:   name,
			StateDir: s.path("state/" + name),
			Backend:  docker.New(docker.Options{Host: "unix://" + s.path("no-engine")}),
			Policy: policy.Policy{
				Workspace: s.path(name), Hide: []string{".env"}, Network: policy.Network{Public: policy.PublicNone},
			},
		},
	}
}

// embed serves from this process, for tests that start no program or need less patience.
func (s *site) embed(patience time.Duration, names ...string) *server.Server {
	srv := server.NewImpatient(server.Options{}, patience)
	var team server.Team
	for _, name := range names {
		team.Tenants = append(team.Tenants, s.member(name))
	}
	s.must(srv.Apply(team))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.url = "http://" + listener.Addr().String()
	go func() { _ = srv.Serve(listener) }()
	s.Cleanup(func() { srv.Close(s.Context()) })
	return srv
}

// begin sends a request's head, and leaves the body to the caller.
func (s *site) begin(who, line string, size int, more ...string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.must(err)
	s.Cleanup(func() { _ = conn.Close() })
	s.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n%s\r\n",
		line, tokenOf(who), size, strings.Join(more, ""))
	return conn
}

func receive(conn net.Conn) answer {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{code: response.StatusCode, body: string(body)}
}

// padded returns arguments for job_list of exactly that size.
func padded(size int) string { return "{}" + strings.Repeat(" ", size-2) }

func TestRequestLimit(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice")
	for size, status := range map[int]int{2: 200, 64 << 10: 200, 64<<10 + 1: 200, 16 << 20: 200, 16<<20 + 1: 413} {
		expect(t, s.send("alice", "POST", "/v1/tools/job_list", padded(size)), status)
		chunked := io.MultiReader(strings.NewReader(padded(size)))
		expect(t, s.do(s.request("alice", "POST", "/v1/tools/job_list", chunked)), status)
	}
	expect(t, receive(s.begin("alice", "POST /mcp", 1<<40)), 413, "16 MiB")
	expect(t, receive(s.begin("alice", "PUT /v1/files/a", 1<<30+1)), 413, "1 GiB")
	expect(t, s.python("alice", strings.Repeat("#", 8<<20+1)), 413, "8 MiB")
	expect(t, s.send("alice", "POST", "/v1/tools/job_list", "\ufeff{}\r\n"), 200)

	// Python's http.client, among others, reads only when it has sent everything.
	conn := s.begin("alice", "POST /v1/tools/python", 17<<20)
	_, err := io.WriteString(conn, padded(17<<20))
	s.must(err)
	expect(t, receive(conn), 413)
}

func TestLargeCallsWaitTheirTurn(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice", "bob", "carol")
	// The server says "continue" when it has found room for the body.
	hold := func(who string, size int) net.Conn {
		conn := s.begin(who, "POST /v1/tools/job_list", size, "Expect: 100-continue\r\n")
		expect(t, receive(conn), 100)
		return conn
	}
	waits := func(who, tool, body string) <-chan answer {
		done := later(func() answer { return s.send(who, "POST", "/v1/tools/"+tool, body) })
		select {
		case a := <-done:
			t.Fatalf("%s did not wait: %v", who, a)
		case <-time.After(300 * time.Millisecond):
		}
		return done
	}
	first := hold("alice", 16<<20)
	own := waits("alice", "job_list", padded(1<<20))
	result := waits("alice", "http_request", `{"maxBodyChars": 1e7, "maxbodychars": 1}`)
	expect(t, s.send("bob", "POST", "/v1/tools/job_list", padded(1<<20)), 200)
	hold("bob", 4<<20)
	third := waits("carol", "job_list", padded(1<<20))
	expect(t, s.call("alice", "job_list", nil), 200)

	s.must(first.Close())
	for _, each := range []<-chan answer{own, result, third} {
		expect(t, <-each, 200)
	}
}

func TestAChunkedCallHoldsOnlyItsOwnSize(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice", "bob")
	// The server says "continue" once this holds its share of the budget.
	expect(t, receive(s.begin("alice", "POST /v1/tools/job_list", 5<<20, "Expect: 100-continue\r\n")), 100)
	for _, who := range []string{"alice", "bob"} {
		chunked := io.MultiReader(strings.NewReader(padded(100 << 10)))
		expect(t, s.do(s.request(who, "POST", "/v1/tools/job_list", chunked)), 200)
		if left, _ := filepath.Glob(s.path("state/" + who + "/body-*")); len(left) > 0 {
			t.Errorf("%s was left behind", left)
		}
	}
}

func TestOpenRequestsAreBounded(t *testing.T) {
	s := newSite(t)
	srv := s.embed(time.Minute, "alice", "bob")
	limit := int64(s.metric("alice", `glovebox_max_running{tenant="alice"}`)) + 128 + 128
	testenv.Await(s, "the scrape to end", func() bool { return srv.Open() == 0 })
	for range limit {
		expect(t, receive(s.begin("alice", "POST /v1/tools/job_list", 2, "Expect: 100-continue\r\n")), 100)
	}
	expect(t, s.call("alice", "job_list", nil), 429, "requests open")
	expect(t, s.send("alice", "GET", "/metrics", ""), 200)
	expect(t, s.call("bob", "job_list", nil), 200)
}

func TestSlowClients(t *testing.T) {
	s := newSite(t)
	srv := s.embed(3*time.Second, "alice", "bob") // A busy machine must still read a prompt client in time.
	s.write("alice/kept", "old")
	s.write("alice/large", "")
	s.must(os.Truncate(s.path("alice/large"), 256<<20))
	trickle := func(conn net.Conn, size int, pause time.Duration) net.Conn {
		go func() {
			for range time.Tick(pause) {
				if _, err := conn.Write(make([]byte, size)); err != nil {
					return
				}
			}
		}()
		return conn
	}
	silent, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.must(err)
	defer silent.Close()
	stranger := s.begin("nobody", "POST /mcp", 100)
	call, upload := s.begin("alice", "POST /v1/tools/python", 100), s.begin("alice", "PUT /v1/files/kept", 100)
	download := s.begin("alice", "GET /v1/files/large", 0)
	trickle(s.begin("alice", "PUT /v1/files/new/file", 1<<20), 1, 50*time.Millisecond)
	trickle(s.begin("bob", "POST /v1/tools/python", 16<<20), 32<<10, 200*time.Millisecond)

	expect(t, receive(call), 408, `"code":"timeout"`)
	expect(t, receive(upload), 408)
	expect(t, receive(stranger), 401)
	s.must(silent.SetDeadline(time.Now().Add(time.Minute)))
	for _, conn := range []net.Conn{silent, stranger} {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("the server did not hang up: %v", err)
		}
	}
	testenv.Await(s, "every request to be given up", func() bool { return srv.Open() == 0 })
	if got, _ := io.Copy(io.Discard, download); got == 0 || got >= 256<<20 {
		t.Errorf("a client that did not read got %d bytes", got)
	}
	if entries, _ := os.ReadDir(s.path("alice")); len(entries) != 2 || s.read("alice/kept") != "old" {
		t.Errorf("the workspace holds %v, and %q", entries, s.read("alice/kept"))
	}
}

// A call may take any multiple of the patience that its request was read with.
func TestALongCallIsNotASlowClient(t *testing.T) {
	s := newSite(t)
	answerLate := func(http.ResponseWriter, *http.Request) { time.Sleep(3 * time.Second) } // Slowness is the input.
	slow := httptest.NewServer(http.HandlerFunc(answerLate))
	defer slow.Close()
	rule, err := policy.ParseRule(slow.Listener.Addr().String())
	s.must(err)
	alice := s.member("alice")
	alice.Config.Policy.Network.Allow = []policy.Rule{rule}
	s.must(s.embed(2 * time.Second).Apply(server.Team{Tenants: []config.TenantConfig{alice}}))
	arguments := object{"url": slow.URL, "timeoutMs": 60000}
	small := later(func() answer { return s.call("alice", "http_request", arguments) })
	expect(t, s.send("alice", "POST", "/v1/tools/http_request", encode(arguments)+strings.Repeat(" ", 100<<10)), 200,
		`"ok":true`)
	expect(t, <-small, 200, `"ok":true`)
}
