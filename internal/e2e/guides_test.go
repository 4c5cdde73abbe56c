package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// example returns the first block in a language under a heading of a page, so that the page is what is tested.
func (u *user) example(page, heading, language string) string {
	u.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", page))
	u.must(err)
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, block, found := strings.Cut(section, "```"+language+"\n")
	if !found {
		u.Fatalf("%s has no %s block under %q", page, language, heading)
	}
	block, _, _ = strings.Cut(block, "```")
	return block
}

// newReader returns a user who has glovebox on PATH and types only what a page says, with no flags of the test's.
func newReader(t *testing.T, backend string) *user {
	u := newUser(t, backend)
	u.must(os.Symlink(u.binary, filepath.Join(u.home, "glovebox")))
	u.env = append(u.env, "PATH="+u.home+":"+filepath.Dir(systemPython)+":/bin")
	if u.native() {
		u.configure(`backend = "native"`)
	}
	return u
}

func (u *user) configure(config string) {
	u.env = append(u.env, "GLOVEBOX_CONFIG="+u.write(filepath.Join(u.home, "config.toml"), config))
}

func (u *user) shellCommand(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = u.workspace, u.env
	return cmd
}

// follow runs a page's commands. The result has all their output, and the status of the last.
func (u *user) follow(script string) result {
	cmd := u.shellCommand(script)
	out, _ := cmd.CombinedOutput()
	status := cmd.ProcessState.ExitCode()
	return result{t: u.T, text: string(out), ExitCode: &status}
}

func TestReadmeTranscript(t *testing.T) {
	u := newReader(t, "native")
	var commands, shown string
	for line := range strings.Lines(u.example("README.md", "A denial, a change and its undo", "console")) {
		if command, typed := strings.CutPrefix(line, "$ "); typed {
			commands += command
		} else {
			shown += line
		}
	}
	// exec lists its changes only to a terminal.
	before, after, _ := strings.Cut(shown, "[changed: ")
	_, after, _ = strings.Cut(after, "\n")
	shown = before + after

	runID := regexp.MustCompile(`\b[0-9a-f]{12}\b`)
	r := u.follow(commands)
	r.text = runID.ReplaceAllString(strings.ReplaceAll(r.text, u.workspace, "/tmp/demo"), "RUN")
	r.is(runID.ReplaceAllString(shown, "RUN"))
}

func TestAgentGuide(t *testing.T) {
	const page = "docs/guide-agent.md"
	u := newReader(t, "native")
	u.needs("pytest")
	u.write("test_sum.py", "def test_sum(): assert 1 + 1 == 2\n")
	u.write(".env", "PASSWORD=hunter2\n")
	u.follow("glovebox exec --read .env -- cat .env").succeeds("hunter2")

	u.configure(u.example(page, "Say what programs may reach", "toml"))
	u.follow(u.example(page, "Try it in your project", "sh")).succeeds("1 passed", "\n+hello\n").lacks("hunter2")
	if u.read("hello.txt") != "" {
		t.Error("undo left hello.txt")
	}
}

func TestTeamGuide(t *testing.T) {
	const page, address = "docs/guide-team.md", "127.0.0.1:8080"
	u := newReader(t, "docker")
	testenv.Tool(t, "curl")
	u.follow(u.example(page, "Add a tenant", "sh")).succeeds()

	start := u.example(page, "Start the server", "sh")
	server := u.shellCommand("exec " + strings.ReplaceAll(start, address, "127.0.0.1:0"))
	var log tail.Buffer
	server.Stderr = &log
	u.must(server.Start())
	u.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
		u.Logf("the server said:\n%s", &log)
	})
	url := ""
	testenv.Await(u, "the server listens", func() bool {
		url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(log.String())
		return url != ""
	})

	u.follow(strings.ReplaceAll(u.example(page, "Call it", "sh"), "http://"+address, url)).succeeds("apple\npear\n")
	if audit := u.read("audit.jsonl"); !strings.Contains(audit, `"alice"`) {
		t.Errorf("the audit log does not name the tenant:\n%s", audit)
	}
}

func TestCIGuide(t *testing.T) {
	const page = "docs/guide-ci.md"
	u := newReader(t, "native")
	u.write("cases/small.in", "\ufeff2 3\r\n")
	u.write("cases/small.out", "5\r\n")
	u.write("submissions/right.py", "print(sum(map(int, input().split())))")
	u.write("submissions/wrong.py", "print(6)")
	u.follow(u.example(page, "A course", "sh")).succeeds("right.py  passed", "mean score: 0.5000")
	if marks := u.read("marks.csv"); !strings.Contains(marks, "wrong.py,,wrong_output,0,") {
		t.Error(marks)
	}
	u.follow(u.example(page, "A model evaluation", "sh")).succeeds("pass@1: 0.5000", "pass@2: 1.0000")
}
