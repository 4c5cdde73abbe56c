package server_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A site is an operator's folder, and the real command serving from it on Docker.
type site struct {
	testing.TB
	dir, url, backend string
	log               string // the file in dir that has its stderr
	cmd               *exec.Cmd
	// currentToken, if set, gives the name of the token that a tenant's clients show under load.
	currentToken func(tenant string) string
	env          []string
	exited       chan struct{}
	http         *http.Client
}

func newSite(t testing.TB) *site {
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	t.Cleanup(transport.CloseIdleConnections)
	return &site{TB: t, dir: testenv.SharedDir(t), log: "log", backend: "docker",
		http: &http.Client{Transport: transport, Timeout: 2 * time.Minute}}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.must(os.WriteFile(s.path(name), []byte(text), 0o644))
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

func tokenOf(name string) string { return name + "-0123456789abcdef" }

func hashOf(name string) [sha256.Size]byte { return sha256.Sum256([]byte(tokenOf(name))) }

// tenant writes a token file, and returns the tenant's table.
func (s *site) tenant(name string, keys ...string) string {
	s.write(name+".token", tokenOf(name)+"\n")
	return fmt.Sprintf("[tenants.%[1]s]\ntoken_file = '%[1]s.token'\nworkspace = '%[1]s'\n%[2]s\n", name,
		strings.Join(keys, "\n"))
}

func (s *site) configure(lines ...string) {
	s.write("team.toml", "state_dir = 'state'\naudit_log = 'audit/log'\npublic_net = 'none'\n"+strings.Join(lines,
		"\n"))
	s.must(os.MkdirAll(s.path("audit"), 0o700))
}

func (s *site) command(flags ...string) *exec.Cmd {
	args := append([]string{"serve", "--listen", "127.0.0.1:0", "--config", s.path("team.toml")},
		testenv.Backend(s, s.backend)...)
	cmd := exec.Command(testenv.Binary(s), append(args, flags...)...)
	cmd.Env = append(testenv.Env(s), s.env...)
	return cmd
}

// start serves the config, with no spares unless flags ask for some.
func (s *site) start(flags ...string) {
	s.Helper()
	log, err := os.Create(s.path(s.log))
	s.must(err)
	defer log.Close()
	s.cmd, s.exited = s.command(append([]string{"--pool", "0"}, flags...)...), make(chan struct{})
	s.cmd.Stdout, s.cmd.Stderr = log, log
	s.must(s.cmd.Start())
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	s.Cleanup(func() {
		_ = s.cmd.Process.Signal(syscall.SIGTERM)
		_ = s.cmd.Process.Signal(syscall.SIGINT) // The second signal cuts the drain short.
		<-s.exited
		if log := s.read(s.log); s.Failed() || strings.Contains(log, "panic") || strings.Contains(log, "DATA RACE") {
			s.Errorf("the server's log:\n%s", log)
		}
	})
	testenv.Await(s, "the server to listen", func() bool {
		if s.gone() {
			s.Fatal("the server exited")
		}
		s.url = regexp.MustCompile(`https?://\S+`).FindString(s.read(s.log))
		return s.url != ""
	})
}

func (s *site) gone() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// reload sends SIGHUP, and waits until the log has one more line with verdict.
func (s *site) reload(verdict string) {
	s.Helper()
	before := strings.Count(s.read(s.log), verdict)
	s.must(s.cmd.Process.Signal(syscall.SIGHUP))
	testenv.Await(s, verdict, func() bool { return strings.Count(s.read(s.log), verdict) > before })
}

type object = map[string]any

// An answer is a response, with the fields of any result or error.
type answer struct {
	code   int
	header http.Header
	body   string

	Error        struct{ Code, Message string }
	OK           bool
	JobID, RunID string
	ExitCode     *int
	Aborted      bool
	Stdout       struct{ Text, SpillPath string }
	Figures      []struct{ Path string }
}

func (a answer) String() string { return fmt.Sprintf("%d %.600s", a.code, a.body) }

func (s *site) request(who, method, path string, body io.Reader) *http.Request {
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, body)
	s.must(err)
	if who != "" {
		r.Header.Set("Authorization", "Bearer "+tokenOf(who))
	}
	return r
}

// do may be called from any goroutine. A failure is an answer with no code.
func (s *site) do(r *http.Request) (a answer) {
	response, err := s.http.Do(r)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	_ = json.Unmarshal(body, &a)
	a.code, a.header, a.body = response.StatusCode, response.Header, string(body)
	return a
}

func (s *site) send(who, method, path, body string) answer {
	return s.do(s.request(who, method, path, strings.NewReader(body)))
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (s *site) call(who, tool string, arguments object) answer {
	return s.send(who, "POST", "/v1/tools/"+tool, encode(arguments))
}

func (s *site) python(who, code string) answer { return s.call(who, "python", object{"code": code}) }

func later(call func() answer) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- call() }()
	return done
}

// waitFor is a program that says that it has started, and ends when told to.
func waitFor(name string) string {
	return fmt.Sprintf("import os, time\nopen('%[1]s.started', 'w').close()\n"+
		"while not os.path.exists('%[1]s.go'): time.sleep(.02)\nprint('done')", name)
}

func (s *site) awaitFile(name string) {
	s.Helper()
	testenv.Await(s, name, func() bool { _, err := os.Stat(s.path(name)); return err == nil })
}

// metric returns the value of a series as who sees it, or -1.
func (s *site) metric(who, series string) float64 {
	for line := range strings.Lines(s.send(who, "GET", "/metrics", "").body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

func (s *site) awaitGauge(who, name string, value float64) {
	s.Helper()
	testenv.Await(s, fmt.Sprint(who, "'s ", name, " to be ", value), func() bool {
		return s.metric(who, fmt.Sprintf("glovebox_%s{tenant=%q}", name, who)) == value
	})
}

// aborted counts a tenant's programs that the audit log shows as cut short.
func (s *site) aborted(who string) int {
	return len(regexp.MustCompile(`"tenant":"`+who+`".*"status":"aborted"`).FindAllString(s.read("audit/log"), -1))
}

func expect(t testing.TB, a answer, status int, words ...string) answer {
	t.Helper()
	if a.code != status {
		t.Fatalf("got %v, want %d", a, status)
	}
	for _, word := range words {
		if !strings.Contains(a.body, word) {
			t.Errorf("%v lacks %q", a, word)
		}
	}
	return a
}

func lacks(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Errorf("%q shows in %.2000s", word, text)
		}
	}
}
